package host

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// command is one of the host's or one of a pack's.
type command struct {
	api.Command
	// run is nil for a template or a skill, which is sent like any other text.
	run      func(ctx context.Context, args string) (api.Reply, error)
	complete func(args string) []api.Completion
}

// builtins runs the host's own commands in one session.
type builtins struct {
	h *Host
	s *roster.Session
}

func (b builtins) list() []command {
	own := func(name, usage, description, picks string, run func(context.Context, string) (api.Reply, error), complete func(string) []api.Completion) command {
		return command{api.Command{Name: name, Usage: usage, Description: description, Source: api.FromHost, Picks: picks, Completes: complete != nil}, run, complete}
	}
	// Sent to the model as text, these would seem to have worked.
	screen := func(name, description string) command {
		return command{Command: api.Command{Name: name, Description: description, Source: api.FromScreen}, run: func(context.Context, string) (api.Reply, error) {
			return api.Reply{}, errNeedsScreen
		}}
	}
	return []command{
		own("model", "[provider/model]", "Choose a model", modelTitle, b.model, b.completeModel),
		own("thinking", "[level]", "Choose how much the model reasons", thinkingTitle, b.thinking, b.completeThinking),
		own("login", "[provider]", "Sign in with a key, an account or a cloud", loginTitle, b.login, b.completeProvider(false)),
		own("logout", "[provider]", "Remove a saved key or sign-in", logoutTitle, b.logout, b.completeProvider(true)),
		own("new", "", "Start a new session", "", b.newSession, nil),
		own("resume", "[id|file|words]", "Open a saved session", sessionsTitle, b.resume, nil),
		own("import", "<file>", "Go on in a copy of a session file, or of Claude Code's", "", b.importSession, nil),
		own("tree", "", "Go back to any point of this session", treeTitle, b.tree, nil),
		own("undo", "[force]", "Take back the last turn, with its changes to files", "", b.undo, nil),
		own("redo", "[force]", "Bring back what /undo took", "", b.redo, nil),
		own("diff", "[last|turn]", "Show what this session has changed", "", b.diff, nil),
		own("fork", "", "Start a new session from an earlier message", forkTitle, b.fork, nil),
		own("clone", "", "Go on in a copy of this session", "", b.clone, nil),
		own("export", "[file.html|file.jsonl]", "Save the conversation to a file", "", b.export, nil),
		own("init", "[what to stress]", "Have the model draft AGENTS.md for this project", "", b.draftInstructions, nil),
		own("status", "", "Show the model, folder, sandbox and what is loaded", "", b.status, nil),
		own("context", "", "Show what fills the model's window", "", b.contextWindow, nil),
		own("cost", "", "Show spend by model, child and cache", "", b.cost, nil),
		own("unsent", "[clear]", "Show or drop the messages that a run did not send", "", b.unsent, nil),
		own("settings", "[key [value]]", "Change and save settings", settingsTitle, b.settings, b.completeSetting),
		own("trust", "", "Decide whether this folder's own set-up loads", "", b.trust, nil),
		own("reload", "", "Read settings, keys, skills and extensions again", "", b.reload, nil),
		screen("help", "List the commands"),
		screen("hotkeys", "List the keys"),
		screen("copy", "Copy the last reply"),
		screen("detach", "Leave the work going in the background"),
		screen("quit", "Quit"),
	}
}

// commands lists them all. An extension's wins over the host's. A template of the user's does too,
// except over Pi's own names in the TUI, which come first there as they do in Pi.
func (h *Host) commands(s *roster.Session) []command {
	all := builtins{h, s}.list()
	own := len(all)
	for _, c := range s.Commands() {
		at := slices.IndexFunc(all[:own], func(old command) bool { return old.Name == c.Name })
		if at < 0 {
			all = append(all, packCommand(c))
		} else if c.Foreign || h.opts.Mode != roster.ModeTUI || slices.Contains(yielding(), c.Name) {
			all[at] = packCommand(c)
		}
	}
	return all
}

// yielding names the commands that came after the first release, so that a user's template by that name keeps working.
func yielding() []string {
	return []string{"undo", "redo", "diff", "detach", "init", "status", "context", "cost", "unsent", "settings"}
}

func packCommand(c agent.Command) command {
	listed := command{complete: c.Complete, Command: api.Command{
		Name: c.Name, Description: c.Description, Usage: c.Usage, Source: api.FromTemplate, Completes: c.Complete != nil, Origin: c.Origin,
	}}
	if c.Run == nil {
		return listed
	}
	if listed.Source = api.FromPack; c.Foreign {
		listed.Source = api.FromExtension
	}
	listed.run = func(ctx context.Context, args string) (api.Reply, error) {
		output, err := c.Run(ctx, args)
		return api.Reply{Text: output}, err
	}
	return listed
}

