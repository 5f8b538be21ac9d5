// Package claudelog reads and writes Claude Code's session records.
package claudelog

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// line is one line of a record. Those with a UUID form a tree.
type line struct {
	Type        string   `json:"type"`
	UUID        string   `json:"uuid,omitempty"`
	ParentUUID  *string  `json:"parentUuid"`
	IsSidechain bool     `json:"isSidechain"`
	SessionID   string   `json:"sessionId"`
	Cwd         string   `json:"cwd,omitempty"`
	Timestamp   string   `json:"timestamp,omitempty"`
	Message     *message `json:"message,omitempty"`

	IsMeta      bool   `json:"isMeta,omitempty"`
	IsAPIError  bool   `json:"isApiErrorMessage,omitempty"`
	CustomTitle string `json:"customTitle,omitempty"`

	CompactMetadata struct {
		Kept segment `json:"preservedSegment"`
	} `json:"compactMetadata,omitzero"`
}

// segment is the run of lines that a compaction kept word for word. They stay
// where they were in the file, and belong after the line that Anchor names.
type segment struct {
	Head   string `json:"headUuid"`
	Tail   string `json:"tailUuid"`
	Anchor string `json:"anchorUuid"`
}

type message struct {
	ID         string  `json:"id,omitempty"`
	Type       string  `json:"type,omitempty"`
	Role       string  `json:"role"`
	Model      string  `json:"model,omitempty"`
	Content    content `json:"content"`
	StopReason string  `json:"stop_reason,omitempty"`
	Usage      *usage  `json:"usage,omitempty"`
}

type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

type block struct {
	Type   string      `json:"type"`
	Text   string      `json:"text,omitempty"`
	Source imageSource `json:"source,omitzero"`

	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`

	ToolUseID string  `json:"tool_use_id,omitempty"`
	Content   content `json:"content,omitempty"`
	IsError   bool    `json:"is_error,omitempty"`
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

type content []block

// UnmarshalJSON also takes a bare string. The object that a server's own tool gives has nothing to import.
func (c *content) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		*c = content{{Type: llm.BlockText}}
		return json.Unmarshal(data, &(*c)[0].Text)
	case '[':
		return json.Unmarshal(data, (*[]block)(c))
	}
	return nil
}

// Find returns the file in which Claude Code keeps a session, or "".
func Find(id string) string {
	home, _ := os.UserHomeDir() // without one there is only the variable
	if uuid.Validate(id) != nil {
		return ""
	}
	root := filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude")), "projects")
	projects, _ := os.ReadDir(root) // no folder, no sessions
	for _, project := range projects {
		path := filepath.Join(root, project.Name(), id+".jsonl")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}
