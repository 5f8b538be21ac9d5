package roster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// sessionPack holds the commands about the session as a whole that need no dialog.
// A front end may offer richer ones by the same names.
func (s *Session) sessionPack() *agent.Pack {
	return &agent.Pack{Hooks: agent.Hooks{BeforeRun: s.recordPreset}, Commands: []agent.Command{
		{Name: "dsh", Description: "Show everything that is going on", Run: func(context.Context, string) (string, error) {
			return agent.Overview(s.Widgets()), nil
		}},
		{Name: "name", Description: "Show or set the session's name", Usage: "[name]", Run: s.nameCommand},
		{Name: "session", Description: "Show the session's file, size and cost", Run: s.sessionCommand},
	}}
}

func (s *Session) nameCommand(_ context.Context, name string) (string, error) {
	if name != "" {
		if err := s.SetName(text.OneLine(name)); err != nil {
			return "", err
		}
	}
	return "Name: " + cmp.Or(s.Log().Name(), "(none)"), nil
}

func (s *Session) sessionCommand(context.Context, string) (string, error) {
	log := s.Log()
	roles := map[llm.Role]int{}
	for _, e := range log.Branch() {
		roles[e.Role]++
	}
	usage, window := log.Usage(), s.ContextUsage()
	return fmt.Sprintf("Name: %s\nId: %s\nFile: %s\nMessages: %d from you, %d from the model, %s\nContext: %d of %d tokens\nTokens: %d in (%.0f%% from the cache), %d out\nCost: $%.4f",
		cmp.Or(log.Name(), "(none)"), log.ID(), cmp.Or(log.Path(), "(not saved)"),
		roles[llm.RoleUser], roles[llm.RoleAssistant], text.Count(roles[llm.RoleToolResult], "tool result"),
		window.Tokens, window.Window, usage.Prompt(), 100*usage.CacheHitRate(), usage.Output, usage.Cost.Total), nil
}
