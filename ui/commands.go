package ui

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/dashboard"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// onScreen returns what carries out a command that is only about the screen, or nil.
func (m *model) onScreen(name string) func() {
	return map[string]func(){
		"help": m.help, "hotkeys": m.hotkeys, "copy": m.copyPart, "quit": m.quit, "detach": m.detach,
		"dsh": func() { dashboard.Open(m.Screen, m.session, m.status.Widgets) },
	}[name]
}

// runBuiltin runs a command for a key, even if an extension has taken its name.
func (m *model) runBuiltin(name string) {
	if open := m.onScreen(name); open != nil {
		open()
	} else if c, found := m.status.Command(name); found {
		m.runInHost(c, api.Prompt{Content: api.Text("/" + name), Builtin: true})
	}
}

// runCommand reports false for a line that should go to the model: a template, a skill or a path.
func (m *model) runCommand(draft editor.Draft, line string) bool {
	name, _ := api.SplitCommand(line)
	switch c, found := m.status.Command(name); {
	case c.Source != api.FromExtension && (name != "detach" || c.Source != api.FromTemplate) && m.onScreen(name) != nil:
		m.onScreen(name)()
	case found && c.Source != api.FromTemplate:
		m.runInHost(c, api.Prompt{Content: api.Text(line)})
	case found || strings.Contains(name, "/") || m.outbox.doubted == line:
		return false
	default:
		m.outbox.doubted = line
		m.editor.Prepend(draft)
		m.dismissMenu()
		doubt := paint.Join("; ", "There is no /"+name, api.SuggestCommand(name, m.status.Commands))
		m.transcript.Note(api.Attention, doubt+". Send it again to give it to the model as it is.")
	}
	return true
}

func (m *model) runInHost(c api.Command, prompt api.Prompt) {
	_, args := api.SplitCommand(prompt.Content.Text())
	picks := c.Picks != "" && args == ""
	// The host's own commands change the model or the session, so what is typed next waits for them.
	wait, pass := func() {}, func() {}
	if c.Source == api.FromHost && !picks {
		wait, pass = m.outbox.order.join()
	}
	t := m.perform("/"+paint.Label(c.Name), func(ctx context.Context, turn string) (func(), error) {
		defer pass()
		wait()
		prompt.Turn = turn
		reply, err := m.do(ctx, prompt)
		return func() { m.showReply(reply) }, err
	})
	if picks {
		m.openPicker(t, c.Picks)
	}
}

func (m *model) showReply(reply api.Reply) {
	m.tell(reply.Text)
	if reply.Note != "" {
		m.transcript.Note(api.Done, reply.Note)
	}
	if len(reply.Draft) > 0 {
		m.editor.Prepend(draftOf(reply.Draft))
	}
}

// cycle goes to the next model or thinking level, before anything that is typed after the key.
func (m *model) cycle(request api.Request, then func(now *api.State)) {
	wait, pass := m.outbox.order.join()
	m.Go(func(ctx context.Context) func() {
		defer pass()
		wait()
		return m.afterwards(func(reply api.Reply) { then(reply.State) })(m.do(ctx, request))
	})
}

func (m *model) cycleModel(backwards bool) {
	m.cycle(api.CycleModel{Backwards: backwards}, func(now *api.State) {
		if now == nil {
			m.Say("There is no other model to go to")
		} else {
			m.Say("Model: " + now.Model.Route())
		}
	})
}

func (m *model) cycleThinking() {
	m.cycle(api.CycleThinking{}, func(now *api.State) {
		if now == nil {
			m.Say("This model has no thinking levels")
		}
	})
}

// welcome leads a user who has no model yet to one.
func (m *model) welcome(noModel error) {
	if api.CodeOf(noModel) != api.CodeNoModel {
		m.report(noModel)
		return
	}
	m.tell("No model is set up yet. Choose a provider to sign in to; OpenAI takes a ChatGPT plan too.\nFor a local model, start Ollama or llama.cpp and use /model ollama/<name> or /model llama.cpp/<name>.")
	m.runBuiltin("login")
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

func (m *model) help() {
	var rows [][2]string
	for _, c := range slices.SortedFunc(slices.Values(m.status.Commands), func(a, b api.Command) int { return cmp.Compare(a.Name, b.Name) }) {
		rows = append(rows, [2]string{paint.Label("/" + c.Name + " " + c.Usage), paint.Label(c.Description)})
	}
	m.table("Commands", rows)
	m.table("In the editor", [][2]string{
		{"@path", "name a file; an image is attached"},
		{"!command", "run it and show the model; !! keeps it from the model"},
		{"/hotkeys", "every key"},
	})
}

func (m *model) hotkeys() {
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
