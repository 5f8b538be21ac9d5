package headless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
)

// commands are the terminal interface's own, in the forms that need no dialog.
type commands struct{ session *roster.Session }

// commandPack goes last, so that a template of the user's keeps its name.
func commandPack(s *roster.Session) *agent.Pack {
	c := commands{s}
	pack := &agent.Pack{Name: "headless", Commands: []agent.Command{
		{Name: "model", Run: c.model},
		{Name: "thinking", Run: c.thinking},
		{Name: "export", Run: c.export},
		{Name: "resume", Run: c.resume},
		{Name: "new", Run: func(ctx context.Context, _ string) (string, error) { return "", s.App.NewSession(ctx, "") }},
		{Name: "clone", Run: func(ctx context.Context, _ string) (string, error) { return "", s.App.Fork(ctx, s.Log().Leaf(), true) }},
		{Name: "reload", Run: func(ctx context.Context, _ string) (string, error) { return "", s.App.Reload(ctx) }},
	}}
	// Sent to the model as text, these would seem to have worked.
	for name := range strings.FieldsSeq("login logout tree fork import copy trust hotkeys help quit") {
		pack.Commands = append(pack.Commands, agent.Command{Name: name, Run: func(context.Context, string) (string, error) {
			return "", api.UsageError{Err: fmt.Errorf("/%s needs the terminal interface; start pi-dsh without -p", name)}
		}})
	}
	return pack
}

func (c commands) path(typed string) string {
	return config.ResolvePath(strings.Trim(typed, `"'`), c.session.Workspace())
}

func (c commands) model(_ context.Context, pattern string) (string, error) {
	if pattern != "" {
		choice, err := c.session.App.Catalog.Resolve("", pattern)
		if err != nil {
			return "", api.UsageError{Err: err}
		}
		return "", c.session.UseModel(choice)
	}
	if err := c.session.NeedsModel(); err != nil {
		return "", err
	}
	return c.session.Model().Route(), nil
}

func (c commands) thinking(_ context.Context, name string) (string, error) {
	if err := c.session.NeedsModel(); err != nil || name == "" {
		return string(c.session.Thinking()), err
	}
	level, err := config.ParseThinkingLevel(name)
	if err != nil {
		return "", api.UsageError{Err: err}
	}
	return "", c.session.SetThinking(c.session.Model().ClampThinking(level))
}

func (c commands) export(_ context.Context, typed string) (string, error) {
	log := c.session.Log()
	path := c.path(cmp.Or(typed, export.DefaultName(log)))
	return "Exported to " + path, export.File(log, path)
}

func (c commands) resume(ctx context.Context, typed string) (string, error) {
	if typed == "" {
		return "", api.UsageError{Err: errors.New("/resume needs a session's file here; -c continues the latest session")}
	}
	return "", c.session.App.Resume(ctx, c.path(typed))
}
