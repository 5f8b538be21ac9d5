package main

import (
	"cmp"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/acp"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session/claudelog"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
)

// editorSessions gives an editor its sessions, each under the flags that all share.
type editorSessions struct{ flags roster.Options }

func (e editorSessions) savedIn(workspace string) saved.Store {
	return saved.Store{AgentDir: e.flags.AgentDir, Workspace: workspace, Override: e.flags.Session.Dir, Trust: e.flags.Trust}
}

func (e editorSessions) Open(o acp.Opening) api.Session {
	opts := e.flags
	opts.Mode, opts.Waiting, opts.Workspace, opts.MCPServers = roster.ModeRPC, nil, o.Workspace, o.MCPServers
	opts.Preset, opts.Sandbox, opts.Session.Open = cmp.Or(o.Preset, opts.Preset), cmp.Or(o.Sandbox, opts.Sandbox), o.File
	if o.File == "" {
		opts.Session.Log = e.savedIn(o.Workspace).NewLog(o.ID, opts.Session.InMemory)
	}
	return host.New(opts)
}

// Find imports a session of Claude Code's when it is first asked for, and leaves the record as it is.
func (e editorSessions) Find(id, workspace string) (acp.Saved, error) {
	store := e.savedIn(workspace)
	if file, found := store.Exact(id); found {
		header, err := file.Header()
		return acp.Saved{ID: id, File: file.Path, Workspace: header.Cwd}, err
	}
	record := claudelog.Find(id)
	if record == "" {
		return acp.Saved{}, nil
	}
	imported, err := store.Import(record, id)
	return acp.Saved{ID: id, File: imported.Path, Workspace: workspace}, err
}

func (e editorSessions) List(workspace string, start, size int) (page []acp.Saved, more bool) {
	summaries, more := e.savedIn(cmp.Or(workspace, e.flags.Workspace)).Page(workspace == "", start, size)
	for _, s := range summaries {
		page = append(page, acp.Saved{ID: s.ID, File: s.Path, Workspace: s.Cwd, Title: cmp.Or(s.Name, s.FirstMessage), Modified: s.Modified})
	}
	return page, more
}