func (h *Host) findCommand(s *roster.Session, name string, builtin bool) (command, bool) {
	if name == "" {
		return command{}, false
	}
	all := h.commands(s)
	if builtin {
		all = builtins{h, s}.list()
	}
	if at := slices.IndexFunc(all, func(c command) bool { return c.Name == name }); at >= 0 {
		return all[at], true
	}
	return command{}, false
}

// refuseBuriedCommand fails a message in which piped input or a file comes before a command.
// Sent to the model as text, it would seem to have set a goal, a budget or plan mode.
func (h *Host) refuseBuriedCommand(s *roster.Session, typed string) error {
	name, _ := api.SplitCommand(typed)
	if c, _ := h.findCommand(s, name, false); c.run == nil {
		return nil
	}
	return usagef("/%s cannot follow piped input or an @file; name the file inside the command's text, or use a flag such as --goal, or add </dev/null", name)
}

func (h *Host) complete(s *roster.Session, r api.Complete) []api.Completion {
	if c, _ := h.findCommand(s, r.Command, false); c.complete != nil {
		return c.complete(r.Args)
	}
	return nil
}

var (
	// errDismissed ends a command quietly, when the user has closed its dialog.
	errDismissed   = errors.New("dismissed")
	errNeedsScreen = errors.New("it needs a screen")
)

func (c command) call(ctx context.Context, args string) (api.Reply, error) {
	reply, err := c.run(ctx, args)
	switch {
	case errors.Is(err, errDismissed):
		return api.Reply{}, nil
	case errors.Is(err, errNeedsScreen), c.Source == api.FromHost && errors.Is(err, agent.ErrNobodyToAsk):
		return api.Reply{}, usagef("/%s needs the terminal interface; start plain pi-dsh in a terminal", c.Name)
	}
	return reply, err
}

// warnOfShadows says, once for each, which of the built-in commands an extension has taken.
func (h *Host) warnOfShadows(s *roster.Session) {
	if h.opts.Mode != roster.ModeTUI {
		return
	}
	own := builtins{h, s}.list()
	for _, c := range s.Commands() {
		if !c.Foreign || c.Name != "dsh" && !slices.ContainsFunc(own, func(old command) bool { return old.Name == c.Name }) {
			continue
		}
		h.mu.Lock()
		known := h.shadowed[c.Name]
		h.shadowed[c.Name] = true
		h.mu.Unlock()
		if !known {
			s.Warn("An extension's /%s replaces the built-in one", c.Name)
		}
	}
}

// warnOfSlip is for a message that looks like a mistyped command. The TUI says so itself, before it sends one.
func (h *Host) warnOfSlip(s *roster.Session, name string) {
	if name == "" || h.opts.Mode == roster.ModeTUI {
		return
	}
	state := h.state(s)
	if _, found := state.Command(name); found {
		return
	}
	if instead := api.SuggestCommand(name, state.Commands); instead != "" {
		s.Warn("there is no /%s, so it went to the model as it is; %s", name, instead)
	}
}

// ask returns the text of an answer, or errDismissed.
func (b builtins) ask(ctx context.Context, q api.Question) (string, error) {
	q.Turn = turnOf(ctx)
	answer, err := b.h.ask(ctx, q)
	if err == nil && !answer.OK {
		err = errDismissed
	}
	return answer.Text, err
}

// picker builds a question with a long list.
type picker struct {
	title, filter string
	api.Picker
	values []string
}

func (p *picker) add(value string, row api.Row) {
	p.values, p.Rows = append(p.values, value), append(p.Rows, row)
}

// pick returns the chosen value, which may be empty if one of the picker's keys was pressed instead of Enter.
func (b builtins) pick(ctx context.Context, p picker) (value, key string, err error) {
	answer, err := b.h.ask(ctx, api.Question{Kind: api.Select, Title: p.title, Default: p.filter, Options: p.values, Picker: &p.Picker})
	if err == nil && !answer.OK && answer.Key == "" {
		err = errDismissed
	}
	if !answer.OK {
		answer.Text = ""
	}
	return answer.Text, answer.Key, err
}

// remark confirms something in passing.
func (b builtins) remark(ctx context.Context, text string) {
	b.h.tell(api.Event{Type: api.Remark, Turn: turnOf(ctx), Text: text})
}

// noted is the reply of a command that has only to say that it worked.
func noted(note string, err error) (api.Reply, error) { return api.Reply{Note: note}, err }
