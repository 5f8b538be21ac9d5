// Package bedrock speaks the ConverseStream protocol of Amazon Bedrock.
package bedrock

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/anthropic"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Protocol is bedrock-converse-stream.
type Protocol struct{}

type fields struct {
	Inference struct {
		MaxTokens int `json:"maxTokens,omitempty"`
	} `json:"inferenceConfig"`
	System     []block         `json:"system,omitempty"`
	ToolConfig json.RawMessage `json:"toolConfig,omitempty"`
	Model      modelFields     `json:"additionalModelRequestFields,omitzero"`
}

// modelFields are passed on to the model, in the words of its maker's own API.
type modelFields struct {
	Thinking  json.RawMessage `json:"thinking,omitempty"`
	Output    json.RawMessage `json:"output_config,omitempty"`
	Betas     []string        `json:"anthropic_beta,omitempty"`
	Effort    string          `json:"reasoning_effort,omitempty"`
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning,omitzero"`
}

// placeholderTools is for a history with tool calls, which Bedrock refuses unless some tool is declared.
const placeholderTools = `{"tools":[{"toolSpec":{"name":"unavailable","description":"Never call this.","inputSchema":{"json":{"type":"object","properties":{}}}}}]}`

// Envelope implements [codec.Protocol]. The protocol cannot forbid tool calls, so NoToolCalls has no effect.
func (Protocol) Envelope(r *codec.Request) (codec.Envelope, error) {
	f, header := &fields{}, http.Header{"Accept": {"application/vnd.amazon.eventstream"}}
	if r.APIKey != "" {
		header.Set("Authorization", "Bearer "+r.APIKey)
	}
	f.Inference.MaxTokens = r.MaxTokens
	if !codec.Blank(r.System) {
		f.System = withCachePoint(r.Target, []block{{Text: r.System}})
	}
	if r.HasToolHistory && !r.HasTools {
		f.ToolConfig = json.RawMessage(placeholderTools)
	}
	var err error
	f.Model, err = askForThinking(r)
	// An id may be an ARN, whose colons and slashes the AWS SDKs escape too.
	path := "/model/" + strings.ReplaceAll(url.PathEscape(r.Model.ID), ":", "%3A") + "/converse-stream"
	return codec.Envelope{Path: path, Header: header, Fields: f, List: "messages"}, err
}

// isFamily looks at the name too, since the id of an inference profile says nothing of its model.
func isFamily(m *config.Model, family string) bool {
	return strings.Contains(strings.ToLower(m.ID+" "+m.Name), family)
}

func askForThinking(r *codec.Request) (f modelFields, err error) {
	effort := r.Effort()
	if effort == string(config.ThinkingMinimal) {
		effort = string(config.ThinkingLow)
	}
	switch {
	case !r.Model.Reasoning:
	case isFamily(r.Model, "claude"):
		return claudeThinking(r)
	case isFamily(r.Model, "gpt-oss"):
		f.Effort = effort
	case isFamily(r.Model, "gpt-"):
		f.Reasoning.Effort = effort
	case r.Model.ThinkingLevelMap[r.Level] != nil:
		f.Effort = r.Effort()
	}
	return f, nil
}

// bindsThinking matches the models up to Claude 5.0 whose reasoning Bedrock may tie to the messages before it. All later ones do.
var bindsThinking = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`claude-(opus-4-[78]|[a-z]+-5)\b`) })

// claudeThinking asks as Anthropic's own API would be asked, which Bedrock passes on.
func claudeThinking(r *codec.Request) (f modelFields, err error) {
	if !r.Thinks() {
		return f, nil
	}
	direct, model := *r, *r.Model
	direct.Model, direct.HasTools = &model, false
	// GovCloud refuses the newer fields of thinking.
	government := strings.Contains(model.ID, "us-gov")
	if government {
		model.Compat.SupportsMidConvoEffort = new(false)
	} else if model.Compat.SupportsMidConvoEffort == nil && bindsThinking().MatchString(model.ID) {
		model.Compat.SupportsMidConvoEffort = new(true)
	}
	envelope, err := anthropic.Protocol{}.Envelope(&direct)
	if err != nil {
		return f, err
	}
	asked := gjson.ParseBytes(codec.Raw(envelope.Fields))
	f.Thinking, f.Output = json.RawMessage(asked.Get("thinking").Raw), json.RawMessage(asked.Get("output_config").Raw)
	if government {
		f.Thinking, err = sjson.DeleteBytes(f.Thinking, "display")
	}
	for beta := range strings.SplitSeq(envelope.Header.Get("Anthropic-Beta"), ",") {
		if strings.Contains(beta, "thinking") { // Bedrock refuses the betas that it lacks
			f.Betas = append(f.Betas, beta)
		}
	}
	return f, err
}

type tool struct {
	Spec struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
		Schema      struct {
			JSON json.RawMessage `json:"json"`
		} `json:"inputSchema"`
	} `json:"toolSpec"`
}

// Tools implements [codec.Protocol].
func (Protocol) Tools(_ codec.Target, specs []llm.ToolSpec) any {
	tools := make([]tool, len(specs))
	for i, spec := range specs {
		sent := &tools[i].Spec
		sent.Name, sent.Description, sent.Schema.JSON = spec.Name, spec.Description, codec.Schema(&spec)
	}
	return tools
}

// AroundTools says where the list of tools goes.
func (Protocol) AroundTools() (before, after string) { return `"toolConfig":{"tools":`, "}" }
