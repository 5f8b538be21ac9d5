package ui

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/ui/internal/dashboard"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// status is what the screen shows of a session, read off the loop whenever it may have changed.
type status struct {
	widgets              []agent.Widget
	showWidgets          bool
	hideThinking         bool
	queue                []*agent.Input
	busy                 bool
	model                *config.Model
	thinking             config.ThinkingLevel
	folder, branch, name string
	resources            *resources.Set
}

func readStatus(s *roster.Session) status {
	return status{
		widgets: s.Widgets(), showWidgets: s.Config().UIWidgets, queue: s.Queued(), busy: s.Busy(), model: s.Model(), thinking: s.Thinking(),
		folder: text.Tilde(s.Workspace()), branch: gitBranch(s.Workspace()), name: s.Log().Name(), resources: s.Project().Resources(),
		hideThinking: s.Project().Settings.HideThinkingBlock,
	}
}

func (m *model) setStatus(now status) {
	if now.resources != m.status.resources {
		m.transcript.RedrawGreeting()
	}
	m.status = now
	if board, open := m.Page().(*dashboard.Dashboard); open {
		board.Show(now.widgets)
	}
}

// gitBranch reads HEAD itself, since it is asked too often to start git.
func gitBranch(workspace string) string {
	for _, dir := range config.Ancestors(workspace) {
		git := filepath.Join(dir, ".git")
		if link, isWorktree := strings.CutPrefix(readSmall(git), "gitdir: "); isWorktree {
			git = config.ResolvePath(link, dir)
		}
		if head := readSmall(filepath.Join(git, "HEAD")); head != "" {
			if branch, named := strings.CutPrefix(head, "ref: refs/heads/"); named {
				return strings.TrimPrefix(branch, ".invalid") // which is all that a reftable's HEAD says
			}
			return head[:min(len(head), 7)]
		}
	}
	return ""
}

func readSmall(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 4096 {
		return ""
	}
	data, _ := os.ReadFile(path) // without it there is no branch to show
	return strings.TrimSpace(string(data))
}

// footer takes one line if that holds everything, and more if not.
func (m *model) footer(width int) []string {
	t, s := m.Theme, m.status
	if m.session == nil {
		return []string{""}
	}
	dot := t.Border.On(" · ")
	where := paint.Label(s.folder)
	if limit := max(width/3, 12); paint.Width(where) > limit {
		where = paint.Fit("…/"+paint.Label(filepath.Base(s.folder)), limit)
	}
	place := paint.Join(" ", t.Muted.On(where), t.Good.On(paint.Fit(paint.Label(s.branch), 24)))
	// The session's name gets the room that is left over, so that it never moves the rest.
	line := func(right string) string {
		if room := width - paint.Width(place+dot+right) - 2; room >= 12 {
			return paint.Spread(paint.Join(dot, place, t.Muted.On(paint.Fit(paint.Label(s.name), room))), right, width)
		}
		return paint.Spread(place, right, width)
	}
	brain := t.Warn.On("no model: /login")
	if s.model != nil {
		if brain = paint.Label(s.model.ID); s.model.Reasoning {
			brain += dot + t.Keyword.On("thinking "+paint.Label(string(s.thinking)))
		}
	}
	var segments []string
	for _, w := range s.widgets {
		segments = append(segments, t.Muted.On(paint.Label(w.Footer)))
	}
	if all := paint.Join(dot, append([]string{brain}, segments...)...); paint.Width(place)+paint.Width(all)+2 <= width {
		return []string{line(all)}
	}
	return append([]string{line(brain)}, flow(segments, dot, width, 2)...)
}

// flow joins segments into lines, and breaks only between them. The last line takes what is left.
func flow(segments []string, separator string, width, maxLines int) []string {
	lines := []string{""}
	for _, segment := range segments {
		last := &lines[len(lines)-1]
		if longer := paint.Join(separator, *last, segment); paint.Width(longer) <= width || *last == "" || segment == "" || len(lines) >= maxLines {
			*last = longer
		} else {
			lines = append(lines, segment)
		}
	}
	return lines
}

func (m *model) title() string {
	return paint.Label(cmp.Or(m.foreign.title, paint.Join(" · ", "pi-dsh", cmp.Or(m.status.name, filepath.Base(m.status.folder)))))
}

func (m *model) greeting(l transcript.Look) []string {
	if header := m.foreign.pane(agent.PlaceHeader); header.Lines != nil {
		return header.Lines
	}
	t := l.Theme
	lines := []string{
		t.Accent.With(paint.Bold).On("pi-dsh") + " " + t.Muted.On(paint.Label(m.opts.App.Version)),
		t.Hints(l.Width-2, "/", "commands", "@", "files", "!", "shell", m.Keys.Label(keys.Dashboard), "dashboard", "/help", "keys and more"),
	}
	if loaded := describeResources(m.status.resources, m.status.folder); loaded != "" {
		lines = append(lines, paint.Wrap(t.Muted.On("Loaded "+paint.Label(loaded)), l.Width-2)...)
	}
	return paint.Indent(lines, "  ", "  ")
}

func describeResources(found *resources.Set, folder string) string {
	if found == nil {
		return ""
	}
	var parts []string
	for _, file := range found.ContextFiles {
		parts = append(parts, strings.TrimPrefix(text.Tilde(file.Path), folder+"/"))
	}
	if n := len(found.Skills); n > 0 {
		parts = append(parts, text.Count(n, "skill"))
	}
	if n := len(found.Templates); n > 0 {
		parts = append(parts, text.Count(n, "template"))
	}
	return strings.Join(parts, ", ")
}
