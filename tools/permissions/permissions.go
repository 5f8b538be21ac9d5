// Package permissions is the pack that allows, asks about or denies each call, by the user's rules.
package permissions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/agent/callview"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// Options say where a session's rules come from.
type Options struct {
	AgentDir string
	// Project is the folder whose rules apply. Under --worktree the agent works in a copy of it.
	Project string
	// User holds the rules of pi-dsh.json.
	User config.Permissions
	// Trusted lets the project's own allow rules count.
	Trusted bool
	// AskAll asks before every change that no rule allows.
	AskAll bool
	// Folders are those that the session works in besides its workspace.
	Folders []string
}

// Keeper holds the rules of a session and its children. The zero value is ready for [Keeper.Pack].
type Keeper struct {
	typing callview.TypedLines
	// worktrees holds, for each child, the folder that relative patterns start from.
	worktrees sync.Map

	mu      sync.Mutex
	root    *agent.Agent
	opts    Options
	stored  []rule
	session []rule
	// damage is why the rules could not be read. While it is set, nothing runs.
	damage error
	// asking holds a token while a question is open.
	asking chan struct{}
}

// Pack reads the rules, and gives the root agent the gate that binds it and all its descendants.
func (k *Keeper) Pack(a *agent.Agent, opts Options) *agent.Pack {
	k.mu.Lock()
	k.root, k.opts = a, opts
	if k.asking == nil {
		k.asking = make(chan struct{}, 1)
	}
	k.mu.Unlock()
	damage := k.load()
	warnOnce := sync.OnceFunc(k.warnOfUnknownTools)
	return &agent.Pack{
		Name:      "permissions",
		Inherited: agent.Hooks{Gate: k.gate},
		Hooks:     agent.Hooks{BeforeRun: func(context.Context, *agent.Run) error { warnOnce(); return nil }},
		Start:     func(context.Context) error { return damage },
		Commands: []agent.Command{{
			Name: "permissions", Description: "Show or change what is allowed, asked about and denied", Usage: "[allow|ask|deny|remove RULE]",
			Complete: agent.CompleteFrom("allow", "ask", "deny", "remove"), Run: k.command, Yields: true,
		}},
		Widgets: func() []agent.Widget {
			if !opts.AskAll {
				return nil
			}
			return []agent.Widget{{ID: "permissions", Rank: agent.RankOther, Footer: "asks first"}}
		},
	}
}

// ChildPack makes relative patterns cover a child's own copy of the workspace too.
func (k *Keeper) ChildPack(child *agent.Agent, worktree string) *agent.Pack {
	k.worktrees.Store(child, worktree)
	return &agent.Pack{Name: "permissions", Close: func() error { k.worktrees.Delete(child); return nil }}
}

// judge is the rules as they stand, for one agent.
type judge struct {
	rules   []rule
	folders []string // the agent's own first
	askAll  bool
}

func (k *Keeper) judgeFor(a *agent.Agent) (judge, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	j := judge{rules: slices.Concat(k.stored, k.session), askAll: k.opts.AskAll}
	if !j.askAll && !slices.ContainsFunc(j.rules, func(r rule) bool { return r.action != allow }) {
		return judge{}, k.damage
	}
	for _, file := range k.ruleFiles() {
		j.rules = append(j.rules, newRule(config.PermissionRule{Tool: "edit", Pattern: escapePath(file)}, ask, "it holds permission rules"))
	}
	folders := append([]string{k.root.Workspace(), k.opts.Project}, k.opts.Folders...)
	if worktree, found := k.worktrees.Load(a); found {
		folders = slices.Insert(folders, 0, worktree.(string))
	}
	for _, folder := range slices.Compact(folders) {
		j.folders = append(j.folders, sandbox.Resolve(folder), folder)
	}
	j.folders = slices.Compact(j.folders)
	return j, k.damage
}

// finding is a target that may not simply go ahead.
type finding struct {
	target
	by   *rule // nil if --ask is the cause
	sure bool
}

func (f finding) denied() bool { return f.by != nil && f.by.action == deny && f.sure }

// check returns nil if t may go ahead.
func (j judge) check(t target, readOnly bool) *finding {
	allowing := slices.DeleteFunc(slices.Clone(j.rules), func(r rule) bool { return r.action != allow || !r.permits(t, j.folders) })
	var found *finding
	for i, r := range j.rules {
		if r.action == allow {
			continue
		}
		fit := r.restricts(t, j.folders)
		current := &finding{t, &j.rules[i], fit == yes}
		switch {
		case fit == no:
		case current.denied():
			return current
		case r.action == deny:
			found = current
		case found != nil && found.by.Pattern != "":
		case !slices.ContainsFunc(allowing, func(a rule) bool { return a.narrowerThan(r, t, j.folders) }):
			found = current
		}
	}
	if found == nil && j.askAll && t.changes && !t.implied && !readOnly && len(allowing) == 0 {
		return &finding{target: t, sure: true}
	}
	return found
}

// review lists what the user must be asked about. The error is a denial.
func (j judge) review(call *agent.Call, targets []target) ([]finding, error) {
	var open []finding
	for _, t := range targets {
		switch f := j.check(t, call.ReadOnly && call.Tool.Effect == agent.RunsCommands); {
		case f == nil:
		case f.denied():
			return nil, fmt.Errorf("denied by the user's rule %s, so nothing was done. Do not try another way; if you need it, tell the user", f.by)
		default:
			open = append(open, *f)
		}
	}
	return open, nil
}

func (k *Keeper) gate(ctx context.Context, call *agent.Call) error {
	j, err := k.judgeFor(call.Agent)
	if err != nil || j.rules == nil {
		return err
	}
	what := k.analyse(call)
	open, err := j.review(call, what.targets)
	if err == nil && len(open) > 0 {
		err = k.askUser(ctx, call, what)
	}
	if err != nil {
		return err
	}
	if call.Name == "terminal_send" {
		k.typing.Note(call.Args)
	}
	// A rule that the user has just been asked about, for the whole search, does not hide its files.
	j.rules = slices.DeleteFunc(slices.Clone(j.rules), func(r rule) bool {
		return !r.names("read", call.Name) || r.action == ask && slices.ContainsFunc(what.targets, func(t target) bool { return r.restricts(t, j.folders) == yes })
	})
	if slices.ContainsFunc(j.rules, func(r rule) bool { return r.action != allow }) {
		call.Withheld = func(path string) bool { return j.check(accessOf(call, path), true) != nil }
	}
	return nil
}

// warnOfUnknownTools points out a misspelt rule, which would stop nothing. MCP tools may come later.
func (k *Keeper) warnOfUnknownTools() {
	names := []string{"bash", "read", "edit", "write"}
	for _, tool := range k.root.AllTools() {
		names = append(names, tool.Name)
	}
	for _, r := range k.listed() {
		if !r.names(names...) && !strings.HasPrefix(r.Tool, "mcp") {
			k.root.Warn("the rule %s (%s) names no tool of this session; the nearest is %s", r, r.source, config.Nearest(r.Tool, names))
		}
	}
}
