// Package codec is what the wire protocols share: a conversation made fit for
// one model, a reply assembled from deltas, and the reading of failures.
package codec

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// Protocol is one wire format. What Tools and Turn return is marshalled once
// and reused, so it may depend on nothing but their arguments.
type Protocol interface {
	Envelope(*Request) (Envelope, error)
	Tools(Target, []llm.ToolSpec) any
	// Turn returns the items that a turn adds to the request's list.
	Turn(Target, Turn) []any
	// Decoder returns the function that takes each event of one response.
	Decoder(*Reply) func(event gjson.Result)
}

// Target is what the encoding of a conversation depends on.
type Target struct {
	Model       *config.Model
	LongCache   bool
	BlockImages bool
	// LateTools has the tools that were loaded during the conversation declared there, by a [ToolAdder].
	LateTools bool
}

// ToolAdder is a protocol that can declare tools in the middle of a conversation.
type ToolAdder interface {
	// AddTools returns the item that does so. It is placed after a user's turn or tool results, and before the next reply.
	AddTools(Target, []llm.ToolSpec) any
}

// Request is a request with its limits worked out.
type Request struct {
	Target
	System   string
	CacheKey string
	APIKey   string
	// Level is one that the model has.
	Level     config.ThinkingLevel
	Budgets   map[config.ThinkingLevel]int
	MaxTokens int // zero when the model states no limit

	HasTools, HasToolHistory bool
	// NoToolCalls is only set beside HasTools.
	NoToolCalls bool
}

// Envelope is a request without its tools and conversation.
type Envelope struct {
	Path   string
	Header http.Header
	Fields any // a struct with at least one field
	// Extra holds fields that the user's settings name. They replace those of Fields.
	Extra map[string]json.RawMessage
	// List is the field that holds the conversation, and Lead its first item, if any.
	List string
	Lead any
}

// Or returns a setting, or its default when it is unstated.
func Or(setting *bool, unstated bool) bool {
	if setting == nil {
		return unstated
	}
	return *setting
}

// Is reports whether the model's provider has this name, or its URL holds one of the hosts.
// It is for the quirks of a server. Those of a model go by its id or compat, since gateways hide the host.
func (t Target) Is(provider string, hosts ...string) bool {
	url := strings.ToLower(t.Model.BaseURL)
	return t.Model.Provider == provider || slices.ContainsFunc(hosts, func(host string) bool { return strings.Contains(url, host) })
}

// IsOpenRouter tells the one gateway that every protocol treats specially.
func (t Target) IsOpenRouter() bool { return t.Is("openrouter", "openrouter.ai") }

// IsMistral tells Mistral's server, and its models wherever they run: their chat template has the same rules.
func (t Target) IsMistral() bool {
	id := strings.ToLower(t.Model.ID)
	return t.Is("mistral", "api.mistral.ai") || !t.IsOpenRouter() && slices.ContainsFunc(
		[]string{"mistral", "ministral", "magistral", "devstral", "codestral"}, func(family string) bool { return strings.Contains(id, family) })
}

// CacheControl marks the end of a prefix that Anthropic should cache.
type CacheControl struct {
	Type string `json:"type"`
	TTL  string `json:"ttl,omitempty"`
}

// Breakpoint returns a cache marker.
func (t Target) Breakpoint() *CacheControl {
	if t.LongCache && Or(t.Model.Compat.SupportsLongCacheRetention, true) {
		return &CacheControl{Type: "ephemeral", TTL: "1h"}
	}
	return &CacheControl{Type: "ephemeral"}
}

// Thinks reports whether reasoning is asked for.
func (r *Request) Thinks() bool { return r.Level != config.ThinkingOff }

// Effort is the provider's word for the level. For "off" it is empty unless the model names one.
func (r *Request) Effort() string {
	if word := r.Model.ThinkingLevelMap[r.Level]; word != nil {
		return *word
	}
	if r.Thinks() {
		return string(r.Level)
	}
	return ""
}

// BudgetLevel is the level whose budget applies: budgets stop at high.
func (r *Request) BudgetLevel() config.ThinkingLevel {
	if r.Level == config.ThinkingXHigh || r.Level == config.ThinkingMax {
		return config.ThinkingHigh
	}
	return r.Level
}

// AnswerTokens is what a thinking budget leaves for the answer.
const AnswerTokens = 1024

// Budget is the tokens that reasoning may take out of MaxTokens, or zero.
func (r *Request) Budget() int {
	usual := map[config.ThinkingLevel]int{config.ThinkingMinimal: 1024, config.ThinkingLow: 2048, config.ThinkingMedium: 8192, config.ThinkingHigh: 16384}
	budget := cmp.Or(r.Budgets[r.BudgetLevel()], usual[r.BudgetLevel()])
	if r.MaxTokens > 0 {
		budget = min(budget, r.MaxTokens-AnswerTokens)
	}
	return max(budget, 0)
}

// Sampling returns the fields that models.json adds to a request at this level.
func (r *Request) Sampling() map[string]json.RawMessage {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, r.Model.SamplingParams)
	maps.Copy(fields, r.Model.SamplingParamsByThinkingLevel[r.Level])
	return fields
}

// PromptCacheKey is CacheKey within OpenAI's limit on its length.
func (r *Request) PromptCacheKey() string { return r.CacheKey[:min(len(r.CacheKey), 64)] }

// Header holds the key, under the protocol's name and prefix for it, and what the provider demands in every protocol.
func (r *Request) Header(keyName, keyPrefix string) http.Header {
	header := http.Header{}
	switch {
	case r.Is("cloudflare-ai-gateway"): // the usual header would be passed on to the model's maker
		keyName, keyPrefix = "Cf-Aig-Authorization", "Bearer "
	case r.Is("opencode", "opencode.ai") || r.Is("opencode-go"):
		header.Set("X-Opencode-Session", cmp.Or(r.CacheKey, rand.Text()))
	case r.Is("nvidia", "integrate.api.nvidia.com"):
		header.Set("Nvcf-Poll-Seconds", "3600") // or a slow start is answered with 202 and no reply
	}
	if r.APIKey != "" {
		header.Set(keyName, keyPrefix+r.APIKey)
	}
	return header
}

// OpenAIHeader holds the key and, if affinity is set, what keeps a session on
// one replica; sessionHeader is the one name that the two protocols differ in.
func (r *Request) OpenAIHeader(affinity bool, sessionHeader string) http.Header {
	header := r.Header("Authorization", "Bearer ")
	switch format := r.Model.Compat.SessionAffinityFormat; {
	case !affinity || r.CacheKey == "":
	case format == "openrouter" || format == "" && r.IsOpenRouter():
		header.Set("X-Session-Id", r.CacheKey)
	default:
		header.Set("X-Client-Request-Id", r.CacheKey)
		if format != "openai-nosession" {
			header.Set(sessionHeader, r.CacheKey)
		}
	}
	return header
}

// Raw marshals a value made only of strings, numbers and valid JSON, which cannot fail.
func Raw(v any) json.RawMessage {
	data, _ := llm.Marshal(v)
	return data
}
