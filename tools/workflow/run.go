package workflow

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

//go:embed prelude.js
var prelude string

const (
	longestResult  = 50_000
	longestLogs    = 4000
	leastLookAhead = 500
	// leftoverTimeout ends a script that has returned and left only timers, since a workflow has no deadline.
	leftoverTimeout = 2 * time.Minute
)

// preludeData is what prelude.js is given.
type preludeData struct {
	Meta     *meta           `json:"meta"`
	Args     json.RawMessage `json:"args,omitempty"`
	MaxItems int             `json:"maxItems"`
	// MaxCalls is the cap and the recorded results together. With more
	// unanswered at once, the script fails with CapMessage, and so would a resume.
	MaxCalls int `json:"maxCalls"`
	// LookAhead is how many calls a long list keeps unanswered.
	LookAhead  int    `json:"lookAhead"`
	CapMessage string `json:"capMessage"`
}

// details are what front ends are told of a run.
type details struct {
	Run     string           `json:"run"`
	Job     string           `json:"job,omitempty"`
	Started int              `json:"agentsStarted"`
	Reused  int              `json:"agentsReused"`
	Failed  int              `json:"agentsFailed"`
	Failure *program.Failure `json:"failure,omitempty"`
}

// run is one execution of a script.
type run struct {
	pack *pack
	id   string
	definition
	finished results // by earlier executions, and not reused yet
	// builtOn has the children whose merges a later one replaced. It is set before the script starts.
	builtOn map[string]bool
	// reverted has, by number, the children whose work in the user's files a command has taken away. It is set with builtOn.
	reverted map[int]bool
	progress progress
	// unmerged counts the children that finished with changes which the script did not ask to merge.
	unmerged atomic.Int64
	// unmergeable counts those, merged or not, that left what no merge carries.
	unmergeable atomic.Int64
	// lostMachine counts those that may have lost such work on a runner.
	lostMachine atomic.Int64
	// unchecked counts the results that were reused after newer work or an undo, with no check to say whether they still hold.
	unchecked atomic.Int64

	// Set by execute.
	out     io.Writer
	changed func()
	stop    context.CancelCauseFunc

	mu       sync.Mutex
	started  int
	halted   *program.Failure // why no more children start
	children sync.WaitGroup
	// firstAnswers has, by execution, the Unix millisecond at which the script first had an answer from one of its children.
	firstAnswers map[int]int64
	// unfinished has a line for each child that ended before its commands did.
	unfinished []string
	// refusals has the first of each kind that the script was thrown.
	refusals []program.Failure
	// refusedSince is when the present series of refused calls began.
	refusedSince time.Time
}

func (r *run) title() string { return fmt.Sprintf("%q (run %s)", text.OneLine(r.Meta.Name), r.id) }

// execute runs the script to its end. Its lines go to out, and show is called as it progresses.
func (r *run) execute(ctx context.Context, out io.Writer, show func()) agent.Result {
	p := r.pack
	defer p.release(r)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	changed, stopShowing := program.Throttle(func() { show(); p.agent.Changed() })
	defer stopShowing()
	r.mu.Lock()
	r.out, r.changed, r.stop = out, changed, stop
	r.mu.Unlock()

	r.noteUndone(ctx)
	r.forgetUndone(ctx)
	limits := p.Limits
	limits.LeftoverTimeout = leftoverTimeout
	limits.ParallelCalls, limits.PendingCalls = p.Capacity, p.MaxAgents+r.finished.count()
	outcome := program.Run(ctx, program.Request{
		Backend: program.JS, Code: r.Script, Dir: p.agent.Workspace(), Sandbox: p.Sandbox, Mode: p.Sandbox.Mode(), Limits: limits,
		Prelude: prelude, Data: preludeData{r.Meta, r.Args, p.MaxItems, limits.PendingCalls, max(leastLookAhead, 2*p.Capacity), p.capRule() + ", and the script asks for more at once; split the items among calls, or " + raiseCap},
		Call: r.admit, OnNote: r.noted, OnLog: r.write,
	})

	end := completed
	if outcome.Failure != nil {
		if end = failed; outcome.Failure.Kind == program.Abort {
			end = stopped
		}
	}
	if err := runs.Append(p.agent.Log(), change{Run: r.id, End: end}); err != nil {
		p.agent.Warn("the end of workflow %s was not recorded: %v", r.title(), err)
	}
	total := r.progress.total()
	result := agent.TextResult(r.report(outcome, end, total))
	result.IsError = outcome.Failure != nil
	result.Details = details{Run: r.id, Started: r.started, Reused: total.reused, Failed: total.failed, Failure: outcome.Failure}
	return result
}

