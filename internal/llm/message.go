// Package llm defines messages, in Pi's stored shape, and the interface that
// streams a model's reply. Its subpackages speak the wire protocols.
package llm

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pi-dsh/pi-dsh/config"
)

// Role says who or what produced a message.
type Role string

// Pi's roles. Every role but the assistant's and a tool result reaches the
// model as a user message; see [Message.UserContent].
const (
	RoleSystem            Role = "system" // Pi's record of its own prompt; never sent
	RoleUser              Role = "user"
	RoleAssistant         Role = "assistant"
	RoleToolResult        Role = "toolResult"
	RoleCustom            Role = "custom"
	RoleBashExecution     Role = "bashExecution"
	RoleBranchSummary     Role = "branchSummary"
	RoleCompactionSummary Role = "compactionSummary"
)

// StopReason says how a reply ended.
type StopReason string

// The ways a reply ends.
const (
	StopPending StopReason = "pending"
	StopDone    StopReason = "stop"
	StopLength  StopReason = "length"
	StopToolUse StopReason = "toolUse"
	StopError   StopReason = "error"
	StopAborted StopReason = "aborted"
)

// Message is any message of a conversation. Role says which fields apply.
// Once stored or sent it is immutable, so its address can key a cache.
type Message struct {
	Role    Role    `json:"role"`
	Content Content `json:"content"`

	// An assistant's reply.
	API                   string               `json:"api,omitempty"`
	Provider              string               `json:"provider,omitempty"`
	Model                 string               `json:"model,omitempty"`
	ResponseModel         string               `json:"responseModel,omitempty"`
	ResponseID            string               `json:"responseId,omitempty"`
	ThinkingLevel         config.ThinkingLevel `json:"thinkingLevel,omitempty"`
	ProviderThinkingLevel string               `json:"providerThinkingLevel,omitempty"`
	Usage                 *Usage               `json:"usage,omitempty"`
	StopReason            StopReason           `json:"stopReason,omitempty"`
	RawStopReason         string               `json:"rawStopReason,omitempty"`
	ErrorMessage          string               `json:"errorMessage,omitempty"`

	// A tool's result.
	ToolCallID string `json:"toolCallId,omitempty"`
	ToolName   string `json:"toolName,omitempty"`
	IsError    bool   `json:"isError,omitempty"`

	// A pack's or an extension's message. Details, which tool results have too,
	// is for front ends and never reaches the model.
	CustomType string          `json:"customType,omitempty"`
	Display    bool            `json:"display,omitempty"`
	Details    json.RawMessage `json:"details,omitempty"`

	// A command that the user ran.
	*Execution

	// A summary of a branch or of compacted history.
	Summary      string `json:"summary,omitempty"`
	FromID       string `json:"fromId,omitempty"`
	TokensBefore int    `json:"tokensBefore,omitempty"`

	Timestamp int64 `json:"timestamp"` // Unix milliseconds
}

// Execution is a shell command that the user ran from the editor.
type Execution struct {
	Command            string `json:"command"`
	Output             string `json:"output"`
	ExitCode           *int   `json:"exitCode,omitempty"`
	Cancelled          bool   `json:"cancelled"`
	Truncated          bool   `json:"truncated"`
	FullOutputPath     string `json:"fullOutputPath,omitempty"`
	ExcludeFromContext bool   `json:"excludeFromContext,omitempty"`
}

// NewUser makes a user message, stamped now.
func NewUser(content Content) *Message {
	return &Message{Role: RoleUser, Content: content, Timestamp: time.Now().UnixMilli()}
}

// NewCustom makes a pack's message to the model, stamped now. Front ends show
// it only when display is set.
func NewCustom(customType, text string, display bool) *Message {
	return &Message{Role: RoleCustom, CustomType: customType, Content: Text(text), Display: display, Timestamp: time.Now().UnixMilli()}
}

// MarshalJSON keeps the fields that Pi requires of each role even when they are empty.
func (m *Message) MarshalJSON() ([]byte, error) {
	type plain Message
	out := struct {
		Role    Role    `json:"role"` // first, so that indexing a session need not read on
		Content Content `json:"content,omitzero"`
		*plain
		Usage   *Usage `json:"usage,omitempty"`
		IsError *bool  `json:"isError,omitempty"`
		Display *bool  `json:"display,omitempty"`
	}{Role: m.Role, Content: m.Content, plain: (*plain)(m), Usage: m.Usage}
	if out.Content == nil && m.Execution == nil && m.Summary == "" {
		out.Content = Content{}
	}
	switch m.Role {
	case RoleAssistant:
		if out.Usage == nil {
			out.Usage = &Usage{}
		}
	case RoleToolResult:
		out.IsError = &m.IsError
	case RoleCustom:
		out.Display = &m.Display
	}
	return Marshal(out)
}

// ToolCalls returns the calls in a reply, in the model's order.
func (m *Message) ToolCalls() Content { return m.Content.Only(BlockToolCall) }

// IsCallLabel reports whether label is how one of the protocols ends a reply that calls tools.
func IsCallLabel(label string) bool {
	return slices.Contains([]string{"toolcalls", "toolcall", "tooluse", "functioncall", "functioncalls", "requiresaction"}, FoldLabel(label))
}

// FoldLabel drops a finish label's case and punctuation, in which servers differ.
func FoldLabel(label string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, label)
}

// Failed reports a reply that was cut off by an error or by the user.
func (m *Message) Failed() bool { return m.StopReason == StopError || m.StopReason == StopAborted }

// UserContent is what the model reads of a message that it gets in the user's role.
func (m *Message) UserContent() Content {
	switch {
	case m.Role == RoleCompactionSummary:
		return Text("This summary replaces the earlier part of the conversation.\n<summary>\n" + m.Summary + "\n</summary>")
	case m.Role == RoleBranchSummary:
		return Text("The user came back from another branch of this conversation. What happened there:\n<summary>\n" + m.Summary + "\n</summary>")
	case m.Execution != nil:
		return Text(m.describe())
	}
	return m.Content
}

func (e *Execution) describe() string {
	text := fmt.Sprintf("The user ran a command.\n<command>\n%s\n</command>\n<output>\n%s\n</output>", e.Command, e.Output)
	switch {
	case e.Cancelled:
		text += "\n[cancelled]"
	case e.ExitCode != nil && *e.ExitCode != 0:
		text += fmt.Sprintf("\n[exit code: %d]", *e.ExitCode)
	}
	if e.Truncated && e.FullOutputPath != "" {
		text += "\n[all of the output: " + e.FullOutputPath + "]"
	}
	return text
}
