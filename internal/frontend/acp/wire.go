package acp

import (
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

// The types here serve both versions. A field that only one has says which.

const (
	capabilitiesV1 = `{"auth":{"logout":{}},"loadSession":true,"promptCapabilities":{"image":true,"embeddedContext":true},"mcpCapabilities":{"http":true},"sessionCapabilities":{"list":{},"resume":{},"close":{}}}`
	capabilitiesV2 = `{"session":{"prompt":{"image":{},"embeddedContext":{}},"mcp":{"stdio":{},"http":{}}}}`
)

type empty struct{}

type initializeParams struct {
	ProtocolVersion    *int               `json:"protocolVersion"`
	ClientCapabilities clientCapabilities `json:"clientCapabilities"` // 1
	Capabilities       clientCapabilities `json:"capabilities"`       // 2
}

type clientCapabilities struct {
	Auth    authCapabilities `json:"auth"`
	Session struct {
		Notices *empty `json:"notices"`
	} `json:"session"`
	Elicitation struct {
		Form *empty `json:"form"`
	} `json:"elicitation"`
}

type implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

type initializeResult struct {
	AuthMethods       []authMethod    `json:"authMethods"`
	ProtocolVersion   int             `json:"protocolVersion"`
	AgentInfo         implementation  `json:"agentInfo,omitzero"`          // 1
	AgentCapabilities json.RawMessage `json:"agentCapabilities,omitempty"` // 1
	Info              implementation  `json:"info,omitzero"`               // 2
	Capabilities      json.RawMessage `json:"capabilities,omitempty"`      // 2
}

type versionErrorData struct {
	Requested int   `json:"requested"`
	Supported []int `json:"supported"`
}

type sessionParams struct {
	SessionID string `json:"sessionId"`
}

type openParams struct {
	SessionID  string      `json:"sessionId"`
	Cwd        string      `json:"cwd"`
	MCPServers []mcpServer `json:"mcpServers"`
	ReplayFrom *struct {
		Type string `json:"type"`
	} `json:"replayFrom"` // 2
	SystemPrompt *empty `json:"systemPrompt"`
}

type mcpServer struct {
	Type    string      `json:"type"`
	Name    string      `json:"name"`
	Command string      `json:"command"`
	Args    []string    `json:"args"`
	Env     []nameValue `json:"env"`
	URL     string      `json:"url"`
	Headers []nameValue `json:"headers"`
}

type nameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type openResult struct {
	SessionID         string         `json:"sessionId,omitempty"`
	ConfigOptions     []configOption `json:"configOptions"`
	AvailableCommands []command      `json:"availableCommands,omitempty"` // 2
}

type listParams struct {
	Cwd    string `json:"cwd"`
	Cursor string `json:"cursor"`
}

type listResult struct {
	Sessions   []sessionInfo `json:"sessions"`
	NextCursor string        `json:"nextCursor,omitempty"`
}

type sessionInfo struct {
	SessionID string `json:"sessionId"`
	Cwd       string `json:"cwd"`
	Title     string `json:"title,omitempty"`
	UpdatedAt string `json:"updatedAt"`
}

type promptParams struct {
	Prompt         []block `json:"prompt"`
	IdempotencyKey *string `json:"idempotencyKey"` // 2
}

type promptResult struct {
	StopReason string `json:"stopReason,omitempty"` // 1
	MessageID  string `json:"messageId,omitempty"`  // 2
}

type block struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	Data     string `json:"data,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	URI      string `json:"uri,omitempty"`
	Resource struct {
		URI  string `json:"uri"`
		Text string `json:"text"`
		Blob string `json:"blob"`
	} `json:"resource,omitzero"`
}

type configOption struct {
	ID           string        `json:"id,omitempty"`       // 1
	ConfigID     string        `json:"configId,omitempty"` // 2
	Name         string        `json:"name"`
	Category     string        `json:"category,omitempty"`
	Type         string        `json:"type"`
	CurrentValue string        `json:"currentValue"`
	Options      []optionValue `json:"options"`
}

type optionValue struct {
	Value       string `json:"value"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

type setOptionParams struct {
	ConfigID string `json:"configId"`
	Type     string `json:"type"` // 2
	Value    string `json:"value"`
}

type command struct {
	Type        string       `json:"type,omitempty"` // 2
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Input       commandInput `json:"input,omitzero"`
}

type commandInput struct {
	Type string `json:"type,omitempty"` // 2
	Hint string `json:"hint"`
}

type notification struct {
	SessionID string `json:"sessionId"`
	Update    any    `json:"update"`
}

// kind is the tag that every update starts with.
type kind struct {
	SessionUpdate string `json:"sessionUpdate"`
}

// messageUpdate holds one block as a chunk, or all of them as a whole message.
type messageUpdate[Content block | []block] struct {
	kind
	MessageID string  `json:"messageId"`
	Content   Content `json:"content"`
}

type stateUpdate struct {
	kind
	State      string         `json:"state"`
	StopReason string         `json:"stopReason,omitempty"`
	Error      *jsonrpc.Error `json:"error,omitempty"`
}

type toolCallUpdate struct {
	kind
	toolCall
}

type toolCall struct {
	ToolCallID string          `json:"toolCallId"`
	Name       string          `json:"name,omitempty"`
	Title      string          `json:"title,omitempty"`
	Kind       string          `json:"kind,omitempty"`
	Status     string          `json:"status,omitempty"`
	Content    []toolContent   `json:"content,omitzero"`
	Locations  []location      `json:"locations,omitempty"`
	RawInput   json.RawMessage `json:"rawInput,omitempty"`
}

type location struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
}

type toolContent struct {
	Type    string       `json:"type"`
	Content block        `json:"content,omitzero"`
	Path    string       `json:"path,omitempty"`    // 1
	OldText *string      `json:"oldText,omitempty"` // 1
	NewText *string      `json:"newText,omitempty"` // 1
	Changes []fileChange `json:"changes,omitempty"` // 2
	Patch   patch        `json:"patch,omitzero"`    // 2
}

type fileChange struct {
	Operation string `json:"operation"`
	Path      string `json:"path"`
}

type patch struct {
	Format string `json:"format"`
	Text   string `json:"text"`
}

type planUpdate struct {
	kind
	Entries []planEntry `json:"entries,omitzero"` // 1
	Plan    *planItems  `json:"plan,omitempty"`   // 2
}

type planItems struct {
	Type    string      `json:"type"`
	PlanID  string      `json:"planId"`
	Entries []planEntry `json:"entries"`
}

type planEntry struct {
	Content  string `json:"content"`
	Priority string `json:"priority"`
	Status   string `json:"status"`
}

type commandsUpdate struct {
	kind
	AvailableCommands []command `json:"availableCommands"`
}

type optionsUpdate struct {
	kind
	ConfigOptions []configOption `json:"configOptions"`
}

type titleUpdate struct {
	kind
	Title string `json:"title"`
}

type usageUpdate struct {
	kind
	Used int  `json:"used"`
	Size int  `json:"size"`
	Cost cost `json:"cost"`
}

type cost struct {
	Amount   float64 `json:"amount"`
	Currency string  `json:"currency"`
}

type noticeUpdate struct {
	kind
	Severity string `json:"severity"`
	Title    string `json:"title"`
}
