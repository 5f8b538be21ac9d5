package code

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/program"
)

const (
	maxImages      = 20
	liveLogBytes   = 4 << 10
	longestCommand = 100
	longestFault   = 300
)

// subCalls sends one program's calls through the pipeline, and keeps what the
// program itself cannot hand on, which is images and spend, or may overlook.
type subCalls struct {
	parent   *agent.Call
	started  int
	rewrites *rewriteGuard

	mu         sync.Mutex
	kept       []orderedImage
	imagesSeen int
	usage      *llm.Usage
	// badCommands counts the commands that went wrong without a throw; firstBad tells of one.
	badCommands int
	firstBad    string
	changes     map[string]lastChange // by path
}

// lastChange is the last write or edit of a file that the program started. Its fault is empty if it succeeded.
type lastChange struct {
	call  int
	fault string
}

type orderedImage struct {
	call  int
	block llm.Block
}

func newSubCalls(parent *agent.Call) *subCalls {
	return &subCalls{parent: parent, rewrites: newRewriteGuard(), changes: map[string]lastChange{}}
}

func (s *subCalls) admit(ctx context.Context, name string, args json.RawMessage) func() (any, error) {
	s.started++
	place := s.started
	endTurn := s.rewrites.awaitTurn(name, args)
	if err := s.rewrites.check(name, args); err != nil {
		endTurn()
		s.noteChange(place, name, args, agent.ErrorResult(err))
		return func() (any, error) { return nil, err }
	}
	finish := s.parent.Agent.AdmitCall(ctx, s.parent, name, args)
	return func() (any, error) {
		defer endTurn()
		result := finish()
		s.keep(place, result)
		s.noteCommand(args, result)
		s.noteChange(place, name, args, result)
		s.rewrites.note(name, args, result)
		switch {
		case result.IsError:
			return nil, errors.New(strings.TrimPrefix(result.Content.Text(), "Error: "))
		case result.Value != nil:
			return unmasked(result.Value, result.SpelledMasks), nil
		}
		return unmasked(result.Content.Text(), result.SpelledMasks), nil
	}
}

// unmasked gives a program the real text, which it may write to a file by itself. What it prints is masked again.
func unmasked(value any, except []string) any {
	if plain, isText := value.(string); isText {
		plain, _ = secret.Restore(plain, except...)
		return plain
	}
	encoded, _ := llm.Marshal(value) // a value that is not JSON is reported when it is sent
	if restored, uses := secret.RestoreJSON(encoded, except...); len(uses) > 0 {
		return json.RawMessage(restored)
	}
	return value
}

func (s *subCalls) keep(place int, result agent.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if result.Usage != nil {
		s.usage = new(result.Usage.Plus(*cmp.Or(s.usage, &llm.Usage{})))
	}
	for _, block := range result.Content.Only(llm.BlockImage) {
		s.imagesSeen++
		s.kept = append(s.kept, orderedImage{place, block})
		slices.SortStableFunc(s.kept, func(a, b orderedImage) int { return a.call - b.call })
		s.kept = s.kept[:min(len(s.kept), maxImages)]
	}
}

// noteCommand keeps a command's bad end for the report. The program gets it only as a field, which it need not read.
func (s *subCalls) noteCommand(args json.RawMessage, result agent.Result) {
	command := gjson.GetBytes(args, "command").Str
	if command == "" || result.IsError {
		return
	}
	var fault string
	switch ended := toolcall.ReadDetails(result.DetailsJSON()); {
	case ended.ExitCode != nil && *ended.ExitCode != 0:
		fault = fmt.Sprintf("exited with %d", *ended.ExitCode)
	case ended.TimedOut:
		fault = "timed out"
	case ended.FullOutputPath != "": // from an extension's tool; our own fail instead
		fault = "gave only the head and tail of its output"
	default:
		return
	}
	// Masked first, since a secret that is cut or quoted would not be recognised.
	fault = fmt.Sprintf("%q %s", text.Clip(text.OneLine(secret.Mask(command)), longestCommand), fault)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.badCommands++
	s.firstBad = cmp.Or(s.firstBad, fault)
}

// noteChange keeps a failed write or edit for the report, unless a later one succeeds.
// Promise.allSettled and Python's thread pools swallow the throw without a word.
func (s *subCalls) noteChange(place int, tool string, args json.RawMessage, result agent.Result) {
	if tool != "write" && tool != "edit" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch path := pathIn(args); {
	case place < s.changes[path].call:
	case result.IsError:
		s.changes[path] = lastChange{place, strings.TrimPrefix(result.Content.Text(), "Error: ")}
	default:
		s.changes[path] = lastChange{call: place}
	}
}

// unchanged counts the files whose last change failed, and tells of the first, once all calls have returned.
func (s *subCalls) unchanged() (count int, fault string) {
	var first lastChange
	for _, change := range s.changes {
		if change.fault == "" {
			continue
		}
		if count++; count == 1 || change.call < first.call {
			first = change
		}
	}
	return count, text.Clip(text.OneLine(first.fault), longestFault)
}

// images returns the first images in the order of the calls, once all have returned.
func (s *subCalls) images() (images llm.Content, leftOut int) {
	for _, image := range s.kept {
		images = append(images, image.block)
	}
	return images, s.imagesSeen - len(images)
}

// liveLogs shows the end of a running program's logs as the call's progress.
type liveLogs struct {
	changed, stop func()
	mu            sync.Mutex
	tail          string
}

func watchLogs(call *agent.Call) *liveLogs {
	l := &liveLogs{}
	l.changed, l.stop = program.Throttle(func() {
		l.mu.Lock()
		tail := l.tail
		l.mu.Unlock()
		call.Progress(agent.TextResult(strings.ToValidUTF8(tail, "")))
	})
	return l
}

func (l *liveLogs) add(printed string) {
	l.mu.Lock()
	l.tail = text.Tail(l.tail+printed, liveLogBytes)
	l.mu.Unlock()
	l.changed()
}
