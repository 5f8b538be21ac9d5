package lsp

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// client talks to one running server. Apart from serve, its methods are for whoever has the slot's turn.
type client struct {
	server  Server
	root    string
	process *proc.Process
	untie   func()
	conn    *jsonrpc.Conn
	stderr  lastOutput

	documents map[string]*document
	// onDisk is nil until the workspace has been scanned once.
	onDisk map[string]stamp
	// clock numbers the versions and the uses of documents.
	clock int

	// pulls is set if the server gives diagnostics on request. Otherwise it sends them when it likes.
	pulls atomic.Bool
	// news gets a value when pulls or reports changes.
	news    chan struct{}
	mu      sync.Mutex
	reports map[string]report
}

const capabilities = `{
	"workspace": {"configuration": true, "workspaceFolders": true, "didChangeWatchedFiles": {"dynamicRegistration": true}},
	"textDocument": {
		"publishDiagnostics": {"versionSupport": true},
		"diagnostic": {"dynamicRegistration": true},
		"documentSymbol": {"hierarchicalDocumentSymbolSupport": true}
	}
}`

type folder struct {
	URI  string `json:"uri"`
	Name string `json:"name"`
}

func (c *client) folders() []folder { return []folder{{uriOf(c.root), filepath.Base(c.root)}} }

func (c *client) initialize(ctx context.Context) error {
	params := struct {
		// ProcessID stays null: a server would exit on not finding this process, which the sandbox hides.
		ProcessID    *int            `json:"processId"`
		RootURI      string          `json:"rootUri"`
		Folders      []folder        `json:"workspaceFolders"`
		Capabilities json.RawMessage `json:"capabilities"`
		Options      json.RawMessage `json:"initializationOptions,omitempty"`
	}{nil, uriOf(c.root), c.folders(), json.RawMessage(capabilities), c.server.options}
	var answer struct {
		Capabilities struct {
			DiagnosticProvider *struct{} `json:"diagnosticProvider"`
		} `json:"capabilities"`
	}
	if err := c.conn.Call(ctx, "initialize", params, &answer); err != nil {
		return err
	}
	c.pulls.Store(answer.Capabilities.DiagnosticProvider != nil)
	return c.conn.Notify(ctx, "initialized", struct{}{})
}

// serve answers the server. It refuses workspace/applyEdit, so that files change only through tool calls.
func (c *client) serve(_ context.Context, req *jsonrpc.Request) (any, error) {
	switch req.Method {
	case "textDocument/publishDiagnostics":
		var r report
		if err := req.Bind(&r); err != nil {
			return nil, err
		}
		c.record(r)
	case "client/registerCapability":
		var params struct{ Registrations []struct{ Method string } }
		if err := req.Bind(&params); err != nil {
			return nil, err
		}
		for _, registration := range params.Registrations {
			if registration.Method == "textDocument/diagnostic" {
				c.pulls.Store(true)
				c.announce()
			}
		}
	case "workspace/configuration":
		var params struct{ Items []struct{ Section string } }
		err := req.Bind(&params)
		settings := make([]any, len(params.Items))
		for i, item := range params.Items {
			settings[i] = c.settings(item.Section)
		}
		return settings, err
	case "workspace/workspaceFolders":
		return c.folders(), nil
	case "client/unregisterCapability", "window/workDoneProgress/create", "window/showMessageRequest", "workspace/diagnostic/refresh":
	default:
		return nil, req.NotFound()
	}
	return json.RawMessage("null"), nil
}

// settings points a Python server at the project's environment, without which every import of a dependency is an error.
func (c *client) settings(section string) any {
	if section != "python" {
		return nil
	}
	for _, environment := range []string{".venv", "venv"} {
		python := filepath.Join(c.root, environment, "bin", "python")
		if _, err := os.Stat(python); err == nil {
			return map[string]string{"pythonPath": python}
		}
	}
	return nil
}

func (c *client) record(r report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reports[pathOf(r.URI)] = r
	c.announce()
}

func (c *client) announce() {
	select {
	case c.news <- struct{}{}:
	default:
	}
}
