package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// showBranch starts the transcript again, after the session's leaf has moved.
func (m *model) showBranch() { m.show(transcript.New(m.session.Log(), m.greeting)) }

func (m *model) show(view *transcript.View) {
	view.SetLook(m.transcript.Look())
	view.Foreign, m.transcript = &m.foreign, view
}

func (m *model) newSession(string) {
	m.perform("Starting a session", func(ctx context.Context) (func(), error) {
		return func() { m.Say("New session") }, m.app.NewSession(ctx, "")
	})
}

func (m *model) clone(string) {
	leaf := m.session.Log().Leaf()
	m.perform("Copying the session", func(ctx context.Context) (func(), error) {
		return func() { m.transcript.Note(agent.Done, "This is now a copy of the session") }, m.app.Fork(ctx, leaf, true)
	})
}

// resume opens a session by its path or the start of its id.
func (m *model) resume(reference string) {
	m.perform("Opening the session", func(ctx context.Context) (func(), error) {
		path, _, err := m.app.Saved().Find(reference)
		if err != nil {
			return nil, err
		}
		return nil, m.app.Resume(ctx, path)
	})
}

func (m *model) importSession(file string) {
	if file == "" {
		m.report(errors.New("name the file, as in /import session.jsonl"))
		return
	}
	path := config.ResolvePath(strings.Trim(file, `"'`), m.session.Workspace())
	m.perform("Importing", func(ctx context.Context) (func(), error) {
		imported, err := m.app.Saved().Import(path, "")
		if err != nil {
			return nil, err
		}
		return func() {
			for _, warning := range imported.Warnings {
				m.transcript.Note(agent.Attention, warning)
			}
			m.transcript.Note(agent.Done, "Imported "+text.Count(imported.Messages, "message"))
		}, m.app.Resume(ctx, imported.Path)
	})
}

// sessionList is the state of the picker of saved sessions.
type sessionList struct {
	found                                  []session.Summary
	everywhere, named, paths, longestFirst bool
}

func (m *model) pickSession(reference string) {
	if reference != "" {
		m.resume(strings.Trim(reference, `"'`))
		return
	}
	var list sessionList
	picker := &dialog.Picker[string]{Screen: m.Screen, Pick: m.resume}
	show := func() { picker.Set(m.sessionChoices(list)) }
	load := func() {
		everywhere := list.everywhere
		if picker.Title, picker.Empty = "Sessions in this folder", "Loading…"; everywhere {
			picker.Title = "Sessions in all folders"
		}
		m.Go(func(context.Context) func() {
			found := m.app.Saved().Summaries(everywhere)
			return func() {
				if everywhere == list.everywhere {
					list.found, picker.Empty = found, "No saved sessions"
					show()
				}
			}
		})
	}
	picker.Extras = []dialog.Extra[string]{
		{Action: keys.Tab, Hint: "other folders", Run: func(*string) { list.everywhere = !list.everywhere; load() }},
		{Action: keys.RenameSession, Hint: "rename", Run: func(path *string) {
			if path != nil {
				m.renameSession(*path, load)
			}
		}},
		{Action: keys.SortSessions, Hint: "sort", Run: func(*string) { list.longestFirst = !list.longestFirst; show() }},
		{Action: keys.SessionsNamed, Hint: "named only", Run: func(*string) { list.named = !list.named; show() }},
		{Action: keys.SessionPaths, Hint: "files", Run: func(*string) { list.paths = !list.paths; show() }},
	}
	m.Open(picker)
	load()
}

func (m *model) renameSession(path string, then func()) {
	s := m.session
	dialog.Ask(m.Screen, agent.Question{Kind: agent.Line, Title: "Name the session"}, func(name string) {
		m.perform("Renaming", func(context.Context) (func(), error) {
			if name = text.OneLine(name); path == s.Log().Path() {
				return then, s.SetName(name)
			}
			log, err := session.Open(path)
			if err != nil {
				return nil, err
			}
			_, err = log.Append(session.Record{Type: session.TypeSessionInfo, Name: name})
			return then, errors.Join(err, log.Close())
		})
	})
}

func (m *model) sessionChoices(list sessionList) (choices []dialog.Choice[string]) {
	if list.longestFirst {
		list.found = slices.SortedStableFunc(slices.Values(list.found), func(a, b session.Summary) int { return b.Messages - a.Messages })
	}
	for _, s := range list.found {
		if list.named && s.Name == "" {
			continue
		}
		label := paint.Join(" ", m.Theme.Accent.On(paint.Label(s.Name)), paint.Label(strings.TrimPrefix(s.FirstMessage, s.Name)))
		note := text.Count(s.Messages, "message") + " · " + age(time.Since(s.Modified))
		if list.everywhere {
			note = age(time.Since(s.Modified)) + " · " + text.Tilde(s.Cwd)
		}
		if s.Path == m.session.Log().Path() {
			note = "open now"
		}
		if list.paths {
			label, note = paint.Label(text.Tilde(s.Path)), ""
		}
		choices = append(choices, dialog.Choice[string]{Value: s.Path, Label: cmp.Or(label, "(no message)"), Note: paint.Label(note)})
	}
	return choices
}

func age(d time.Duration) string {
	switch {
	case d < time.Hour:
		return fmt.Sprintf("%.0fm ago", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh ago", d.Hours())
	}
	return fmt.Sprintf("%.0fd ago", d.Hours()/24)
}
