// Package workflow is the pack for scripts that send work through many child
// agents. Finished children are recorded, so a run that ends early can be resumed.
package workflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
)

const description = "Send many items through child agents with a JavaScript async function body that returns plain JSON. " +
	"It has no tools, only meta, args and: " +
	"agent(prompt, {label, cwd, model, thinkingLevel, timeoutMs, schema, requireStructured, isolation: 'worktree', check, merge%s}) gives the child's structured result or final text, null if it failed. " +
	"Isolate children that edit or build; each works until its check command passes, and merge: true then applies its changes. Also: " +
	"parallel(thunks); pipeline(items, ...stages), each stage (value, item, index) => …, where a throw makes that item null; phase(title); log(message). " +
	"Children queue for free slots. One call starts %d at most (the user's workflowMaxAgents) and then stops; call again with resume_from to go on."

// Options configure workflows.
type Options struct {
	Sandbox *sandbox.Sandbox
	// Jobs runs background workflows.
	Jobs *jobs.Table
	// Tree runs the children; Capacity is how many it lets be live.
	Tree     *subagents.Tree
	Capacity int
	// Files records the workspace. WorkSince tells how the session has changed that since its log had so many entries,
	// and IsUndone whether such work has been taken back.
	Files     *checkpoint.Workspace
	WorkSince func(ctx context.Context, entries int) checkpoint.Span
	IsUndone  func(work checkpoint.Span) bool
	// OnlyReading reports whether changes are forbidden for now, as in plan mode.
	OnlyReading func() bool
	// ExternalTool names the tool through which the model would use another vendor's agent.
	ExternalTool func(name string) string
	// Presets, Runners and Externals are the names that agent() takes for those options.
	Presets, Runners, Externals []string
	// Limits bound the script's process. Those on calls follow from Capacity and MaxAgents.
	Limits              program.Limits
	MaxAgents, MaxItems int
}

// configuredOptions lists the options of agent() that work only once the user has set them up.
func (o Options) configuredOptions() string {
	var listed string
	add := func(option string, names []string) {
		if len(names) > 0 {
			listed += ", " + option + ": '" + strings.Join(names, "'|'") + "'"
		}
	}
	add("preset", o.Presets)
	add("runner", o.Runners)
	add("external", o.Externals)
	return listed
}

type meta struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// definition is what a run executes.
type definition struct {
	Meta   *meta           `json:"meta,omitempty"`
	Script string          `json:"script,omitempty"`
	Args   json.RawMessage `json:"args,omitempty"`
}

type workflowArgs struct {
	definition
	Background bool   `json:"run_in_background,omitempty"`
	ResumeFrom string `json:"resume_from,omitempty" doc:"A run id: rerun it, reusing finished children. Otherwise meta and script are required."`
}

type pack struct {
	Options
	agent *agent.Agent

	mu   sync.Mutex
	live []*run
}

// Pack gives an agent the workflow tool, and shows its runs.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	p := &pack{Options: opts, agent: a}
	// Harmless, since a script can act only through children, which are gated in turn.
	tool := agent.NewTool("workflow", fmt.Sprintf(description, opts.configuredOptions(), opts.MaxAgents), agent.Harmless, p.start).ForModelOnly()
	return &agent.Pack{Name: "workflow", Tools: []*agent.Tool{tool}, Widgets: p.widgets, State: p.state}
}

func (p *pack) start(ctx context.Context, call *agent.Call, in workflowArgs) (agent.Result, error) {
	r, err := p.open(in)
	if err != nil {
		return agent.Result{}, err
	}
	if !in.Background {
		return r.execute(ctx, io.Discard, func() { call.Progress(agent.TextResult(r.progress.String())) }), nil
	}
	job, err := p.Jobs.Go(jobs.Task{Kind: "workflow", Label: r.title(), Awaited: true, Caveat: r.caveat}, func(ctx context.Context, out io.Writer) (string, error) {
		result := r.execute(ctx, out, func() {})
		if failure := result.Details.(details).Failure; failure != nil {
			return result.Content.Text(), errors.New(headline(failure))
		}
		return result.Content.Text(), nil
	})
	if err != nil {
		p.release(r)
		return agent.Result{}, err
	}
	result := agent.TextResult(fmt.Sprintf("Workflow %s runs in the background as job %s. A notice will tell you when it ends.", r.title(), job.ID))
	result.Details = details{Run: r.id, Job: job.ID}
	result.SetDetail("gist", "Running in the background as "+job.ID)
	return result, nil
}

// open makes a run, or takes up an earlier one, and records that it has begun.
func (p *pack) open(in workflowArgs) (*run, error) {
	id := cmp.Or(strings.TrimSpace(in.ResumeFrom), "wf-"+strings.ToLower(rand.Text()[:6]))
	r := &run{pack: p, id: id, definition: in.definition, firstAnswers: map[int]int64{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.live, func(other *run) bool { return other.id == id }) {
		return nil, fmt.Errorf("run %s is still going; wait for it, or stop it with job_kill", id)
	}
	if strings.TrimSpace(in.ResumeFrom) != "" {
		earlier, finished, err := recall(p.agent.Log(), id)
		if err != nil {
			return nil, err
		}
		r.Meta, r.Script, r.finished = cmp.Or(r.Meta, earlier.Meta), cmp.Or(r.Script, earlier.Script), finished
		if r.Args == nil {
			r.Args = earlier.Args
		}
	}
	if r.Meta == nil || strings.TrimSpace(r.Meta.Name) == "" || strings.TrimSpace(r.Script) == "" {
		return nil, fmt.Errorf("%s: give meta with a name and description, and a script; or give resume_from", invalidArgument)
	}
	if err := runs.Append(p.agent.Log(), change{Run: id, Start: &r.definition}); err != nil {
		return nil, err
	}
	p.live = append(slices.Clip(p.live), r)
	return r, nil
}

func (p *pack) release(r *run) {
	p.mu.Lock()
	p.live = slices.DeleteFunc(slices.Clone(p.live), func(other *run) bool { return other == r })
	p.mu.Unlock()
	p.agent.Changed()
}

// snapshot returns the recorded runs and the live ones, as of one moment.
func (p *pack) snapshot() ([]summary, []*run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return runs.Get(p.agent.Log()), p.live
}
