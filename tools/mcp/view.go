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

const usage = "[<server> | reconnect|login|logout <server> | enable|disable <server> [--local] | exposure <server> <mode> [--local]]"

var errUsage = errors.New("use /mcp " + usage + ", with a server that /mcp lists")

func (s *status) String() string {
	switch s.phase {
	case failed:
		return "failed: " + s.err.Error()
	case signedOut:
		return "not connected: " + s.err.Error()
	case connected:
		line := "connected, " + text.Count(len(s.tools), "tool")
		if len(s.prompts) > 0 {
			line += ", " + text.Count(len(s.prompts), "prompt")
		}
		if s.hasResources {
			line += ", resources"
		}
		return line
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
			Tone:    map[phase]api.Tone{connecting: api.Pending, connected: api.Done, failed: api.Broken, signedOut: api.Broken}[now.phase],
			Actions: s.actions(),
		}
		if w.Items = append(w.Items, item); now.phase == connecting || now.phase == failed || now.phase == signedOut {
			troubled = append(troubled, s.Name+" "+string(now.phase))
		}
	}
	if troubled != nil {
		w.Status = text.Clip("mcp: "+strings.Join(troubled, ", "), 60)
	}
	return w
}

// actions are the dashboard's keys for the verbs of /mcp.
func (s *server) actions() []agent.Action {
	action := func(key, label, verb string) agent.Action {
		return agent.Action{Key: key, Label: label, Run: func(ctx context.Context, input string) (string, error) {
			return s.act(ctx, verb, strings.Fields(input))
		}}
	}
	if !s.enabled() {
		return []agent.Action{action("e", "enable", "enable")}
	}
	if !s.inUse() {
		return nil
	}
	exposure := action("x", "exposure", "exposure")
	exposure.Prompt = "codemode, deferred, direct or hidden"
	actions := []agent.Action{action("r", "reconnect", "reconnect"), action("d", "disable", "disable"), exposure}
	if s.UsesOAuth() {
		actions = append(actions, action("s", "sign in", "login"), action("o", "sign out", "logout"))
	}
	return actions
}

// act carries out a verb of /mcp, with the words after the server's name.
func (s *server) act(ctx context.Context, verb string, words []string) (string, error) {
	rest := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "--local" || word == "-l" })
	inProject := len(rest) < len(words)
	plain := map[string]func(context.Context) (string, error){"reconnect": s.reconnect, "login": s.loginInSession, "logout": s.logoutInSession}
	switch {
	case plain[verb] != nil && len(words) == 0:
		return plain[verb](ctx)
	case (verb == "enable" || verb == "disable") && len(rest) == 0:
		return s.client.adjust(s, "enabled", verb == "enable", inProject)
	case verb == "exposure" && len(rest) == 1:
		return s.client.adjust(s, "exposure", strings.ToLower(rest[0]), inProject)
	}
	return "", errUsage
}

func (s *server) detail() string {
	now := s.now()
	if now.phase == connected {
		<-now.settled // its tools are being installed
	}
	lines := []string{s.Name + ": " + now.String(), s.address() + ", from " + s.Source}
	reach := map[agent.Exposure]string{agent.Direct: "direct", agent.Undeclared: "by search or program", agent.Hidden: "hidden"}
	for _, t := range now.tools {
		lines = append(lines, fmt.Sprintf("  %s (%s): %s", t.Name, reach[t.Exposure], text.Clip(text.OneLine(t.Description), 100)))
	}
	for _, p := range now.prompts {
		lines = append(lines, fmt.Sprintf("  %s: %s", strings.TrimSpace("/"+p.command+" "+p.usage()), text.Clip(text.OneLine(p.Description), 100)))
	}
	if printed := strings.TrimSpace(s.output.String()); printed != "" {
		lines = append(lines, "Its last output:", printed)
	}
	return strings.Join(lines, "\n")
}

func (s *server) reconnect(ctx context.Context) (string, error) {
	if !s.inUse() {
		return "", fmt.Errorf("%s is %s, so it cannot be connected", s.Name, s.now())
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
		Name: "mcp", Description: "Show the MCP servers, or sign in to, reconnect or change one", Usage: usage, Run: c.runCommand,
		Complete: func(args string) []api.Completion {
			var words []string
			for _, s := range c.list() {
				words = append(words, s.Name)
			}
			for _, verb := range []string{"reconnect", "login", "logout", "enable", "disable", "exposure"} {
				for _, s := range c.list() {
					if s.UsesOAuth() || !strings.HasPrefix(verb, "log") {
						words = append(words, verb+" "+s.Name)
					}
				}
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
	case named(name) >= 0:
		return servers[named(name)].act(ctx, verb, nil)
	case name == "" && len(servers) == 1:
		return servers[0].act(ctx, verb, nil)
	default:
		if name, rest := agent.CutWord(name); named(name) >= 0 {
			return servers[named(name)].act(ctx, verb, strings.Fields(rest))
		}
	}
	return "", errUsage
}