// noted takes what prelude.js says besides its calls.
func (r *run) noted(name, note string) {
	switch name {
	case "phase":
		if r.progress.enter(note) {
			line := "[phase] " + text.OneLine(note) + "\n"
			_, _ = io.WriteString(r.out, line) // a job's log reports its own faults
			r.progress.printPhase(line)
			r.changed()
		}
	case "log":
		r.write(note + "\n")
	case "dropped":
		r.progress.drop(note)
		r.write("[item failed] " + note + "\n")
	case "cap":
		warning := fmt.Sprintf("Workflow %s may need more agents than its cap: %s. It would stop there, and resume_from would go on at no loss. To need no resume, %s.",
			r.title(), r.pack.capRule(), raiseCap)
		r.pack.agent.Warn("%s", warning)
		_, _ = io.WriteString(r.out, warning+"\n") // a job's log reports its own faults
	case invalidArgument, agentCap, itemCap:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refusals = append(r.refusals, program.Failure{Code: name, Message: note})
	case "queued":
		r.count(note, func(t *tally) { t.asked++ })
	}
}

func (r *run) write(lines string) {
	_, _ = io.WriteString(r.out, lines) // a job's log reports its own faults
	r.progress.print(lines)
	r.changed()
}

func (r *run) count(phase string, update func(*tally)) {
	r.progress.count(phase, update)
	r.changed()
}

// headline is a failure on one line, led by its code if it has one.
func headline(f *program.Failure) string {
	shown := *f
	if f.Code != "" {
		shown.Kind, shown.Message = program.Kind(f.Code), strings.TrimPrefix(f.Message, "Error: ")
	}
	return text.Clip(text.OneLine(shown.Error()), 1000)
}

// caveat keeps the notice of a run in the background from passing for a success that it was not.
func (r *run) caveat() string {
	var failures []string
	if failed := r.progress.total().failed; failed > 0 {
		failures = append(failures, text.Count(failed, "agent")+" failed")
	}
	if _, dropped, _ := r.progress.failures(); dropped > 0 {
		failures = append(failures, text.Count(dropped, "item")+" threw")
	}
	if r.unmerged.Load()+r.unmergeable.Load() > 0 {
		failures = append(failures, "some of its work is not merged")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unfinished) > 0 {
		failures = append(failures, text.Count(len(r.unfinished), "agent")+" left commands unfinished")
	}
	for _, refused := range r.refusals {
		failures = append(failures, "the script caught "+refused.Code)
	}
	if len(failures) == 0 {
		return ""
	}
	return "but " + strings.Join(failures, ", ")
}

func (r *run) report(outcome program.Outcome, end string, total tally) string {
	var b strings.Builder
	add := func(holds bool, format string, args ...any) {
		if holds {
			fmt.Fprintf(&b, format, args...)
		}
	}
	if outcome.Failure != nil {
		add(true, "Error: %s\n", headline(outcome.Failure))
	}
	add(true, "Workflow %s %s: %s started", r.title(), end, text.Count(r.started, "agent"))
	add(total.reused > 0, ", %d reused", total.reused)
	childFailure, dropped, itemFailure := r.progress.failures()
	add(total.failed > 0, ", %d failed and gave null (the first: %s)", total.failed, childFailure)
	add(true, ".")
	add(r.unmerged.Load() > 0, "\n%s left changes unmerged; merge_agent applies them.", text.Count(int(r.unmerged.Load()), "isolated agent"))
	add(r.unmergeable.Load() > 0, "\n%s left work that no merge carries, such as ignored files, a stash or another branch; wait_agent names it.", text.Count(int(r.unmergeable.Load()), "isolated agent"))
	add(r.lostMachine.Load() > 0, "\n%s lost a machine, and with it any ignored files, commits and stashes made there.", text.Count(int(r.lostMachine.Load()), "isolated agent"))
	add(r.unchecked.Load() > 0, "\n%s had no check and ran before newer work or an undo, so what it did or found may not hold; to repeat one, resume with its prompt changed.", text.Count(int(r.unchecked.Load()), "reused agent"))
	add(len(r.unfinished) > 0, "\n%s left commands unfinished, whose work may be missing (%s).", text.Count(len(r.unfinished), "agent"), text.Clip(strings.Join(r.unfinished, "; "), 1000))
	add(dropped > 0, "\n%s threw and became null (the first: %s).", text.Count(dropped, "item"), itemFailure)
	capCaught := false
	for _, refused := range r.refusals {
		caught := outcome.Failure == nil
		add(caught, "\nThe script caught %s, so some of its agents never ran: %s.", refused.Code, text.Clip(text.OneLine(refused.Message), longestCause))
		capCaught = capCaught || caught && refused.Code == agentCap
	}
	add(capCaught || outcome.Failure != nil && r.started+total.reused > 0 || total.failed > 0, "\nresume_from: %q runs it again, and pays only for unfinished agents.", r.id)
	if outcome.Failure != nil {
		logs := strings.TrimSpace(r.progress.printed() + "\n" + outcome.Stderr)
		add(logs != "", "\nLogs so far:\n%s", logs)
		return b.String()
	}

	value := string(outcome.Value)
	if value == "" {
		value = "null"
	}
	if room := longestResult - b.Len() - 1; len(value) > room {
		a := r.pack.agent
		if cut, err := spill.For(a.StateDir(), a.Log().Header()).Text(r.id, value, room, 80); err == nil {
			value = cut
		} else {
			a.Warn("the result of workflow %s stays whole, because it could not be saved: %v", r.title(), err)
		}
	}
	return b.String() + "\n" + value
}
