package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	treeTitle = "Session tree"
	forkTitle = "Fork before which message?"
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
	case m.Role == api.RoleUser:
		who, says = "you", cmp.Or(says, "(an image)")
	case m.Role == api.RoleAssistant:
		who = "model"
	case m.Role == api.RoleToolResult:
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
	return who, text.OneLine(text.Head(says, 400))
}

// treeFilter is one of the views of the tree.
type treeFilter struct {
	// setting is the view's name as a value of treeFilterMode.
	key, setting, name string
	keeps              func(n node, labelled bool) bool
}

func treeFilters() []treeFilter {
	return []treeFilter{
		{"app.tree.filter.default", "default", "", func(n node, _ bool) bool { return n.says != "" }},
		{"app.tree.filter.noTools", "no-tools", "no tools", func(n node, _ bool) bool { return n.says != "" && n.entry.Role != api.RoleToolResult }},
		{"app.tree.filter.userOnly", "user-only", "yours", func(n node, _ bool) bool { return n.entry.Role == api.RoleUser }},
		{"app.tree.filter.labeledOnly", "labeled-only", "labelled", func(_ node, labelled bool) bool { return labelled }},
		{"app.tree.filter.all", "all", "all", func(node, bool) bool { return true }},
	}
}

// maxTreeIndent keeps text in view under many forks.
const maxTreeIndent = 8

// The tree's other keys, by their names in keybindings.json.
const (
	keyNextFilter = "app.tree.filter.cycleForward"
	keyLastFilter = "app.tree.filter.cycleBackward"
	keyCopy       = "app.message.copy"
	keyLabel      = "app.tree.editLabel"
)

func treeList(nodes []node, labels map[string]string, filter treeFilter) picker {
	p := picker{title: strings.TrimSuffix(treeTitle+": "+filter.name, ": ")}
	p.Empty, p.Keys = "No messages", []api.PickerKey{{Action: keyNextFilter, Hint: "view"}, {Action: keyLastFilter}, {Action: keyCopy, Hint: "copy"}, {Action: keyLabel, Hint: "label"}}
	for _, other := range treeFilters() {
		p.Keys = append(p.Keys, api.PickerKey{Action: other.key})
	}
	current, opens := -1, false
	for _, n := range nodes {
		label := labels[n.entry.ID]
		if opens = opens || n.opens; !filter.keeps(n, label != "") {
			continue
		}
		branch, mark := strings.Repeat("│ ", min(n.depth, maxTreeIndent)), "  "
		if opens && n.depth > 0 {
			branch = strings.TrimSuffix(branch, "│ ") + "├ "
		}
		if n.active {
			mark, current = "• ", len(p.Rows)
		}
		opens = false
		p.add(n.entry.ID, api.Row{Indent: branch + mark, Lead: n.who, Strong: n.entry.Role == api.RoleUser, Tag: label, Label: n.says, Faint: !n.active})
	}
	if current >= 0 {
		p.Rows[current].Current = true
	}
	return p
}

func (b builtins) tree(ctx context.Context, _ string) (api.Reply, error) {
	log, filters := b.s.Log(), treeFilters()
	at := max(0, slices.IndexFunc(filters, func(f treeFilter) bool { return f.setting == b.s.Project().Settings.TreeFilterMode }))
	nodes := readTree(ctx, log)
	for {
		id, key, err := b.pick(ctx, treeList(nodes, log.Labels(), filters[at]))
		chosen := log.Find(id)
		switch {
		case err != nil:
			return api.Reply{}, err
		case key == "":
			return b.goTo(ctx, chosen)
		case key == keyNextFilter:
			at = (at + 1) % len(filters)
		case key == keyLastFilter:
			at = (at + len(filters) - 1) % len(filters)
		case key == keyCopy && chosen != nil:
			if message, err := log.Message(chosen); err == nil && message != nil {
				b.h.tell(api.Event{Type: api.Copy, Turn: turnOf(ctx), Text: message.UserContent().Text()})
			}
		case key == keyLabel && chosen != nil:
			b.warnUnlessDismissed(b.label(ctx, id))
		}
		if named := slices.IndexFunc(filters, func(f treeFilter) bool { return f.key == key }); named >= 0 {
			at = named
		}
	}
}

