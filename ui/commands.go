package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
	"github.com/pi-dsh/pi-dsh/ui/internal/dashboard"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// command is a pack's command or, with open, one of the interface's own, which runs on the loop.
type command struct {
	agent.Command
	open func(args string)
}

func (m *model) builtins() []command {
	own := func(name, usage, description string, open func(string), complete func(string) []agent.Completion) command {
		return command{agent.Command{Name: name, Usage: usage, Description: description, Complete: complete}, open}
	}
	return []command{
		own("help", "", "List the commands", m.help, nil),
		own("hotkeys", "", "List the keys", m.hotkeys, nil),
		own("dsh", "", "Open the dashboard", func(string) { dashboard.Open(m.Screen, m.status.widgets, m.session.Widgets) }, nil),
		own("model", "[provider/model]", "Choose a model", m.pickModel, m.completeModel),
		own("thinking", "[level]", "Choose how much the model reasons", m.pickThinking, m.completeThinking),
		own("login", "[provider]", "Save an API key", m.login, m.completeProvider(false)),
		own("logout", "[provider]", "Remove a saved API key", m.logout, m.completeProvider(true)),
		own("new", "", "Start a new session", m.newSession, nil),
		own("resume", "[id|file]", "Open a saved session", m.pickSession, nil),
		own("import", "<file>", "Go on in a copy of a session file, or of Claude Code's", m.importSession, nil),
		own("tree", "", "Go back to any point of this session", m.pickFromTree, nil),
		own("fork", "", "Start a new session from an earlier message", m.pickFork, nil),
		own("clone", "", "Go on in a copy of this session", m.clone, nil),
		own("copy", "", "Copy the last reply", m.copyReply, nil),
		own("export", "[file.html|file.jsonl]", "Save the conversation to a file", m.export, nil),
		own("trust", "", "Decide whether this folder's own set-up loads", m.trust, nil),
		own("reload", "", "Read settings, keys, skills and extensions again", m.reload, nil),
		own("quit", "", "Quit", func(string) { m.quit() }, nil),
	}
}

// commands lists them all. An extension's wins over the interface's, which wins over a pack's.
func (m *model) commands() []command {
	all := m.builtins()
	for _, c := range m.session.Commands() {
		if i := slices.IndexFunc(all, func(old command) bool { return old.Name == c.Name }); i < 0 {
			all = append(all, command{Command: c})
		} else if c.Foreign {
			all[i] = command{Command: c}
		}
	}
	return all
}

// warnOfShadows says, once for each, which of the interface's commands an extension has taken.
func (m *model) warnOfShadows() {
	own := m.builtins()
	for _, c := range m.session.Commands() {
		if _, taken := named(own, c.Name); taken && c.Foreign && !slices.Contains(m.shadowed, c.Name) {
			m.shadowed = append(m.shadowed, c.Name)
			m.transcript.Note(agent.Attention, "An extension's /"+c.Name+" replaces the built-in one")
		}
	}
}

func (m *model) findCommand(name string) (command, bool) { return named(m.commands(), name) }

func named(commands []command, name string) (command, bool) {
	if i := slices.IndexFunc(commands, func(c command) bool { return c.Name == name }); i >= 0 {
		return commands[i], true
	}
	return command{}, false
}

func (m *model) runBuiltin(name string) {
	if c, found := named(m.builtins(), name); found {
		c.open("")
	}
}

// runCommand reports false for a line that should go to the model: a template, a skill or a path.
func (m *model) runCommand(draft editor.Draft, line string) bool {
	name, args := agent.CutWord(line[1:])
	switch c, found := m.findCommand(name); {
	case c.open != nil:
		c.open(args)
	case c.Run != nil:
		m.perform("/"+paint.Label(name), func(ctx context.Context) (func(), error) {
			output, err := c.Run(ctx, args)
			return func() { m.tell(output) }, err
		})
	case found || strings.Contains(name, "/") || m.outbox.doubted == line:
		return false
	default:
		m.outbox.doubted = line
		m.editor.Prepend(draft)
		m.dismissMenu()
		m.transcript.Note(agent.Attention, fmt.Sprintf("There is no /%s; %s. Send it again to give it to the model as it is.", name, m.instead(name)))
	}
	return true
}

