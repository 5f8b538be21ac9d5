package checkpoints

import (
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Why a bisection finds no step.
var (
	ErrNoChanges   = errors.New("this session has changed no files")
	ErrStillPasses = errors.New("the check passes on the session's last checkpoint, so no step broke it")
	ErrNeverPassed = errors.New("the check fails on every checkpoint of the session, so no step broke it")
)

// Culprit is the change after which a check no longer passed.
type Culprit struct {
	Span checkpoint.Span
	// Step has no From if the change was made outside the session, between two of its turns.
	Step Step
}

// Bisect finds, on the branch, a change before which passes holds and after which it does not.
func Bisect(log *session.Log, passes func(checkpoint.Tree) (bool, error)) (Culprit, error) {
	steps := slices.DeleteFunc(Steps(log, log.Branch()), func(s Step) bool { return s.Tree == "" })
	steps = slices.CompactFunc(steps, func(a, b Step) bool { return a.Tree == b.Tree })
	if len(steps) < 2 {
		return Culprit{}, ErrNoChanges
	}
	bad := len(steps) - 1
	if ok, err := passes(steps[bad].Tree); err != nil {
		return Culprit{}, err
	} else if ok {
		return Culprit{}, ErrStillPasses
	}
	good, err := findPassing(steps[:bad], passes)
	for err == nil && bad-good > 1 {
		middle := (good + bad) / 2
		var ok bool
		if ok, err = passes(steps[middle].Tree); ok {
			good = middle
		} else {
			bad = middle
		}
	}
	return Culprit{checkpoint.Span{From: steps[good].Tree, To: steps[bad].Tree}, steps[bad]}, err
}

// findPassing tries the start first. A session often begins with its check failing, makes it
// pass and breaks it again, so the other steps follow, ever closer together.
func findPassing(steps []Step, passes func(checkpoint.Tree) (bool, error)) (int, error) {
	tried := make([]bool, len(steps))
	for stride := len(steps); stride > 0; stride /= 2 {
		for i := (len(steps) - 1) / stride * stride; i >= 0; i -= stride {
			if tried[i] {
				continue
			}
			tried[i] = true
			if ok, err := passes(steps[i].Tree); ok || err != nil {
				return i, err
			}
		}
	}
	return 0, ErrNeverPassed
}

// Calls returns the tool calls of the reply that a step's checkpoint follows.
func (s Step) Calls(log *session.Log) []llm.Block {
	for e := s.At; e != nil && e.Role != llm.RoleUser; e = e.Parent {
		if e.Role == llm.RoleAssistant {
			if reply, err := log.Message(e); err == nil {
				return reply.ToolCalls()
			}
			break
		}
	}
	return nil
}