func (b builtins) label(ctx context.Context, id string) error {
	label, err := b.ask(ctx, api.Question{Kind: api.Line, Title: "Label", Default: b.s.Log().Labels()[id]})
	if err == nil {
		_, err = b.s.Log().Append(session.Record{Type: session.TypeLabel, TargetID: id, Label: strings.TrimSpace(label)})
	}
	return err
}

// goTo asks whether the files go too and what the model should know of the branch that is left, and moves.
func (b builtins) goTo(ctx context.Context, target *session.Entry) (none api.Reply, _ error) {
	n := &roster.Navigation{Target: target}
	choice, files, err := b.askWhatMoves(ctx, n.Leaf())
	switch {
	case err != nil:
		return none, err
	case choice == moveBoth:
		n.Files = files
	case choice == moveFiles:
		done, err := b.restoreFiles(ctx, files)
		if err != nil {
			return none, err
		}
		return api.Reply{Text: restored("Restored the files, and left the conversation.", done)}, nil
	}
	last := b.s.Log().Leaf()
	for last != nil && !last.HasMessage() {
		last = last.Parent
	}
	if last != target && !b.s.Project().Settings.BranchSummary.SkipPrompt {
		const plain, summarised, guided = "No summary", "Summarise it for the model", "Summarise it with instructions…"
		answer, err := b.ask(ctx, api.Question{Kind: api.Select, Title: "Keep a summary of the branch that you leave?", Options: []string{plain, summarised, guided}})
		if answer == guided && err == nil {
			n.Instructions, err = b.ask(ctx, api.Question{Kind: api.Edit, Title: "What should the summary keep?"})
		}
		if err != nil {
			return none, err
		}
		n.Summarise = answer != plain
	}
	if err := b.s.Navigate(ctx, n); err != nil {
		return none, err
	}
	var reply api.Reply
	if n.Restored != nil {
		reply.Text = n.Restored.Done()
	}
	if n.EditorText != "" {
		reply.Draft = api.Text(n.EditorText)
	}
	return reply, nil
}

func fork(ctx context.Context, s *roster.Session, id string) (none api.Reply, _ error) {
	if id == "" {
		// The copy would hold the promise, and never get the result.
		done := s.ExpectVerdict()
		promised := Promised(s)
		done()
		if len(promised) > 0 {
			return none, api.NewError(api.CodeBusy, fmt.Errorf("a copy would lose the work that the model waits for (%s); wait for it or stop it, then try again", strings.Join(promised, ", ")))
		}
		return none, s.App.Fork(ctx, s.Log().Leaf(), true)
	}
	e := s.Log().Find(id)
	if e == nil || e.Role != api.RoleUser {
		return none, usagef("this session has no message of the user's with the id %q", id)
	}
	message, err := s.Log().Message(e)
	if err != nil {
		return none, err
	}
	return api.Reply{Draft: message.Content}, s.App.Fork(ctx, e, false)
}

func (b builtins) fork(ctx context.Context, _ string) (api.Reply, error) {
	p := picker{title: forkTitle, Picker: api.Picker{Empty: "You have sent no message yet"}}
	for _, e := range slices.Backward(b.s.Log().Branch()) {
		if e.Role == api.RoleUser {
			_, says := summarise(b.s.Log(), e)
			p.add(e.ID, api.Row{Label: says})
		}
	}
	id, _, err := b.pick(ctx, p)
	if err != nil {
		return api.Reply{}, err
	}
	reply, err := fork(ctx, b.s, id)
	reply.Note = "Forked to a new session"
	return reply, err
}
