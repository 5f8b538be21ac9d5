// Package google speaks the generateContent protocol of Google's Gemini API.
package google

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Protocol is google-generative-ai.
type Protocol struct{}

type fields struct {
	System     content         `json:"systemInstruction,omitzero"`
	ToolConfig json.RawMessage `json:"toolConfig,omitempty"`
	Generation struct {
		MaxTokens int      `json:"maxOutputTokens,omitempty"`
		Thinking  thinking `json:"thinkingConfig,omitzero"`
	} `json:"generationConfig"`
}

type thinking struct {
	Include bool   `json:"includeThoughts,omitempty"`
	Level   string `json:"thinkingLevel,omitempty"`
	Budget  *int   `json:"thinkingBudget,omitempty"`
}

// Envelope implements [codec.Protocol].
func (Protocol) Envelope(r *codec.Request) (codec.Envelope, error) {
	f, header := &fields{}, r.Header("X-Goog-Api-Key", "")
	if !codec.Blank(r.System) {
		f.System.Parts = []part{{Text: &r.System}}
	}
	if r.NoToolCalls {
		f.ToolConfig = json.RawMessage(`{"functionCallingConfig":{"mode":"NONE"}}`)
	}
	if f.Generation.MaxTokens = r.MaxTokens; r.Model.Reasoning {
		f.Generation.Thinking = askForThinking(r)
	}
	path := "/models/" + url.PathEscape(strings.TrimPrefix(r.Model.ID, "models/")) + ":streamGenerateContent?alt=sse"
	return codec.Envelope{Path: path, Header: header, Fields: f, List: "contents"}, nil
}

// generation is Gemini's major version, or zero for another model.
func generation(model *config.Model) int {
	_, name, _ := strings.Cut(strings.ToLower(model.ID), "gemini-")
	switch {
	case name != "" && name[0] >= '1' && name[0] <= '9':
		return int(name[0] - '0')
	case strings.HasSuffix(name, "-latest"):
		return 3
	}
	return 0
}

// askForThinking uses levels from Gemini 3 on, and token budgets before.
func askForThinking(r *codec.Request) thinking {
	id, levels := r.Model.ID, generation(r.Model) >= 3 || strings.Contains(strings.ReplaceAll(r.Model.ID, "-", ""), "gemma4")
	pro := strings.Contains(id, "-pro")
	switch {
	case levels:
		// These cannot stop thinking, and not all of them have "minimal".
		return thinking{Include: r.Thinks(), Level: strings.ToUpper(cmp.Or(r.Effort(), "low"))}
	case !r.Thinks() && pro:
		return thinking{Budget: new(128)} // the least that it takes
	case !r.Thinks():
		return thinking{Budget: new(0)}
	}
	usual := map[config.ThinkingLevel]int{config.ThinkingMinimal: 512, config.ThinkingLow: 2048, config.ThinkingMedium: 8192, config.ThinkingHigh: 24576}
	if pro {
		usual[config.ThinkingHigh] = 32768
	}
	if generation(r.Model) == 0 {
		usual[r.BudgetLevel()] = -1 // its range is unknown, so the model decides
	}
	return thinking{Include: true, Budget: new(cmp.Or(r.Budgets[r.BudgetLevel()], usual[r.BudgetLevel()]))}
}

type declaration struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"parametersJsonSchema"`
}

// Tools implements [codec.Protocol].
func (Protocol) Tools(_ codec.Target, specs []llm.ToolSpec) any {
	var tools [1]struct {
		Functions []declaration `json:"functionDeclarations"`
	}
	for _, spec := range specs {
		tools[0].Functions = append(tools[0].Functions, declaration{spec.Name, spec.Description, codec.Schema(&spec)})
	}
	return tools
}
