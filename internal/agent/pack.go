package agent

import (
	"context"
	"slices"
)

// Pack is a feature: what it adds to one agent. Everything but Name is optional.
// Widgets, Work and State are called often and from any goroutine, so they are
// cheap and do no I/O beyond the log's folds.
type Pack struct {
	Name     string
	Tools    []*Tool
	Commands []Command

	// Guidance joins the system prompt, so it never changes within a session.
	Guidance string
	// State is what the model must keep in mind now. The loop stores it as a
	// hidden message whenever it changes, and again after compaction.
	State func() string
	// StateParts is State in parts, each told only when it changes. Only the loop calls it, so it may read files.
	StateParts func() []StatePart
	// Widgets is what the user sees of the pack. Call [Agent.Changed] when it
	// would differ; appending to the log does that already.
	Widgets func() []Widget
	// Work lists what the pack has going on between runs.
	Work func() []Work
	// LeftOpen names, a line each, what is unfinished and will not go on by itself.
	LeftOpen func() []string
	// IsAnswer reports text in the form that the pack has asked for, which is an answer even if it looks like a tool call.
	IsAnswer func(text string) bool

	// Hooks apply to this agent.
	Hooks Hooks
	// Inherited hooks apply to this agent and to all its descendants, after
	// their own: gates and budgets that delegation must not escape.
	Inherited Hooks

	// Start runs once every pack is installed.
	Start func(context.Context) error
	// Close runs after the last run, while the log is still open.
	Close func() error
}

// Install adds packs. One whose name is taken replaces the older in its place.
func (a *Agent) Install(packs ...*Pack) {
	a.setupMu.Lock()
	next := slices.Clone(a.packs)
	for _, p := range packs {
		if i := slices.IndexFunc(next, func(old *Pack) bool { return old.Name == p.Name }); i >= 0 {
			next[i] = p
		} else {
			next = append(next, p)
		}
	}
	a.packs = next
	a.setupMu.Unlock()
	a.Changed()
}

// Packs returns the installed packs in order. Callers must not change them.
func (a *Agent) Packs() []*Pack {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	return a.packs
}
