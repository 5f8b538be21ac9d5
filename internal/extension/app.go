package extension

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// App is what extensions reach beyond the agent.
type App interface {
	Catalog() *config.Catalog
	Settings() *config.Settings
	Trusted() bool
	// StartingSandbox confines what extensions run while there is no session.
	StartingSandbox() *sandbox.Sandbox
	ScopedModels() []config.Choice
	// Warn and Asker serve while there is no session. Asker and Surface may be nil.
	Warn(string)
	Asker() agent.Asker
	Surface() api.Surface
	// RelaysUI reports whether the calls of ctx.ui that want no answer go to clients as they are.
	RelaysUI() bool
	Quit()
	// Unattended reports whether the program exits when the work is done.
	Unattended() bool
	// Lose fails the verdict on the work in hand.
	Lose(error)

	PromptParts() PromptParts
	// BuildPrompt gives the whole system prompt as it would be with other parts.
	BuildPrompt(PromptParts) string
	// Templates lists the prompt templates and skills that can be typed as commands.
	Templates() []Template
	// ThemeFiles lists the custom themes, or none while there is no session.
	ThemeFiles() []string
	AddResources(skills, templates, themes []string)

	// These give [ErrCancelled] if an extension objects.
	NewSession(ctx context.Context, parent string) error
	Fork(ctx context.Context, entry *session.Entry, at bool) error
	Resume(ctx context.Context, path string) error
	Navigate(context.Context, *Navigation) error
	Compact(ctx context.Context, instructions string) error
	Reload(context.Context) error
}

// ErrCancelled means that an extension stopped a change of session or branch.
var ErrCancelled = errors.New("an extension cancelled it")

// PromptParts are the user's contributions to the system prompt, in the shape of Pi's options.
type PromptParts struct {
	CustomPrompt string        `json:"customPrompt,omitempty"`
	Appended     string        `json:"appendSystemPrompt"`
	ContextFiles []ContextFile `json:"contextFiles,omitempty"`
	Skills       []Skill       `json:"skills,omitempty"`
}

// ContextFile is an AGENTS.md or the like.
type ContextFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// Skill is one SKILL.md.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	FilePath    string `json:"filePath"`
	BaseDir     string `json:"baseDir"`
	UserOnly    bool   `json:"disableModelInvocation"`
}

// Template is a command that expands to a prompt.
type Template struct {
	Name, Description, Path string
	Skill                   bool
}

// Navigation is a move in the session's tree.
type Navigation struct {
	Target              *session.Entry
	Summarise           bool
	Instructions, Label string

	From    *session.Entry
	Left    []*session.Entry
	Summary string
	Details json.RawMessage
}
