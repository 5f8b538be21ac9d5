package ui

import (
	"context"
	"path/filepath"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
)

// How soon a second press must follow to count as a double one.
const (
	doubleEscape = 500 * time.Millisecond
	doubleClear  = 2 * time.Second
)

// press gives a key to whatever has the keyboard.
func (m *model) press(press tea.KeyPressMsg) {
	question, held := m.questionTakes(press)
	if question == nil && (!held || press.Text != "") && m.holdLetter(press) {
		return
	}
	switch top := m.Top(); {
	case question != nil:
		question.Key(press)
	case held && (press.Text == "" && keys.Name(press) != "backspace"):
		// Enter or Escape now could be meant for the question or for what was there before it.
	case top != nil:
		top.Key(press)
	default:
		m.foreign.offer(keys.Name(press), press.Text, func() { m.act(press) })
	}
}

func (m *model) paste(pasted string) {
	question, _ := m.questionTakes(tea.KeyPressMsg{})
	switch top := m.Top(); {
	case question != nil:
		question.Paste(pasted)
	case top != nil:
		top.Paste(pasted)
	default:
		m.foreign.offer("paste", pasted, func() { m.pasteInEditor(pasted) })
	}
}

// act handles a key when no dialog or extension has taken it.
func (m *model) act(press tea.KeyPressMsg) {
	name, since := keys.Name(press), time.Since(m.lastPress.at)
	if name != m.lastPress.name {
		since = time.Hour
		if m.Toast == m.quitHint() {
			m.Toast = ""
		}
	}
	m.lastPress.name, m.lastPress.at = name, time.Now()
	switch {
	case m.menuKey(press):
	case m.Keys.Is(press, keys.Older):
		m.browse(1)
	case m.Keys.Is(press, keys.Newer):
		m.browse(-1)
	case m.Keys.Match(press, keys.Interrupt, keys.Clear, keys.Exit, keys.Submit) == "" && m.foreign.shortcut(name):
	case m.transcript.Key(m.Screen, press):
	case m.Keys.Is(press, keys.Interrupt):
		if m.interrupt() {
			m.lastPress.name = ""
		} else if since < doubleEscape && m.editor.Empty() && m.early == nil {
			m.runBuiltin(m.status.Display.DoubleEscape)
		}
	case m.Keys.Is(press, keys.Clear):
		m.clear(since < doubleClear)
	case m.Keys.Is(press, keys.Exit) && m.editor.Empty():
		m.quit()
	case m.Keys.Is(press, keys.Background) && m.editor.Empty() && m.work.runsCommand():
		m.request(api.MoveToBackground{}, nil)
	case m.appKey(press):
	case m.editor.Key(m.Keys, press):
	case m.Keys.Is(press, keys.Up):
		m.browse(1)
	case m.Keys.Is(press, keys.Down):
		m.browse(-1)
	}
}

func (m *model) browse(older int) {
	m.history.Browse(&m.editor, older)
	m.dismissMenu() // or the next arrow would move in the menu
}

func (m *model) clear(again bool) {
	if again && m.editor.Empty() {
		m.quit()
		return
	}
	m.editor.SetText("")
	m.Say(m.quitHint())
}

func (m *model) quitHint() string {
	hint := "Press " + m.Keys.Label(keys.Clear) + " again to quit"
	if m.status.Busy && m.opts.Attached {
		hint += ", which leaves the run going"
	} else if m.status.Busy {
		hint += ", which stops the run; /detach leaves it going"
	}
	return hint
}

func (m *model) appKey(press tea.KeyPressMsg) bool {
	command := func(name string) func() { return func() { m.whenStarted(func() { m.runBuiltin(name) }) } }
	later := func(act func()) func() { return func() { m.whenStarted(act) } }
	for _, bound := range []struct {
		action keys.Action
		act    func()
	}{
		{keys.Submit, func() { m.submit(false) }},
		{keys.FollowUp, func() { m.submit(true) }},
		{keys.NewLine, func() { m.editor.Insert("\n") }},
		{keys.Tab, m.completePath},
		{keys.TakeBack, later(m.takeBack)},
		{keys.Suspend, m.suspend},
		{keys.External, later(m.editExternally)},
		{keys.PasteImage, m.pasteClipboard},
		{keys.Copy, later(m.copyReply)},
		{keys.Dashboard, command("dsh")},
		{keys.SelectModel, command("model")},
		{keys.NextModel, later(func() { m.cycleModel(false) })},
		{keys.PreviousModel, later(func() { m.cycleModel(true) })},
		{keys.CycleThinking, later(m.cycleThinking)},
		{keys.NewSession, command("new")},
		{keys.Resume, command("resume")},
		{keys.Tree, command("tree")},
		{keys.Fork, command("fork")},
	} {
		if m.Keys.Is(press, bound.action) {
			bound.act()
			return true
		}
	}
	return false
}

// pasteInEditor attaches an image whose path is pasted, which is how terminals report a dropped file.
func (m *model) pasteInEditor(pasted string) {
	m.editor.Paste(pasted)
	path := droppedImage(pasted)
	if path == "" || m.editor.StartsWith("!") || m.editor.StartsWith("/") && !m.editor.StartsWith(pasted) {
		return
	}
	before := m.editor.BeforeCaret()
	m.Go(func(ctx context.Context) func() {
		loaded, err := m.session.Do(ctx, api.LoadImage{Path: path})
		return func() {
			// Otherwise the path stays as text.
			if err == nil && len(loaded.Draft) > 0 && m.editor.BeforeCaret() == before && len(pasted) <= len(before) {
				m.editor.Complete(len(pasted), "")
				m.editor.Attach(filepath.Base(path), loaded.Draft[0])
			}
		}
	})
}
