package ui

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// node is a message in the session's tree.
type node struct {
	entry     *session.Entry
	who, says string // says is empty for a message with nothing to read
	depth     int    // in forks
	opens     bool   // it is the first of a branch
	active    bool   // it is on the present branch
}

// readTree lists the messages depth first, each fork's branches oldest first.
func readTree(ctx context.Context, log *session.Log) (nodes []node) {
	children, active := map[*session.Entry][]*session.Entry{}, map[*session.Entry]bool{}
	above := map[*session.Entry]*session.Entry{} // the nearest message at or above an entry
	for _, e := range log.Entries() {
		if above[e] = above[e.Parent]; e.HasMessage() {
			children[above[e]], above[e] = append(children[above[e]], e), e
		}
	}
	for _, e := range log.Branch() {
		active[e] = true
	}
	for stack := []node{{}}; len(stack) > 0 && ctx.Err() == nil; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if n.entry != nil {
			n.who, n.says = summarise(log, n.entry)
			nodes = append(nodes, n)
		}
		below := children[n.entry]
		for _, e := range slices.Backward(below) {
			stack = append(stack, node{entry: e, depth: n.depth + min(len(below)-1, 1), opens: len(below) > 1, active: active[e]})
		}
	}
	return nodes
}

func summarise(log *session.Log, e *session.Entry) (who, says string) {
	m, err := log.Message(e)
	if err != nil || m == nil {
		return "damaged", e.ID
	}
	says = cmp.Or(m.Content.Text(), m.Summary, m.ErrorMessage)
	switch {
	case m.Role == llm.RoleUser:
		who, says = "you", cmp.Or(says, "(an image)")
	case m.Role == llm.RoleAssistant:
		who = "model"
	case m.Role == llm.RoleToolResult:
		who, says = m.ToolName, cmp.Or(says, "(no output)")
	case m.Execution != nil:
		who, says = "!", m.Command
	case m.Summary != "":
		who = "summary"
	case m.Display:
		who = m.CustomType
	default:
		return m.CustomType, ""
	}
	return paint.Label(who), paint.Label(text.Head(says, 400))
}

// treeFilter is one of the views of the tree.
type treeFilter struct {
	action keys.Action
	name   string
	keeps  func(n node, labelled bool) bool
}

func treeFilters() []treeFilter {
	return []treeFilter{
		{keys.TreeDefault, "", func(n node, _ bool) bool { return n.says != "" }},
		{keys.TreeNoTools, "no tools", func(n node, _ bool) bool { return n.says != "" && n.entry.Role != llm.RoleToolResult }},
		{keys.TreeUserOnly, "yours", func(n node, _ bool) bool { return n.entry.Role == llm.RoleUser }},
		{keys.TreeLabeled, "labelled", func(_ node, labelled bool) bool { return labelled }},
		{keys.TreeAll, "all", func(node, bool) bool { return true }},
	}
}

// maxTreeIndent keeps text in view under many forks.
const maxTreeIndent = 8

func (m *model) treeChoices(nodes []node, filter treeFilter) (choices []dialog.Choice[*session.Entry]) {
	t, labels, current, opens := m.Theme, m.session.Log().Labels(), -1, false
	for _, n := range nodes {
		label := paint.Label(labels[n.entry.ID])
		if opens = opens || n.opens; !filter.keeps(n, label != "") {
			continue
		}
		branch, who, says := strings.Repeat("│ ", min(n.depth, maxTreeIndent)), t.Muted.On(n.who), t.Muted.On(n.says)
		if opens && n.depth > 0 {
			branch = strings.TrimSuffix(branch, "│ ") + "├ "
		}
		if n.entry.Role == llm.RoleUser {
			who = t.Accent.With(paint.Bold).On(n.who)
		}
		mark := " "
		if opens = false; n.active {
			mark, says, current = t.Accent.On("•"), n.says, len(choices)
		}
		choices = append(choices, dialog.Choice[*session.Entry]{Value: n.entry, Label: t.Border.On(branch) + mark + " " + paint.Join(" ", who, t.Warn.On(label), says)})
	}
	if current >= 0 {
		choices[current].Current = true
	}
	return choices
}

