package api

import (
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Messages have Pi's stored shape everywhere, so the API shares their types with the log.
type (
	// Message is any message of a conversation.
	Message = llm.Message
	// Content is the body of a message.
	Content = llm.Content
	// Block is one piece of a message.
	Block = llm.Block
	// Role says who or what produced a message.
	Role = llm.Role
	// Execution is a shell command that the user ran.
	Execution = llm.Execution
	// Delta is one change to a reply in progress.
	Delta = llm.Delta
	// DeltaType names such a change.
	DeltaType = llm.DeltaType
	// Usage counts tokens and their cost.
	Usage = llm.Usage
	// Header is a session file's first line.
	Header = session.Header
)

// The values of those types.
const (
	RoleUser              = llm.RoleUser
	RoleAssistant         = llm.RoleAssistant
	RoleToolResult        = llm.RoleToolResult
	RoleBashExecution     = llm.RoleBashExecution
	RoleCustom            = llm.RoleCustom
	RoleBranchSummary     = llm.RoleBranchSummary
	RoleCompactionSummary = llm.RoleCompactionSummary

	BlockText     = llm.BlockText
	BlockImage    = llm.BlockImage
	BlockThinking = llm.BlockThinking
	BlockToolCall = llm.BlockToolCall

	StopError   = llm.StopError
	StopAborted = llm.StopAborted

	TextStart     = llm.TextStart
	TextDelta     = llm.TextDelta
	TextEnd       = llm.TextEnd
	ThinkingStart = llm.ThinkingStart
	ThinkingDelta = llm.ThinkingDelta
	ThinkingEnd   = llm.ThinkingEnd
	ToolCallStart = llm.ToolCallStart
	ToolCallDelta = llm.ToolCallDelta
	ToolCallEnd   = llm.ToolCallEnd

	TypeCustom        = session.TypeCustom
	TypeCompaction    = session.TypeCompaction
	TypeBranchSummary = session.TypeBranchSummary

	// InterruptedResult is what the model is told of a call that has no stored result.
	InterruptedResult = session.InterruptedResult
)

// Text makes content of one text block.
func Text(text string) Content { return llm.Text(text) }

// Marshal writes JSON as the log does, without HTML escapes.
func Marshal(v any) ([]byte, error) { return llm.Marshal(v) }
