package app

import "github.com/pi-dsh/pi-dsh/internal/agent"

// contextState is a project's system prompt, skills and templates.
type contextState struct{ system string }

func (app *App) loadContext(p *Project) error {
	p.context.system = "You are a coding agent working in " + p.Workspace + "."
	return nil
}

func (s *Session) contextPack() *agent.Pack { return &agent.Pack{Guidance: s.Project().context.system} }

func (s *Session) promptsPack() *agent.Pack { return nil }
