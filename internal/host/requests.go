package host

import (
	"context"
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// Do implements [api.Session].
func (h *Host) Do(ctx context.Context, request api.Request) (api.Reply, error) {
	ctx, leave, err := h.enter(ctx)
	if err != nil {
		return api.Reply{}, err
	}
	defer leave()
	var reply api.Reply
	// A fault in one client's request must not end a run that has gone on for hours.
	err = debuglog.Guard(func() (err error) {
		reply, err = h.do(ctx, request)
		return err
	})
	return reply, failure(err).Err()
}

func (h *Host) do(ctx context.Context, request api.Request) (api.Reply, error) {
	switch r := request.(type) {
	case api.Start:
		return h.start(ctx)
	case api.Respond:
		return h.respond(r)
	case api.Mark:
		return api.Reply{Seq: h.tell(api.Event{Type: api.Marked})}, nil
	case api.LoadImage:
		return loadImage(h.workspace(), r)
	}
	if h.App() == nil {
		return api.Reply{}, errNotStarted
	}
	return h.doInSession(ctx, h.session(), request)
}

func (h *Host) doInSession(ctx context.Context, s *roster.Session, request api.Request) (none api.Reply, _ error) {
	switch r := request.(type) {
	case api.Prompt:
		return h.prompt(ctx, s, r)
	case api.SetUnsent:
		return none, h.unsent.set(s, r)
	case api.Continue:
		return h.proceed(s)
	case api.Wait:
		return h.wait(ctx, s, r)
	case api.Abort:
		return abort(ctx, s, r)
	case api.TakeBack:
		return h.takeBack(s, r)
	case api.RunShell:
		return h.runShell(ctx, s, r)

	case api.GetState:
		return api.Reply{State: h.state(s)}, nil
	case api.GetStats:
		return api.Reply{Stats: stats(s)}, nil
	case api.GetWork:
		return api.Reply{Work: workOf(s.Work())}, nil
	case api.GetVerdict:
		defer s.ExpectVerdict()()
		return h.verdictSoFar(s, r.WithoutLastRun), nil
	case api.GetContext:
		return api.Reply{Messages: contextOf(s.Log())}, nil
	case api.GetLog:
		return linesOf(s.Log(), r.Since)
	case api.GetLastReply:
		return api.Reply{Message: lastReply(s.Log())}, nil
	case api.Complete:
		return api.Reply{Completions: h.complete(s, r)}, nil

	case api.ListModels:
		return api.Reply{Models: s.App.Catalog.Available()}, nil
	case api.SetModel:
		return h.stateAfter(s, true, setModel(s, r.Provider, r.Model))
	case api.CycleModel:
		changed, err := cycleModel(s, r.Backwards)
		reply, err := h.stateAfter(s, changed, err)
		reply.Scoped = len(s.App.ScopedModels()) > 0
		return reply, err
	case api.SetThinking:
		return h.stateAfter(s, true, setThinking(s, string(r.Level)))
	case api.CycleThinking:
		changed, err := cycleThinking(s)
		return h.stateAfter(s, changed, err)
	case api.ListChoices:
		return listChoices(), nil
	case api.SetSwitch:
		return none, s.SetSwitch(r.Switch, r.On)
	case api.SetSandbox:
		return none, setSandbox(ctx, s, r.Mode)

	case api.NewSession:
		return none, s.App.NewSession(ctx, r.Parent)
	case api.OpenSession:
		return none, openSession(ctx, s, r.Reference)
	case api.Fork:
		return fork(ctx, s, r.Entry)
	case api.Compact:
		compaction, err := s.Compact(ctx, r.Instructions)
		return api.Reply{Compaction: compactionOf(compaction)}, err
	case api.SetName:
		return none, s.SetName(text.OneLine(r.Name))
	case api.Export:
		path, err := h.exportTo(s, r.Path)
		return api.Reply{Text: path}, err
	case api.Save:
		return none, s.Log().Persist()
	case api.Sync:
		return none, s.Log().Sync()
	case api.RecordKey:
		return none, promptKeys.Append(s.Log(), promptKey{Key: r.Key, MessageID: r.Entry})
	case api.FindKey:
		return findKey(s.Log(), r.Key), nil

	case api.ListTools:
		return listTools(s), nil
	case api.CallTool:
		return h.callTool(ctx, s, r)

	case api.MoveToBackground:
		if s.Jobs == nil || s.Jobs.MoveToBackground() == 0 {
			return none, usagef("no command is running that can go to the background")
		}
		return none, nil
	case api.GetDetail:
		return detail(s, r.Item)
	case api.Act:
		return act(ctx, s, r)
	case api.TypeInConsole:
		return none, h.views.typeIn(r)
	case api.ResizeConsole:
		return none, h.views.resize(r)
	}
	return none, fmt.Errorf("there is no request %T", request)
}

func (h *Host) stateAfter(s *roster.Session, changed bool, err error) (api.Reply, error) {
	if !changed || err != nil {
		return api.Reply{}, err
	}
	return api.Reply{State: h.state(s)}, nil
}

func usagef(format string, args ...any) error {
	return api.UsageError{Err: fmt.Errorf(format, args...)}
}
