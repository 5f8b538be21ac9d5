package acp

import (
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// Store is where an editor's sessions come from.
type Store interface {
	// Open makes a session that does nothing until it gets [api.Start].
	Open(Opening) api.Session
	// Find looks for the session with just this id. The result has no File if there is none.
	Find(id, workspace string) (Saved, error)
	// List gives a page of a folder's sessions or, without one, of every folder's, newest first.
	List(workspace string, start, size int) (page []Saved, more bool)
}

// Opening says which session a client wants.
type Opening struct {
	ID, Workspace string
	// Saved asks for one that exists, which is in File once it has been found.
	Saved      bool
	File       string
	MCPServers []api.MCPServer
	// Preset and Sandbox, if set, replace those of the command line.
	Preset, Sandbox string
}

// Saved describes a session on disk.
type Saved struct {
	ID, File, Workspace, Title string
	Modified                   time.Time
}