func (m *model) pickFromTree(string) {
	log, filters, at := m.session.Log(), treeFilters(), 0
	picker := &dialog.Picker[*session.Entry]{Screen: m.Screen, Title: "Session tree", Empty: "Loading…", Pick: m.goTo}
	var nodes []node
	show := func(filter int) {
		at, picker.Empty, picker.Title = filter, "No messages", paint.Join(": ", "Session tree", filters[filter].name)
		picker.Set(m.treeChoices(nodes, filters[at]))
	}
	picker.Extras = []dialog.Extra[*session.Entry]{
		{Action: keys.TreeNextFilter, Hint: "view", Run: func(**session.Entry) { show(dialog.Step(at, 1, len(filters))) }},
		{Action: keys.TreeLastFilter, Run: func(**session.Entry) { show(dialog.Step(at, -1, len(filters))) }},
		{Action: keys.Copy, Hint: "copy", Run: func(chosen **session.Entry) {
			if chosen == nil {
				return
			}
			if message, err := log.Message(*chosen); err == nil && message != nil {
				m.Copy(text.Inert(message.UserContent().Text()))
			}
		}},
		{Action: keys.TreeLabel, Hint: "label", Run: func(chosen **session.Entry) {
			if chosen == nil {
				return
			}
			id := (*chosen).ID
			dialog.Ask(m.Screen, agent.Question{Kind: agent.Line, Title: "Label", Default: log.Labels()[id]}, func(label string) {
				_, err := log.Append(session.Record{Type: session.TypeLabel, TargetID: id, Label: strings.TrimSpace(label)})
				m.report(err)
				show(at)
			})
		}},
	}
	for i, filter := range filters {
		picker.Extras = append(picker.Extras, dialog.Extra[*session.Entry]{Action: filter.action, Run: func(**session.Entry) { show(i) }})
	}
	m.Open(picker)
	m.Go(func(ctx context.Context) func() {
		read := readTree(ctx, log)
		return func() { nodes = read; show(at) }
	})
}

// goTo asks what the model should know of the branch that is left, and moves.
func (m *model) goTo(target *session.Entry) {
	s := m.session
	move := func(n roster.Navigation) {
		n.Target = target
		m.perform("Moving", func(ctx context.Context) (func(), error) {
			return func() { m.editor.Prepend(draftOf(llm.Text(n.EditorText))) }, s.Navigate(ctx, &n)
		})
	}
	last := s.Log().Leaf()
	for last != nil && !last.HasMessage() {
		last = last.Parent
	}
	if last == target || s.Project().Settings.BranchSummary.SkipPrompt {
		move(roster.Navigation{})
		return
	}
	const plain, summarised, guided = "No summary", "Summarise it for the model", "Summarise it with instructions…"
	dialog.Ask(m.Screen, agent.Question{Kind: agent.Select, Title: "Keep a summary of the branch that you leave?", Options: []string{plain, summarised, guided}}, func(answer string) {
		if answer != guided {
			move(roster.Navigation{Summarise: answer == summarised})
			return
		}
		dialog.Ask(m.Screen, agent.Question{Kind: agent.Edit, Title: "What should the summary keep?"}, func(instructions string) {
			move(roster.Navigation{Summarise: true, Instructions: instructions})
		})
	})
}

func (m *model) pickFork(string) {
	log := m.session.Log()
	picker := &dialog.Picker[*session.Entry]{Screen: m.Screen, Title: "Fork before which message?", Empty: "Loading…"}
	picker.Pick = func(e *session.Entry) {
		m.perform("Forking", func(ctx context.Context) (func(), error) {
			message, err := log.Message(e)
			if err != nil {
				return nil, err
			}
			return func() {
				m.editor.Prepend(draftOf(message.Content))
				m.transcript.Note(agent.Done, "Forked to a new session")
			}, m.app.Fork(ctx, e, false)
		})
	}
	m.Open(picker)
	m.Go(func(context.Context) func() {
		var choices []dialog.Choice[*session.Entry]
		for _, e := range slices.Backward(log.Branch()) {
			if e.Role == llm.RoleUser {
				_, says := summarise(log, e)
				choices = append(choices, dialog.Choice[*session.Entry]{Value: e, Label: says})
			}
		}
		return func() { picker.Empty = "You have sent no message yet"; picker.Set(choices) }
	})
}
