package roster

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/llm/signin"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/budget"
)

func (s *Session) extensionPack() *agent.Pack {
	if s.isChild() {
		// On a runner it gets no extension's tools, which would work on the parent's files. Their gates still bind it.
		if b := s.App.binding.Load(); b != nil && s.remote == nil {
			return b.ChildPack(s.Agent, s.Sandbox)
		}
		return nil
	}
	host := s.App.projects.Extensions()
	if s.App.binding.Store(nil); host == nil {
		return nil
	}
	b := host.Bind(s.Agent, extension.Limits{Sandbox: s.Sandbox, AsksFirst: s.asksFirst(), Budget: s.budgetLeft}, s.arrival.Load().forExtensions(), func() extension.Transition { return s.whyLeft().forExtensions() })
	s.App.binding.Store(b)
	return b.Pack()
}

// ExtensionLogin signs in to the providers that extensions bring. It is nil without extensions.
func (app *App) ExtensionLogin() signin.ExtensionLogin {
	if host := app.projects.Extensions(); host != nil {
		return host.SignIn
	}
	return nil
}

func (s *Session) budgetLeft() (usd float64, tokens int, err error) {
	left, err := budget.Left(s.Agent, budget.Limits{USD: s.Config().BudgetUSD, Tokens: s.Config().BudgetTokens})
	return left.USD, left.Tokens, err
}

func (x extensionApp) StartingSandbox() *sandbox.Sandbox {
	if s := x.app.Session(); s != nil {
		return s.Sandbox
	}
	p := x.app.projects.Latest()
	mode, err := sandbox.ParseMode(x.app.Options.Sandbox)
	if err != nil { // there is no flag, or an extension may be about to claim it
		mode = sandbox.Mode(p.Config.SandboxMode)
	}
	policy := x.app.sandboxPolicy(p.Config, p.Workspace)
	policy.Mode = mode
	return sandbox.New(policy, p.Config.SandboxRunnerCommand)
}

func (t Transition) forExtensions() extension.Transition {
	return extension.Transition{Reason: string(t.Reason), Other: t.Other}
}

func (s *Session) hasShutdownHandler() bool {
	b := s.App.binding.Load()
	return b != nil && b.HandlesShutdown()
}

func (s *Session) hasSettledHandler() bool {
	b := s.App.binding.Load()
	return b != nil && b.HandlesSettled()
}

func (s *Session) beforeLeave(ctx context.Context, why Transition) error {
	switch b := s.App.binding.Load(); {
	case b == nil:
		return nil
	case why.Reason == Fork:
		return b.BeforeFork(ctx, why.Entry, why.At)
	default:
		return b.BeforeSwitch(ctx, why.forExtensions())
	}
}

func (n *Navigation) forExtensions() *extension.Navigation {
	return &extension.Navigation{Target: n.Target, Summarise: n.Summarise, Instructions: n.Instructions, Label: n.Label, From: n.From, Left: n.Left, Summary: n.Summary}
}

func (s *Session) beforeNavigate(ctx context.Context, n *Navigation) error {
	b := s.App.binding.Load()
	if b == nil {
		return nil
	}
	seen := n.forExtensions()
	err := b.BeforeNavigate(ctx, seen)
	n.Instructions, n.Label, n.Summary, n.Details = seen.Instructions, seen.Label, seen.Summary, seen.Details
	return err
}

func (s *Session) afterNavigate(ctx context.Context, n *Navigation) {
	if b := s.App.binding.Load(); b != nil {
		b.AfterNavigate(ctx, n.forExtensions())
	}
}
