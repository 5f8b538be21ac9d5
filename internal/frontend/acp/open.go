package acp

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session/claudelog"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
)

// opening is a request for a session, new or saved.
type opening struct {
	id     string
	opts   roster.Options
	saved  bool
	replay bool
}

func (srv *server) readOpening(req *jsonrpc.Request) (opening, error) {
	var params openParams
	err := req.Bind(&params)
	if err != nil {
		return opening{}, err
	}
	o := opening{id: params.SessionID, opts: srv.opts, replay: req.Method == "session/load"}
	if from := params.ReplayFrom; from != nil && srv.client.v2 && req.Method == "session/resume" {
		if o.replay = from.Type == "start"; !o.replay {
			return o, invalid(`replayFrom can only be {"type":"start"}`)
		}
	}
	if params.SystemPrompt != nil {
		return o, invalid("a session takes no systemPrompt; start pi-dsh acp with --append-system-prompt instead")
	}
	if o.opts.Workspace, err = folder(params.Cwd); err != nil {
		return o, err
	}
	o.opts.MCPServers, err = readServers(params.MCPServers)
	return o, err
}

func (srv *server) newSession(ctx context.Context, req *jsonrpc.Request) (any, error) {
	o, err := srv.readOpening(req)
	if err != nil {
		return nil, err
	}
	o.id = uuid.Must(uuid.NewV7()).String()
	result, err := srv.open(ctx, req, o)
	result.SessionID = o.id
	return result, err
}

func (srv *server) resume(ctx context.Context, req *jsonrpc.Request) (any, error) {
	o, err := srv.readOpening(req)
	if err != nil {
		return nil, err
	}
	o.saved = true
	return srv.open(ctx, req, o)
}

// open joins a session that is open already, with its run, and otherwise starts it.
func (srv *server) open(ctx context.Context, req *jsonrpc.Request, o opening) (openResult, error) {
	srv.mu.Lock()
	s, live := srv.sessions[o.id]
	if !live {
		s = newHosted(srv, o.id)
		srv.sessions[o.id] = s
	}
	srv.mu.Unlock()
	place, err := s.enter()
	if err != nil {
		// It is closing, and can be opened afresh once that is done.
		req.Release()
		_ = s.close() // whoever closes it reports a failure
		return srv.open(ctx, req, o)
	}
	defer place.leave()
	req.Release()

	if live {
		if err = place.wait(ctx); err == nil && realPath(s.session().Workspace()) != o.opts.Workspace {
			err = otherFolder(o.id, s.session().Workspace())
		}
		if err != nil {
			return openResult{}, err
		}
	} else if err := srv.start(ctx, s, o); err != nil {
		return openResult{}, s.abandon(err)
	}
	// ctx ends once the answer is written, and only then does the client know the session.
	defer context.AfterFunc(ctx, s.publish)
	result := openResult{ConfigOptions: s.configOptions(s.session())}
	if s.v2 {
		result.AvailableCommands = s.commands(s.session())
	}
	if o.saved {
		s.feed.resume(o.replay)
	}
	return result, nil
}

func (srv *server) start(ctx context.Context, s *hosted, o opening) (err error) {
	shelf := srv.shelf(o.opts.Workspace)
	if o.saved {
		o.opts.Session.Open, err = findSaved(shelf, o.id)
	} else {
		o.opts.Session.Log = shelf.NewLog(o.id, o.opts.Session.InMemory)
	}
	if err != nil {
		return err
	}
	return s.start(ctx, o.opts)
}

// findSaved imports a session of Claude Code's when it is first asked for, and leaves the record as it is.
func findSaved(shelf saved.Store, id string) (string, error) {
	if file, found := shelf.Exact(id); found {
		header, err := file.Header()
		if err == nil && header.Cwd != "" && realPath(header.Cwd) != shelf.Workspace {
			err = otherFolder(id, header.Cwd)
		}
		return file.Path, err
	}
	record := claudelog.Find(id)
	if record == "" {
		return "", withData(jsonrpc.Errorf(codeNotFound, "no saved session has the id %q; session/list shows them", id), sessionParams{id})
	}
	imported, err := shelf.Import(record, id)
	return imported.Path, err
}

func otherFolder(id, cwd string) error {
	return invalid("session %s works in %s; give that as cwd", id, cwd)
}

// start builds the session's app. Its listener stays held until [hosted.publish].
func (s *hosted) start(ctx context.Context, opts roster.Options) error {
	opened, err := roster.Open(ctx, opts)
	if err != nil {
		return err
	}
	s.app.Store(opened)
	// The client cannot answer about a session that it is still waiting for.
	s.starting.Store(true)
	defer s.starting.Store(false)
	first := opened.Session().ID() // under --no-session, that of a copy
	return opened.Start(ctx, roster.FrontEnd{Asker: s, Adopt: func(next *roster.Session) { s.adopt(next, first) }})
}

func (s *hosted) adopt(next *roster.Session, first string) {
	if next.ID() != first {
		next.Warn("an extension moved on to session %s; resume that one to come back here", next.ID())
	}
	next.Install(&agent.Pack{Name: "editor", Commands: []agent.Command{{
		Name: "reload", Description: "Read instructions, skills, models, extensions and MCP servers again",
		Run: func(ctx context.Context, _ string) (string, error) { return "Reloaded.", next.App.Reload(ctx) },
	}}})
	s.feed.follow(next)
	s.heard.Store(next.Attend(func(e agent.Event) {
		<-s.published
		s.feed.hear(e)
	}))
}

// publish lets live updates flow, starting with how things stand.
func (s *hosted) publish() {
	s.feed.announce()
	s.letHear()
}

// abandon gives up a session that could not be started. It is called from a place in its line.
func (s *hosted) abandon(cause error) error {
	s.refuseMore()
	s.feed.mute()
	s.letHear()
	if opened := s.app.Load(); opened != nil {
		if err := opened.Close(); err != nil {
			cause = errors.Join(cause, fmt.Errorf("closing it failed too: %w", err))
		}
	}
	s.server.forget(s)
	return cause
}
