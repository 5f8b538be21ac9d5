package rpc

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

func leafOf(log api.Reply) *string {
	if log.Entry == "" {
		return nil
	}
	return &log.Entry
}

func (s *server) entries(ctx context.Context, c *call) (any, error) {
	log, err := s.session.Do(ctx, api.GetLog{Since: c.Since})
	if api.CodeOf(err) == api.CodeUsage {
		return nil, refusal("Entry not found: " + c.Since)
	}
	return struct {
		Entries []json.RawMessage `json:"entries"`
		Leaf    *string           `json:"leafId"`
	}{list(log.Lines), leafOf(log)}, err
}

type node struct {
	Entry    json.RawMessage `json:"entry"`
	Children []*node         `json:"children"`
	Label    string          `json:"label,omitempty"`
	Labelled string          `json:"labelTimestamp,omitempty"`
}

func (s *server) tree(ctx context.Context, _ *call) (any, error) {
	log, err := s.session.Do(ctx, api.GetLog{})
	roots, nodes := []*node{}, map[string]*node{}
	for _, line := range log.Lines {
		entry, n := gjson.ParseBytes(line), &node{Entry: line, Children: []*node{}}
		if parent := nodes[entry.Get("parentId").Str]; parent != nil {
			parent.Children = append(parent.Children, n)
		} else {
			roots = append(roots, n)
		}
		nodes[entry.Get("id").Str] = n
		if entry.Get("type").Str != "label" {
			continue
		}
		if target := nodes[entry.Get("targetId").Str]; target != nil {
			target.Label, target.Labelled = entry.Get("label").Str, ""
			if target.Label != "" {
				target.Labelled = entry.Get("timestamp").Str
			}
		}
	}
	return struct {
		Tree []*node `json:"tree"`
		Leaf *string `json:"leafId"`
	}{roots, leafOf(log)}, err
}

// storedMessages goes through the messages of every branch, each with its entry's id.
func storedMessages(log api.Reply, visit func(id string, role api.Role, content gjson.Result)) {
	for _, line := range log.Lines {
		if entry := gjson.ParseBytes(line); entry.Get("type").Str == "message" {
			visit(entry.Get("id").Str, api.Role(entry.Get("message.role").Str), entry.Get("message.content"))
		}
	}
}

type forkPoint struct {
	Entry string `json:"entryId"`
	Text  string `json:"text"`
}

func (s *server) forkMessages(ctx context.Context, _ *call) (any, error) {
	log, err := s.session.Do(ctx, api.GetLog{})
	points := []forkPoint{}
	storedMessages(log, func(id string, role api.Role, stored gjson.Result) {
		var content api.Content
		if role == api.RoleUser && json.NewDecoder(strings.NewReader(stored.Raw)).Decode(&content) == nil {
			points = append(points, forkPoint{id, content.Text()})
		}
	})
	return field("messages", slices.DeleteFunc(points, func(p forkPoint) bool { return p.Text == "" })), err
}

type sessionStats struct {
	File              string        `json:"sessionFile,omitempty"`
	ID                string        `json:"sessionId"`
	UserMessages      int           `json:"userMessages"`
	AssistantMessages int           `json:"assistantMessages"`
	ToolCalls         int           `json:"toolCalls"`
	ToolResults       int           `json:"toolResults"`
	Messages          int           `json:"totalMessages"`
	Tokens            tokenCounts   `json:"tokens"`
	Cost              float64       `json:"cost"`
	Context           *contextUsage `json:"contextUsage,omitempty"`
}

type tokenCounts struct {
	Input      int `json:"input"`
	Output     int `json:"output"`
	CacheRead  int `json:"cacheRead"`
	CacheWrite int `json:"cacheWrite"`
	Total      int `json:"total"`
}

type contextUsage struct {
	Tokens  int     `json:"tokens"`
	Window  int     `json:"contextWindow"`
	Percent float64 `json:"percent"`
}

// stats counts the messages of every branch, as Pi does.
func (s *server) stats(ctx context.Context, _ *call) (any, error) {
	now, err := s.session.Do(ctx, api.GetState{})
	if err != nil {
		return nil, err
	}
	totals, err := s.session.Do(ctx, api.GetStats{})
	if err != nil {
		return nil, err
	}
	used := totals.Stats.Usage
	stats := sessionStats{
		File: now.State.File, ID: now.State.ID, Cost: used.Cost.Total,
		Tokens: tokenCounts{used.Input, used.Output, used.CacheRead, used.CacheWrite, used.Input + used.Output + used.CacheRead + used.CacheWrite},
	}
	if tokens, window := totals.Stats.ContextTokens, totals.Stats.ContextWindow; window > 0 {
		stats.Context = &contextUsage{tokens, window, float64(tokens) / float64(window) * 100}
	}
	log, err := s.session.Do(ctx, api.GetLog{})
	storedMessages(log, func(_ string, role api.Role, content gjson.Result) {
		stats.Messages++
		switch role {
		case api.RoleUser:
			stats.UserMessages++
		case api.RoleToolResult:
			stats.ToolResults++
		case api.RoleAssistant:
			stats.AssistantMessages++
			stats.ToolCalls += len(content.Get(`#(type=="toolCall")#.id`).Array())
		}
	})
	return stats, err
}
