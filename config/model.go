// Package config reads pi-dsh.json and Pi's settings, models and credentials.
// It imports nothing else of pi-dsh.
package config

// The wire protocols that pi-dsh speaks, by Pi's names.
const (
	APIOpenAICompletions = "openai-completions"
	APIOpenAIResponses   = "openai-responses"
	APIAnthropicMessages = "anthropic-messages"
	APIGoogle            = "google-generative-ai"
)

// Model is one model of one provider, with every override already applied.
// It is shared, so nobody changes it after the catalog has handed it out.
type Model struct {
	Provider      string   `json:"provider"`
	ID            string   `json:"id"`
	Name          string   `json:"name"`
	API           string   `json:"api"`
	BaseURL       string   `json:"baseUrl"`
	Reasoning     bool     `json:"reasoning"`
	Input         []string `json:"input"` // "text", "image"
	ContextWindow int      `json:"contextWindow"`
	MaxTokens     int      `json:"maxTokens"`
	// Cost is nil when the price is unknown, which is not the same as free.
	Cost *Price `json:"cost,omitempty"`
	// ThinkingLevelMap gives the provider's word for a level; nil marks a level it lacks.
	ThinkingLevelMap map[ThinkingLevel]*string `json:"thinkingLevelMap,omitempty"`
	Compat           Compat                    `json:"compat,omitzero"`
}

// Route names the model as users type it: provider/id.
func (m *Model) Route() string { return m.Provider + "/" + m.ID }

// Price is in US dollars per million tokens.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cacheRead"`
	CacheWrite float64 `json:"cacheWrite"`
}

// Credentials authenticate one request. They are never stored or logged.
type Credentials struct {
	APIKey  string
	Headers map[string]string
}

// ThinkingLevel is how much reasoning a request asks for.
type ThinkingLevel string

// The thinking levels, from least to most.
const (
	ThinkingOff     ThinkingLevel = "off"
	ThinkingMinimal ThinkingLevel = "minimal"
	ThinkingLow     ThinkingLevel = "low"
	ThinkingMedium  ThinkingLevel = "medium"
	ThinkingHigh    ThinkingLevel = "high"
	ThinkingXHigh   ThinkingLevel = "xhigh"
	ThinkingMax     ThinkingLevel = "max"
)