// instead answers a habit from Pi or another agent, and otherwise assumes a slip.
func (m *model) instead(name string) string {
	settings := text.Tilde(filepath.Join(m.app.AgentDir, "settings.json"))
	switch name {
	case "settings", "config":
		return "edit " + settings + " and /reload, or pi-dsh.json beside it and start again"
	case "scoped-models":
		return "list them as enabledModels in " + settings + ", or start with --models"
	case "share":
		return "/export saves a page that you can pass on"
	case "llama":
		return "/model llama.cpp/<name> uses a model of a running llama.cpp"
	case "bug", "debug":
		return "pi-dsh doctor checks the set-up, and /session names this session's file"
	case "changelog":
		return "pi-dsh --version names this release"
	case "clear":
		return "/new starts an empty session"
	case "exit":
		return "/quit ends the program"
	}
	var names []string
	for _, c := range m.commands() {
		names = append(names, c.Name)
	}
	return "the nearest is /" + config.Nearest(name, names)
}

// table shows terms with their meanings, under a title.
func (m *model) table(title string, rows [][2]string) {
	m.transcript.Add(func(l transcript.Look) []string {
		column := 0
		for _, row := range rows {
			column = min(max(column, paint.Width(row[0])), l.Width/3)
		}
		lines := []string{paint.Bold.On(title)}
		for _, row := range rows {
			term, indent := l.Theme.Accent.On(row[0]), strings.Repeat(" ", column+2)
			if paint.Width(term) > column {
				lines, term = append(lines, paint.Wrap(term, l.Width-2)...), ""
			}
			lines = append(lines, paint.Indent(paint.Wrap(row[1], l.Width-column-4), paint.Pad(term, column)+"  ", indent)...)
		}
		return paint.Indent(lines, "  ", "  ")
	})
}

func (m *model) help(string) {
	var rows [][2]string
	for _, c := range slices.SortedFunc(slices.Values(m.commands()), func(a, b command) int { return cmp.Compare(a.Name, b.Name) }) {
		rows = append(rows, [2]string{paint.Label("/" + c.Name + " " + c.Usage), paint.Label(c.Description)})
	}
	m.table("Commands", rows)
	m.table("In the editor", [][2]string{
		{"@path", "name a file; an image is attached"},
		{"!command", "run it and show the model; !! keeps it from the model"},
		{"/hotkeys", "every key"},
	})
}

func (m *model) hotkeys(string) {
	for _, group := range slices.Backward(keys.Defaults()) { // the most used end up in view
		var rows [][2]string
		for _, b := range group.Bindings {
			if bound := m.Keys[b.Action]; len(bound) > 0 && b.Help != "" {
				rows = append(rows, [2]string{paint.Label(strings.Join(bound, ", ")), b.Help})
			}
		}
		if rows != nil {
			m.table(group.Title, rows)
		}
	}
}

func (m *model) copyReply(string) {
	log := m.session.Log()
	for _, e := range slices.Backward(log.Branch()) {
		if e.Role != llm.RoleAssistant {
			continue
		}
		if reply, err := log.Message(e); err == nil && reply != nil && reply.Content.Text() != "" {
			m.Copy(text.Inert(reply.Content.Text()))
			return
		}
	}
	m.Say("There is no reply to copy")
}

func (m *model) export(path string) {
	log := m.session.Log()
	path = config.ResolvePath(cmp.Or(strings.Trim(path, `"'`), export.DefaultName(log)), m.session.Workspace())
	m.perform("Exporting", func(context.Context) (func(), error) {
		return func() { m.transcript.Note(agent.Done, "Exported to "+path) }, export.File(log, path)
	})
}

func (m *model) trust(string) {
	const trust, distrust, forget = "Trust this folder", "Never trust it", "Ask me each time"
	workspace, now := m.session.Workspace(), "It is not trusted in this session."
	if m.session.Project().Trusted {
		now = "It is trusted in this session."
	}
	dialog.Ask(m.Screen, agent.Question{
		Kind: agent.Select, Title: "Trust " + text.Tilde(workspace) + "?", Options: []string{trust, distrust, forget},
		Detail: "A trusted folder's .pi settings, skills and extensions load, and can run code as you. " + now,
	}, func(answer string) {
		m.perform("Saving", func(context.Context) (func(), error) {
			decision := map[string]config.Trust{trust: config.Trusted, distrust: config.Untrusted}[answer]
			return func() { m.transcript.Note(agent.Done, "Saved. It applies from the next /reload or start.") }, config.SaveTrust(m.app.AgentDir, workspace, decision)
		})
	})
}

func (m *model) reload(string) {
	m.perform("Reloading", func(ctx context.Context) (func(), error) {
		err := m.app.Reload(ctx)
		if !errors.Is(err, agent.ErrBusy) {
			m.Post(func() { m.loadSetUp(); m.transcript.Redraw(); m.warnOfShadows() })
		}
		return func() { m.transcript.Note(agent.Done, "Reloaded") }, err
	})
}
