package extension

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	// maxFailedRuns is how many runs in a row may fail before extensions can start no more.
	maxFailedRuns = 3
	// maxRepeats is how often in a row extensions may send the same words, with no tool call in between.
	maxRepeats = 32
	// loopPause tells a loop from a schedule, or from a retry that backs off.
	loopPause = 10 * time.Second
)

var (
	errFailingLoop = fmt.Errorf("the message was not sent, since %d runs in a row have failed", maxFailedRuns)
	errIdleLoop    = fmt.Errorf("an extension has sent the same message %d times in a row, and the model has called no tool", maxRepeats)
)

// loopGuard stops an extension that keeps the model going to no effect.
type loopGuard struct {
	mu       sync.Mutex
	failures int
	// refusesUntil is set by the last failure allowed.
	refusesUntil time.Time

	message  string
	repeats  int
	lastStep time.Time
}

// reset is for a sign that a person is in charge.
func (g *loopGuard) reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failures, g.repeats, g.refusesUntil = 0, 0, time.Time{}
}

// admit says whether an extension may ask for a reply now.
func (g *loopGuard) admit() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Now().Before(g.refusesUntil) {
		return errFailingLoop
	}
	return nil
}

func (g *loopGuard) beforeStep(step *agent.Step) error {
	if step.HasUserInput() {
		g.reset()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refusesUntil = time.Time{}
	i := slices.IndexFunc(step.Inputs, isFromExtension)
	if i < 0 {
		return nil
	}
	message := step.Inputs[i].Content.Text()
	if message != g.message || time.Since(g.lastStep) > loopPause {
		g.message, g.repeats = message, 0
	}
	if g.repeats++; g.repeats > maxRepeats {
		g.failures = maxFailedRuns
		return errIdleLoop
	}
	return nil
}

func (g *loopGuard) afterStep(step *agent.Step) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastStep = time.Now()
	if len(step.Results) > 0 {
		g.repeats = 0
	} else if !step.Continue && step.Reply.StopReason != llm.StopLength {
		g.failures = 0
	}
}

// afterRun reports whether the failures have reached their limit.
func (g *loopGuard) afterRun(outcome agent.Outcome) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if outcome.Status != agent.Failed {
		g.failures = 0
		return false
	}
	if g.failures++; g.failures < maxFailedRuns {
		return false
	}
	g.refusesUntil = time.Now().Add(loopPause)
	return true
}

func isFromExtension(input *agent.Input) bool { return input.Source == agent.FromExtension }

// stopLoop keeps the messages that extensions have queued from starting another run. They stay queued, as after Escape.
func (b *Binding) stopLoop() {
	if slices.ContainsFunc(b.agent.Queued(), isFromExtension) {
		b.agent.Abort()
		b.agent.Warn("an extension's message waits for your next one, since the runs before it have failed")
	}
}
