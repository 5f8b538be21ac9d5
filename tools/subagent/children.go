// Package subagent is the pack for delegation. It runs the children of a
// [subagents.Tree] as agents, and gives the model and the user their controls.
package subagent

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
)

var (
	catalog = session.NewFold("pi-dsh/catalog", session.InSession, func(all []subagents.Record, r subagents.Record) []subagents.Record {
		return append(all, r) // past the end of all, so no reader of it sees a change
	})
	messageCount = session.NewSnapshot[int]("pi-dsh/message-count", session.InSession)
)

// PromisesReport reports whether e records a child at work whose report an agent is to get.
func PromisesReport(log *session.Log, e *session.Entry) bool {
	if !catalog.Wants(e) {
		return false
	}
	line, readErr := log.Raw(e)
	r, err := session.Field[subagents.Record](line, "data")
	return readErr != nil || err != nil || r.Presence == subagents.Live && r.ReportTo != ""
}

// Options are what delegation needs of the root's session.
type Options struct {
	Config   *config.Config
	Catalog  *config.Catalog
	Notifier agent.Notifier
	// Rouse lets notices wake the root again after a restart or a stop.
	Rouse   func()
	Sandbox *sandbox.Sandbox
	// CheckBudget fails once the session's budget is spent.
	CheckBudget func() error
	// Places says how children are isolated. Its Dir is where worktrees go.
	Places  *subagents.Places
	Runners map[string]subagents.Runner
	// Rules gives the user's standing rules, as a model is told them.
	Rules func() string
	// Prompt makes to a child's system prompt the changes that extensions make to the root's.
	Prompt func(own string) string
	// Build makes and starts a child. It closes the log if it fails.
	Build func(context.Context, Blueprint) error
	// Replaced gives the ids of the children whose changes nobody needs, since another has done their work again.
	Replaced func() map[string]bool
	// TeammatePack gives what a teammate has beyond any other child.
	TeammatePack func(subagents.Record) *agent.Pack
}

// Blueprint is one activation of a child, ready to be built.
type Blueprint struct {
	Parent  *agent.Agent
	Log     *session.Log
	Name    string
	Role    subagents.Role
	Cwd     string
	Sandbox *sandbox.Sandbox
	// Place holds its files, or is nil if it is not isolated.
	Place  subagents.Place
	Choice config.Choice
	// Allow narrows the tools that every child has; those of Packs are always on.
	Allow func(*agent.Tool) bool
	Packs func(child *agent.Agent) []*agent.Pack
}

// Children are all the descendants of one root agent.
type Children struct {
	root *agent.Agent
	opts Options
	tree *subagents.Tree
	dir  string

	mu   sync.Mutex
	live map[string]*child
	// unfenced warns, once, that nothing on this machine can fence commands.
	unfenced sync.Once
}

// New takes up the children that a session has had. Install [Children.Pack], which ends them.
func New(root *agent.Agent, opts Options) *Children {
	c := &Children{root: root, opts: opts, dir: filepath.Join(root.StateDir(), "children"), live: map[string]*child{}}
	if c.unsaved() {
		c.dir = filepath.Join(os.TempDir(), "pi-dsh-children-"+rand.Text())
	}
	cfg := opts.Config
	c.tree = subagents.New(subagents.Options{
		Host: host{c}, RootID: root.ID(), Dir: c.dir, Places: opts.Places,
		Runners: opts.Runners, SpareStem: root.Log().Header().StatePath(filepath.Join(c.dir, "spares"), ""),
		MaxActive: cfg.MaxActiveSubagents, MaxDepth: cfg.MaxSubagentDepth, MaxMembers: cfg.MaxTeamMembers, Timeout: cfg.SubagentTimeout.Duration(),
	})
	if err := c.tree.Restore(catalog.Get(root.Log())); err != nil {
		root.Warn("this session's agents were not fully restored: %v", err)
	}
	return c
}

// unsaved sessions keep their children's sessions only while they last.
func (c *Children) unsaved() bool { return c.root.Log().Path() == "" }

// Tree returns the tree, for packs that start children of their own.
func (c *Children) Tree() *subagents.Tree { return c.tree }

// Pack shows the children, holds a headless run open for them, and ends them with the session.
func (c *Children) Pack() *agent.Pack {
	return &agent.Pack{
		Name:     "children",
		Commands: []agent.Command{c.command()},
		Widgets:  func() []agent.Widget { return []agent.Widget{c.widget()} },
		Work: func() (work []agent.Work) {
			for _, r := range c.tree.Outstanding() {
				work = append(work, agent.Work{ID: r.ID, Label: r.Title(), Reports: true, Awaited: true})
			}
			return work
		},
		LeftOpen: c.unmerged,
		Start: func(ctx context.Context) error {
			if err := c.tree.FinishMerges(ctx); err != nil {
				c.root.Warn("%v", err)
			}
			return nil
		},
		Close: func() error {
			if c.tree.Close(); c.unsaved() {
				return os.RemoveAll(c.dir)
			}
			return nil
		},
	}
}

// agentOf returns a live child or the root, or nil.
func (c *Children) agentOf(id string) *agent.Agent {
	if id == "" || id == c.root.ID() {
		return c.root
	}
	if w := c.childOf(id); w != nil {
		return w.agent
	}
	return nil
}

func (c *Children) childOf(id string) *child {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.live[id]
}

// host keeps the tree's side of [Children] out of its exported methods.
type host struct{ *Children }

func (h host) Open(ctx context.Context, r subagents.Record, above string) (subagents.Worker, error) {
	if r.External() {
		return h.openExternal(r)
	}
	return h.openChild(ctx, r, h.agentOf(above))
}

func (h host) Recall(r subagents.Record) (subagents.Progress, subagents.Result) {
	log, err := session.OpenReadOnly(r.SessionFile)
	if err != nil {
		return r.Progress, subagents.Result{}
	}
	defer func() { _ = log.Close() }() // it was only read
	return progressOf(log), resultOf(log, agent.QueuedIn(log), nil, true)
}

func (h host) Save(r subagents.Record) error {
	err := catalog.Append(h.root.Log(), r)
	if err != nil || r.ReportTo == "" && r.Worktree == nil && r.Changes == nil {
		return err // nothing was promised that must survive a power cut
	}
	return h.root.Log().Sync()
}

func (h host) Deliver(m subagents.Message) error {
	if h.root.DeliveryState(m.Key) != agent.Unsent {
		return nil // spares a sync for each report that a resume sends again
	}
	kind, text := wording(m)
	return h.opts.Notifier.Notify(agent.Notice{Kind: kind, Content: text, Gist: gist(m), Once: m.Key})
}

func (h host) CountMessage() (int, error) {
	n, err := messageCount.Update(h.root.Log(), func(last int) (int, error) { return last + 1, nil })
	// A number that a power cut made us use twice would have its second message dropped.
	return n, errors.Join(err, h.root.Log().Sync())
}

func (h host) Changed() { h.root.Changed() }

func (h host) Warn(err error) { h.root.Warn("%v", err) }
