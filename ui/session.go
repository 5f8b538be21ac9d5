package ui

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/transcript"
)

// maxUndelivered is how many events may wait for the loop, which stands still while another
// program has the terminal. Beyond that they wait in the host, which bounds them.
const maxUndelivered = 1000

// listener takes the session's events off the loop. It reads what an event calls
// for before it posts the event, so the loop never waits for the host or the disk.
type listener struct {
	m *model
	// opened is called once there is a session to show.
	opened      func()
	agentDir    string
	undelivered chan struct{}
}

// connect follows the session and starts it.
func (m *model) connect(opened func()) error {
	l := &listener{m: m, opened: opened, undelivered: make(chan struct{}, maxUndelivered)}
	var err error
	if m.events, err = api.Follow(m.Life(), m.session, api.Watch{State: true, Messages: true}, l.hear); err != nil {
		return err
	}
	m.Go(func(ctx context.Context) func() {
		if err := m.events.Wait(); ctx.Err() == nil {
			m.end(cmp.Or(err, errEndedElsewhere))
		}
		return nil
	})
	m.Go(func(ctx context.Context) func() {
		defer opened()
		started, err := m.do(ctx, api.Start{})
		if err != nil {
			m.end(err)
			return nil
		}
		return func() { m.begin(started.Goal) }
	})
	return nil
}

// do makes a request off the loop. What the caller posts afterwards comes after the events that it caused.
func (m *model) do(ctx context.Context, request api.Request) (api.Reply, error) {
	reply, err := m.session.Do(ctx, request)
	_ = m.events.CatchUp(m.Life()) // it fails only when the interface is ending
	return reply, err
}

// request makes a request from the loop, and reports its failure or passes its reply to then, if that is set.
func (m *model) request(request api.Request, then func(api.Reply)) {
	m.Go(func(ctx context.Context) func() { return m.afterwards(then)(m.do(ctx, request)) })
}

func (m *model) afterwards(then func(api.Reply)) func(api.Reply, error) func() {
	return func(reply api.Reply, err error) func() {
		return func() {
			if m.report(err); err == nil && then != nil {
				then(reply)
			}
		}
	}
}

func (l *listener) hear(e api.Event) {
	m, ctx := l.m, l.m.Life()
	defer m.Guard()
	switch {
	case e.Type == api.SessionChanged && e.Snapshot.Header.ID != "":
		l.open(ctx, *e.Snapshot)
		return
	case e.Type == api.SessionChanged:
		m.Post(func() { m.resetQuestions(e.Snapshot.Questions) })
	case e.Type == api.Rewound:
		var leaf string
		if e.Entry != nil {
			leaf = e.Entry.ID
		}
		view := l.read(ctx, leaf)
		m.Post(func() { m.show(view) })
	case e.Type == api.Reloaded:
		l.loadKeys()
		m.Post(func() { m.transcript.Redraw() })
		if now, err := m.session.Do(ctx, api.GetState{}); err == nil {
			m.Post(func() { m.themeReloaded(now.State) })
		}
	}
	select {
	case l.undelivered <- struct{}{}:
		m.Post(func() { <-l.undelivered; m.observe(e) })
	case <-ctx.Done():
	}
}

func (l *listener) read(ctx context.Context, leaf string) *transcript.View {
	return transcript.Open(ctx, l.m.Screen, transcript.Source{Session: l.m.session}, leaf, l.m.greeting)
}

// open shows another session, or the same one afresh after falling behind.
func (l *listener) open(ctx context.Context, now api.Snapshot) {
	m := l.m
	if now.State == nil {
		reply, err := m.session.Do(ctx, api.GetState{})
		if now.State = reply.State; err != nil {
			m.end(err)
			return
		}
	}
	view := l.read(ctx, now.Leaf)
	m.Post(func() {
		if now.Header.ID != m.status.ID {
			m.CloseAll()
		}
		m.show(view)
		m.work.run = run{}
		m.setStatus(now.State)
		for _, e := range now.InProgress {
			m.observe(e)
		}
		m.resetQuestions(now.Questions)
	})
	if l.agentDir == "" {
		l.agentDir = now.State.AgentDir
		l.loadKeys()
		l.opened()
		prompts, err := editor.ReadPrompts(historyPath(l.agentDir))
		m.Post(func() { m.history.Load(prompts); m.report(err) })
	}
}

func (l *listener) loadKeys() {
	m := l.m
	path := filepath.Join(l.agentDir, "keybindings.json")
	bound, err := keys.Load(path)
	unused := config.NotYetSaid(l.agentDir, keys.Unused(path))
	m.Post(func() {
		for _, note := range unused {
			m.transcript.Note(api.Attention, note)
		}
		if m.Keys = bound; err != nil {
			m.transcript.Note(api.Attention, err.Error())
		}
	})
}

func historyPath(agentDir string) string {
	return filepath.Join(config.StateDir(agentDir), "history.jsonl")
}

func (m *model) show(view *transcript.View) {
	view.SetLook(m.transcript.Look())
	view.Foreign, m.transcript = &m.foreign, view
}

// saved reports whether there is a file to continue the session from.
func (m *model) saved() bool {
	_, err := os.Stat(m.status.File)
	return err == nil
}
