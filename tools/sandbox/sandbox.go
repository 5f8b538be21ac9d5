// Package sandbox is the pack that shows, sets and remembers the sandbox mode.
package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

type choice struct {
	Mode sandbox.Mode `json:"mode"`
}

// choices ignores branches, so that a rewind never widens the sandbox.
var choices = session.NewSnapshot[choice]("pi-dsh/sandbox", session.InFile)

type pack struct {
	agent *agent.Agent
	box   *sandbox.Sandbox
}

// Pack gives the root agent /sandbox. When it starts, pick is given the mode that
// the session last had, if any, and returns the one to set and remember, if any.
func Pack(a *agent.Agent, box *sandbox.Sandbox, pick func(stored sandbox.Mode) sandbox.Mode) *agent.Pack {
	p := pack{a, box}
	return &agent.Pack{
		Name:      "sandbox",
		State:     func() string { return state(box) },
		Inherited: agent.Hooks{Gate: p.refuseNetwork},
		Commands: []agent.Command{{
			Name: "sandbox", Description: "Show or set where tools may write", Usage: "[mode]", Run: p.command,
			Complete: agent.CompleteFrom(string(sandbox.ReadOnly), string(sandbox.WorkspaceWrite), string(sandbox.FullAccess)),
		}},
		Widgets: func() []agent.Widget {
			return []agent.Widget{{ID: "sandbox", Rank: agent.RankOther, Footer: string(box.Mode())}}
		},
		Start: func(context.Context) error {
			stored := choices.Get(a.Log()).Mode
			if stored != "" && !slices.Contains(sandbox.Modes(), stored) {
				a.Warn("this session's sandbox mode %q is unknown, and is taken as %s", stored, sandbox.ReadOnly)
				stored = sandbox.ReadOnly
			}
			if mode := pick(stored); mode != "" {
				return p.choose(mode)
			}
			return nil
		},
	}
}

// ChildPack only tells a child agent of the mode that it inherits.
func ChildPack(box *sandbox.Sandbox) *agent.Pack {
	return &agent.Pack{Name: "sandbox", State: func() string { return state(box) }}
}

// refuseNetwork stops the tools that reach the network from outside the sandbox.
func (p pack) refuseNetwork(_ context.Context, call *agent.Call) error {
	if p.box.Policy(p.box.Mode()).Offline && (call.Name == "web_fetch" || call.Name == "web_search" || call.Tool.Program != "") {
		return fmt.Errorf("%s needs the network, which the user has turned off (sandboxNetwork)", call.Name)
	}
	return nil
}

func (p pack) choose(mode sandbox.Mode) error {
	if choices.Get(p.agent.Log()).Mode != mode {
		if err := choices.Append(p.agent.Log(), choice{mode}); err != nil {
			return err
		}
	}
	p.box.SetMode(mode)
	p.agent.Changed()
	return nil
}

func (p pack) command(_ context.Context, args string) (string, error) {
	before := p.box.Mode()
	if args != "" {
		mode, err := sandbox.ParseMode(args)
		if err == nil {
			err = p.choose(mode)
		}
		if err == nil {
			err = p.agent.Log().Sync()
		}
		if err != nil {
			return "", err
		}
	}
	mode := p.box.Mode()
	lines := []string{fmt.Sprintf("Sandbox: %s. %s", mode, allowance(p.box.Policy(mode)))}
	offline := p.box.Policy(mode).Offline
	if offline {
		lines = append(lines, "Commands have no network.")
	}
	if mode != sandbox.FullAccess || offline {
		if runner, err := p.box.Runner(); err != nil {
			lines = append(lines, "No command will run: "+err.Error())
		} else {
			lines = append(lines, "Commands are confined by "+runner+".")
		}
	}
	if before.Wider(mode) {
		lines = append(lines, "Jobs and terminals that already run keep the mode they started with.")
	}
	return strings.Join(lines, "\n"), nil
}

func state(box *sandbox.Sandbox) string {
	policy := box.Policy(box.Mode())
	reach := "Reading and the network are open."
	switch {
	case policy.Offline && policy.Mode == sandbox.FullAccess:
		return "Commands have no network."
	case policy.Offline:
		reach = "Reading is open, but commands have no network."
	case policy.Mode == sandbox.FullAccess:
		return ""
	}
	return fmt.Sprintf("The sandbox is %s. %s %s Each command has its own $TMPDIR, "+
		"and what it starts with & ends with it.", policy.Mode, allowance(policy), reach)
}

func allowance(policy sandbox.Policy) string {
	switch policy.Mode {
	case sandbox.FullAccess:
		return "Tools may write wherever you can."
	case sandbox.WorkspaceWrite:
		places := strings.Join(append([]string{policy.Workspace}, policy.Writable...), ", ")
		return "Tools may write only in " + places + ", and not to git's hooks and config or .pi/."
	default:
		return "Tools may not write to any file."
	}
}
