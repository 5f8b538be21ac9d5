package extension

import (
	"encoding/json"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// registry is what the extensions have registered; host/registry.ts describes it. It is never changed.
type registry struct {
	// Events names, for each event, the extensions that handle it.
	Events map[string][]string
	// Gates are the paths of the extensions that handle tool_call.
	Gates    []string
	Tools    []toolInfo
	Commands []commandInfo
	Flags    []Flag
	// Draws has "kind:name" for each renderer, where the name may be "*".
	Draws []string
}

type toolInfo struct {
	Extension, Name, Description string
	Parameters                   json.RawMessage
	PromptSnippet                string
	PromptGuidelines             []string
	Exposure                     string
	// Inactive tools wait to be switched on.
	Inactive, ReadOnly, Sequential bool
	Prepares, ShapesLoadout        bool
}

type commandInfo struct {
	Extension, Name, Description string
	Completes                    bool
	Origin                       *api.Origin
}

// Flag is a command-line flag that an extension has registered.
type Flag struct {
	Extension, Name, Description string
	Type                         string // "boolean" or "string"
}

func (r *registry) handles(event string) bool { return len(r.Events[event]) > 0 }

func (r *registry) tool(name string) *toolInfo {
	if i := slices.IndexFunc(r.Tools, func(t toolInfo) bool { return t.Name == name }); i >= 0 {
		return &r.Tools[i]
	}
	return nil
}
