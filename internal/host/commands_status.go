package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// table lines up plain text in columns. A row of no cells is a blank line, after which the columns start anew.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	var aligned, out strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Inert(text.OneLine(cell))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a Builder takes every write
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return strings.TrimSpace(out.String())
}

func joinFilled(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func (b builtins) status(context.Context, string) (api.Reply, error) {
	state, project := b.h.state(b.s), b.s.Project()
	var t table
	t.add("Version", "pi-dsh "+b.s.App.Options.Version)
	if state.Model == nil {
		t.add("Model", "none; use /login or /model")
	} else {
		t.add("Model", state.Model.Route()+", thinking "+string(state.Thinking))
		t.add("Account", b.account(state.Model.Provider))
	}
	t.add("Folder", joinFilled(", on ", text.Tilde(state.Workspace), state.GitBranch))
	if project.Trusted {
		t.add("Its .pi folder", "trusted")
	} else {
		t.add("Its .pi folder", "not loaded; /trust decides")
	}
	t.add("Sandbox", state.Sandbox)
	t.add("Tools", fmt.Sprintf("%d, preset %s", len(b.s.Tools()), state.Preset))
	var files []string
	for _, path := range state.Loaded.ContextFiles {
		files = append(files, text.Tilde(path))
	}
	t.add("Instructions", cmp.Or(strings.Join(files, ", "), "none; /init drafts AGENTS.md"))
	t.add("Loaded", text.Count(state.Loaded.Skills, "skill")+", "+text.Count(state.Loaded.Templates, "template"))
	t.add("Session", joinFilled(", ", state.Name, state.ID))
	t.add("Context", describeFill(b.s.ContextUsage())+"; see /context")
	t.add("Spent", b.spending().total.describe()+"; see /cost")
	var going []string
	for _, w := range state.Widgets {
		going = append(going, w.Status)
	}
	t.add("Going on", cmp.Or(joinFilled(" · ", going...), "nothing"))
	return api.Reply{Text: t.String()}, nil
}

func (b builtins) account(provider string) string {
	for _, p := range b.providers(false) {
		switch {
		case p.ID != provider:
		case !p.Ready:
			return p.Name + ", not signed in; use /login"
		case p.Stored:
			return p.Name + ", with a saved key or sign-in"
		default:
			return p.Name + ", set up by the environment or models.json"
		}
	}
	return provider
}
