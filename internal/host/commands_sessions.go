package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
)

const sessionsTitle = "Sessions in this folder"

func unquote(typed string) string { return strings.Trim(typed, `"'`) }

func (b builtins) newSession(ctx context.Context, _ string) (api.Reply, error) {
	err := b.s.App.NewSession(ctx, "")
	if err == nil {
		b.remark(ctx, "New session")
	}
	return api.Reply{}, err
}

func (b builtins) clone(ctx context.Context, _ string) (api.Reply, error) {
	_, err := fork(ctx, b.s, "")
	return noted("This is now a copy of the session", err)
}

func (h *Host) exportTo(s *roster.Session, path string) (string, error) {
	path = config.ResolvePath(cmp.Or(path, export.DefaultName(s.Log())), s.Workspace())
	if err := export.File(s.Log(), path); err != nil || !export.IsJSONL(path) {
		return path, err
	}
	return path, h.unsent.dropComing(s, path)
}

func (b builtins) export(_ context.Context, typed string) (api.Reply, error) {
	path, err := b.h.exportTo(b.s, unquote(typed))
	return api.Reply{Text: "Exported to " + path}, err
}

func (b builtins) importSession(ctx context.Context, typed string) (none api.Reply, _ error) {
	if typed == "" {
		return none, usagef("name the file, as in /import session.jsonl")
	}
	app := b.s.App
	imported, err := app.Saved().Import(config.ResolvePath(unquote(typed), b.s.Workspace()), "")
	if err != nil {
		return none, err
	}
	err = app.Resume(ctx, imported.Path)
	for _, warning := range imported.Warnings {
		app.Session().Warn("%s", warning)
	}
	return noted("Imported "+text.Count(imported.Messages, "message"), err)
}

func openSession(ctx context.Context, s *roster.Session, reference string) error {
	path, _, err := s.App.Saved().Find(reference)
	if err != nil {
		return err
	}
	return s.App.Resume(ctx, path)
}

func (b builtins) resume(ctx context.Context, typed string) (none api.Reply, err error) {
	reference := unquote(typed)
	if reference == "" && !b.h.attended() {
		return none, usagef("/resume needs a session's file here; -c continues the latest session")
	}
	if reference == "" {
		reference, err = b.pickSession(ctx)
	} else if _, _, unknown := b.s.App.Saved().Find(reference); unknown != nil && b.h.attended() {
		reference, err = b.pickFound(ctx, typed, unknown)
	}
	if err != nil {
		return none, err
	}
	return none, openSession(ctx, b.s, reference)
}

// pickFound lists the sessions that hold some words, for the clients that cannot narrow a list themselves.
func (b builtins) pickFound(ctx context.Context, words string, noneFound error) (string, error) {
	query, err := text.ParseQuery(words)
	if err != nil {
		return "", usagef("%v", err)
	}
	p := picker{title: "Sessions with " + words}
	for _, s := range b.s.App.Saved().Search(false, query) {
		p.add(s.Path, api.Row{Lead: text.Clip(cmp.Or(s.Name, s.FirstMessage), 30), Strong: true, Label: s.Excerpt, Note: age(time.Since(s.Modified))})
	}
	if len(p.Rows) == 0 {
		return "", noneFound
	}
	path, _, err := b.pick(ctx, p)
	return path, err
}

// The keys of the list of sessions, by their names in keybindings.json.
const (
	keyOtherFolders = "tui.input.tab"
	keyRename       = "app.session.rename"
	keySort         = "app.session.toggleSort"
	keyNamedOnly    = "app.session.toggleNamedFilter"
	keyPaths        = "app.session.togglePath"
)

func (b builtins) pickSession(ctx context.Context) (string, error) {
	on := map[string]bool{}
	found := b.s.App.Saved().SummariesWithText(false)
	for {
		path, key, err := b.pick(ctx, b.sessionList(found, on))
		if err != nil || key == "" {
			return path, err
		}
		on[key] = !on[key]
		if key == keyRename && path != "" {
			b.warnUnlessDismissed(b.rename(ctx, path))
		}
		if key == keyRename || key == keyOtherFolders {
			found = b.s.App.Saved().SummariesWithText(on[keyOtherFolders])
		}
	}
}

// warnUnlessDismissed reports the failure of something done from a list, which stays open.
func (b builtins) warnUnlessDismissed(err error) {
	if err != nil && !errors.Is(err, errDismissed) && !errors.Is(err, context.Canceled) {
		b.s.Warn("%v", err)
	}
}

func (b builtins) sessionList(found []session.Summary, on map[string]bool) picker {
	p := picker{title: sessionsTitle}
	p.Empty, p.Keys = "No saved sessions", []api.PickerKey{
		{Action: keyOtherFolders, Hint: "other folders"}, {Action: keyRename, Hint: "rename"}, {Action: keySort, Hint: "sort"},
		{Action: keyNamedOnly, Hint: "named only"}, {Action: keyPaths, Hint: "files"},
	}
	if on[keyOtherFolders] {
		p.title = "Sessions in all folders"
	}
	if on[keySort] {
		found = slices.SortedStableFunc(slices.Values(found), func(x, y session.Summary) int { return y.Messages - x.Messages })
	}
	for _, s := range found {
		row := api.Row{Lead: s.Name, Strong: true, Label: strings.TrimPrefix(s.FirstMessage, s.Name)}
		if s.Name+s.FirstMessage == "" {
			row.Label = "(no message)"
		}
		switch {
		case on[keyNamedOnly] && s.Name == "":
			continue
		case on[keyPaths]:
			row = api.Row{Label: text.Tilde(s.Path)}
		case s.Path == b.s.Log().Path():
			row.Note = "open now"
		case on[keyOtherFolders]:
			row.Note = age(time.Since(s.Modified)) + " · " + text.Tilde(s.Cwd)
		default:
			row.Note = text.Count(s.Messages, "message") + " · " + age(time.Since(s.Modified))
		}
		row.Text, row.Names = s.Text, saved.SearchNames(s, on[keyOtherFolders])
		p.add(s.Path, row)
	}
	return p
}

func (b builtins) rename(ctx context.Context, path string) error {
	name, err := b.ask(ctx, api.Question{Kind: api.Line, Title: "Name the session"})
	if err != nil {
		return err
	}
	if name = text.OneLine(name); path == b.s.Log().Path() {
		return b.s.SetName(name)
	}
	log, err := session.Open(path)
	if err != nil {
		return err
	}
	_, err = log.Append(session.Record{Type: session.TypeSessionInfo, Name: name})
	return errors.Join(err, log.Close())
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
