package project

import (
	"context"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

// The answers to the question of trust.
const (
	trustAlways = "Trust this folder"
	trustOnce   = "Trust it this time"
	trustNotNow = "Not now"
	trustNever  = "Never trust it"
)

// trusts asks, in turn: the flags, extensions, what is saved, and the user.
func (l *Loader) trusts(ctx context.Context, p *Project, r Request) (bool, error) {
	last := r.Previous
	again := last != nil && last.Workspace == p.Workspace
	if again && !r.Reload && last.trustAsked {
		p.trustAsked = true
		return last.Trusted, nil
	}
	trust := l.opts.Trust
	if last == nil {
		l.startedIn = p.Workspace
	}
	if trust == config.Trusted && p.Workspace != l.startedIn {
		trust = config.Undecided
	}
	// Extensions have had their say on the folder that they are already running in.
	if trust == config.Undecided && r.Extended && !r.Reload && !again {
		trust = l.trustByExtension(ctx, p.Workspace, p.Config)
		p.trustAsked = trust != config.Undecided
	}
	if trust == config.Undecided {
		var err error
		if trust, err = config.ProjectTrust(l.opts.AgentDir, p.Workspace); err != nil {
			// To go on as untrusted would leave out a gate that the user counts on.
			return false, fmt.Errorf("%w; mend the file, or pass --approve or --no-approve", err)
		}
	}
	switch {
	case trust != config.Undecided:
		return trust == config.Trusted, nil
	case again && last.trustAsked:
		p.trustAsked = true
		return last.Trusted, nil
	}
	p.trustAsked = true
	return l.askTrust(ctx, r.Asker, p.Workspace)
}

func (l *Loader) askTrust(ctx context.Context, asker agent.Asker, workspace string) (bool, error) {
	found := strings.Join(config.ProtectedResources(workspace), ", ")
	if asker == nil {
		l.opts.Warn("this project is not trusted, so these were not loaded: " + found + "; --approve loads them")
		return false, nil
	}
	answer, err := asker.Ask(ctx, api.Question{
		Kind: api.Select, Title: "Trust " + workspace + "?", Options: []string{trustAlways, trustOnce, trustNotNow, trustNever},
		Detail: "It has its own " + found + ". That can change the agent's instructions and run code as you.",
	})
	if err != nil || !answer.OK {
		return false, err
	}
	if saved, lasting := map[string]config.Trust{trustAlways: config.Trusted, trustNever: config.Untrusted}[answer.Text]; lasting {
		if err := config.SaveTrust(l.opts.AgentDir, workspace, saved); err != nil {
			l.opts.Warn(err.Error())
		}
	}
	return answer.Text == trustAlways || answer.Text == trustOnce, nil
}
