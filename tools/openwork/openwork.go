// Package openwork is the pack that sends back a model which stops with work left open.
package openwork

import (
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// ReminderType is the custom type of a reminder's message.
const ReminderType = "pi-dsh/todo-reminder"

// mostTold bounds the lines that other packs add to a reminder.
const mostTold = 20

// Options say what counts as open.
type Options struct {
	// Todos lists the open todos that the model has not been reminded of, or nothing.
	Todos func() string
	// MayStayOpen reports whether the model has a reason to stop, and needs no reminder.
	MayStayOpen func() bool
	// Unattended reports whether nobody is watching. The reminder then also covers what other packs have left open.
	Unattended func() bool
}

// Pack gives one reminder for each message of the user's.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	r := &reminder{agent: a, opts: opts}
	return &agent.Pack{Name: "open-work", Hooks: agent.Hooks{BeforeSettle: r.beforeSettle, BeforeStep: r.beforeStep}}
}

// reminder belongs to the loop's goroutine.
type reminder struct {
	agent        *agent.Agent
	opts         Options
	begun, spent bool
	// due is what the next step is to remind the model of.
	due string
	// earlier is what other packs had left open when the user last spoke, or this process began.
	earlier []string
}

// leftOpen may have to scan the machine's processes, so it is asked only when its answer is needed.
func (r *reminder) leftOpen() []string {
	if !r.opts.Unattended() {
		return nil
	}
	return r.agent.LeftOpen()
}

func (r *reminder) beforeSettle(_ context.Context, run *agent.Run) (bool, error) {
	// Awaited work will wake the model anyway.
	if run.Steps == 0 || r.spent || r.opts.MayStayOpen() || slices.ContainsFunc(r.agent.Work(), func(w agent.Work) bool { return w.Awaited }) {
		return false, nil
	}
	var lines []string
	if todos := r.opts.Todos(); todos != "" {
		lines = append(lines, todos)
	}
	for _, line := range r.leftOpen() {
		if len(lines) < mostTold && !slices.Contains(r.earlier, line) {
			lines = append(lines, "- "+line)
		}
	}
	r.due = strings.Join(lines, "\n")
	return r.due != "", nil
}

func (r *reminder) beforeStep(ctx context.Context, step *agent.Step) error {
	due := r.due
	r.due = ""
	if step.HasUserInput() || !r.begun {
		r.begun, r.spent, r.earlier = true, false, r.leftOpen()
	}
	if due == "" || r.agent.AwaitsReply() {
		return nil
	}
	r.spent = true
	return step.Store(ctx, llm.NewCustom(ReminderType, "You stopped with work still open:\n"+due+
		"\nFinish it now, and mark any todos that are done. If something has to wait, say why. Then give your whole answer again, since the user may see only your last reply.", false))
}
