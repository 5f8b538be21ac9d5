package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const usage = "[<server> | reconnect <server>]"

func (s *status) String() string {
	switch s.phase {
	case failed:
		return "failed: " + s.err.Error()
	case connected:
		return "connected, " + text.Count(len(s.tools), "tool")
	}
	return string(s.phase)
}

func (c *Client) widget() agent.Widget {
	w := agent.Widget{ID: "mcp", Title: "MCP servers", Rank: agent.RankOther, Empty: "none; " + c.opts.Hint}
	var troubled []string
	for _, s := range c.list() {
		now := s.now()
		item := agent.Item{
			ID: s.Name, Text: s.Name + ": " + now.String(), Note: s.exposures()[0], Detail: s.detail,
			Tone: map[phase]api.Tone{connecting: api.Pending, connected: api.Done, failed: api.Broken}[now.phase],
		}
		if s.inUse() {
			item.Actions = []agent.Action{{Key: "r", Label: "reconnect", Run: func(ctx context.Context, _ string) (string, error) { return s.reconnect(ctx) }}}
		}
		if w.Items = append(w.Items, item); now.phase == connecting || now.phase == failed {
			troubled = append(troubled, s.Name+" "+string(now.phase))
		}
	}
	if troubled != nil {
		w.Status = text.Clip("mcp: "+strings.Join(troubled, ", "), 60)
	}
	return w
}

func (s *server) detail() string {
	now := s.now()
	lines := []string{s.Name + ": " + now.String(), s.address() + ", from " + s.Source}
	reach := map[agent.Exposure]string{agent.Direct: "direct", agent.Undeclared: "by search or program", agent.Hidden: "hidden"}
	for _, t := range now.tools {
		lines = append(lines, fmt.Sprintf("  %s (%s): %s", t.Name, reach[t.Exposure], text.Clip(text.OneLine(t.Description), 100)))
	}
	if printed := strings.TrimSpace(s.output.String()); printed != "" {
		lines = append(lines, "Its last output:", printed)
	}
	return strings.Join(lines, "\n")
}

func (s *server) reconnect(ctx context.Context) (string, error) {
	if !s.inUse() {
		return "", fmt.Errorf("%s is %s; change it in %s, then /reload", s.Name, s.now(), s.Source)
	}
	s.connect(s.now())
	now := s.await(ctx)
	if now.phase != connected {
		return "", fmt.Errorf("%s: %s", s.Name, now)
	}
	return s.Name + ": " + now.String(), nil
}

func (c *Client) command() agent.Command {
	return agent.Command{
		Name: "mcp", Description: "Show or reconnect the MCP servers", Usage: usage, Run: c.runCommand,
		Complete: func(args string) []api.Completion {
			var words []string
			for _, s := range c.list() {
				words = append(words, s.Name, "reconnect "+s.Name)
			}
			return agent.CompleteFrom(words...)(args)
		},
	}
}

func (c *Client) runCommand(ctx context.Context, args string) (string, error) {
	// Typed at the very start, as with -p, it would otherwise only ever say "connecting".
	patience, cancel := c.within(ctx, directPatience)
	defer cancel()
	servers := c.list()
	named := func(name string) int {
		return slices.IndexFunc(servers, func(s *server) bool { return s.Name == name })
	}
	switch verb, name := agent.CutWord(args); {
	case verb == "":
		for _, s := range servers {
			s.await(patience)
		}
		return c.widget().String(), nil
	case named(args) >= 0:
		servers[named(args)].await(patience)
		return servers[named(args)].detail(), nil
	case verb == "reconnect" && named(name) >= 0:
		return servers[named(name)].reconnect(ctx)
	case verb == "login" || verb == "logout":
		return "", errors.New(`pi-dsh does not support OAuth for MCP servers; put a token in the server's "headers" in mcp.json`)
	}
	return "", fmt.Errorf("use /mcp %s, with a server that /mcp lists", usage)
}
