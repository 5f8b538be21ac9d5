package roster

import (
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/outputschema"
)

// Mode is the kind of front end, by Pi's names.
type Mode string

// The modes.
const (
	ModeTUI   Mode = "tui"
	ModePrint Mode = "print"
	ModeJSON  Mode = "json"
	ModeRPC   Mode = "rpc" // a client that can show dialogs, such as an editor
)

// Options are the command line, or what another front end has in its place.
type Options struct {
	Mode Mode
	// Workspace is absolute. A resumed session works in its own folder instead.
	Workspace string
	// AgentDir is empty for the usual one.
	AgentDir string
	Version  string

	Session SessionOptions
	// Model holds the model flags; its Session fields are filled in here.
	Model   config.Selection
	Tools   ToolOptions
	Context ContextOptions

	// Trust overrides what is saved about the project. While it is undecided,
	// AskTrust, if set, is asked before anything of the project's is loaded.
	Trust    config.Trust
	AskTrust agent.Asker

	Goal, Check string
	// Attempts is how many isolated children try the goal at once, and Runner where.
	Attempts int
	Runner   string
	// Worktree has the whole session work in a copy of the project.
	Worktree bool
	// Receipt is a file that gets a copy of the goal's receipt.
	Receipt      string
	BudgetUSD    float64
	BudgetTokens int
	Sandbox      string
	// Ask asks before every change. AddDirs are more folders to work in, by absolute paths.
	Ask     bool
	AddDirs []string
	// OutputSchema, if set, is what the final answer must fit.
	OutputSchema *outputschema.Schema
	Preset       string
	Offline      bool
	NoMCP        bool
	// MCPServers join those of mcp.json, and replace any of the same name.
	MCPServers []api.MCPServer
	// WithoutPacks are left out of the roster, as if the user had disabled them.
	WithoutPacks []string

	Extensions   []string
	NoExtensions bool
	// ExtensionFlags are the long flags that pi-dsh does not know, without their dashes. A bare one is nil.
	ExtensionFlags map[string]*string

	// Waiting, if set, is told why Open waits, when there is no AskTrust to show it.
	Waiting func(why string)
	// grants bound a run by the reminder host.
	grants []grant
}

// SessionOptions choose the first session. The zero value starts a new one.
type SessionOptions struct {
	Continue bool
	Open     string // a path, or all or part of an id
	ID       string // opened if it exists, else created
	Fork     string // a path, or all or part of an id
	InMemory bool
	Dir      string
	Name     string
	// Log, if set, is the session, already open. The app closes it, even if it cannot start.
	Log *session.Log
}

// ToolOptions are Pi's flags for choosing tools.
type ToolOptions struct {
	Only      []string `json:"only,omitempty"`
	Exclude   []string `json:"exclude,omitempty"`
	None      bool     `json:"none,omitempty"`
	NoBuiltin bool     `json:"noBuiltin,omitempty"`
}

// ContextOptions are Pi's flags for the system prompt, skills and templates.
type ContextOptions = resources.Flags
