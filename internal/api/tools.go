package api

import "encoding/json"

// Requests for a client that is itself an agent.
type (
	// ListTools gives those that a model would be told of. Reply: Tools.
	ListTools struct{ request }
	// CallTool calls one as a model would, in a session that was made to serve tools.
	// Reply: Result, and the Notices that have come since the last.
	CallTool struct {
		request
		Name string
		Args json.RawMessage `json:",omitzero"`
	}
)

// WaitTool names the tool with which such a client waits for notices.
const WaitTool = "wait_for_notices"

// Tool describes a tool as a model sees it.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// MCPServer is a server that a front end's client supplies: a Command, or else
// a URL. Its values are literal, and its tools are declared to the model.
type MCPServer struct {
	Name    string
	Command string
	Args    []string
	Env     map[string]string
	URL     string
	Headers map[string]string
}
