// Package config reads pi-dsh.json and Pi's settings, models and credentials.
// It imports nothing else of pi-dsh.
package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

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
	InputLimits      InputLimits               `json:"inputLimits,omitzero"`
	// SamplingParams go into every request body of the OpenAI protocols, and
	// those of the request's thinking level go over them.
	SamplingParams                map[string]json.RawMessage                   `json:"samplingParams,omitempty"`
	SamplingParamsByThinkingLevel map[ThinkingLevel]map[string]json.RawMessage `json:"samplingParamsByThinkingLevel,omitempty"`

	// WindowAdvice says how large a local model's context window is, and how to enlarge it.
	WindowAdvice string `json:"-"`

	// embedsOnly marks a local model that cannot chat.
	embedsOnly bool
	// headers may hold secrets, so they leave only through Catalog.Credentials.
	headers map[string]string
}

// InputLimits are the most that a provider takes in one request. Zero is unknown.
type InputLimits struct {
	MaxRequestBytes int `json:"maxRequestBytes,omitempty"`
	Images          struct {
		MaxPerRequest int `json:"maxPerRequest,omitempty"`
		MaxPerMessage int `json:"maxPerMessage,omitempty"`
	} `json:"images,omitzero"`
}

// Route names the model as users type it: provider/id.
func (m *Model) Route() string { return m.Provider + "/" + m.ID }

// Price is in US dollars per million tokens.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cacheRead"`
	CacheWrite float64 `json:"cacheWrite"`
	// Tiers reprice a whole request that has more input than their threshold.
	Tiers []PriceTier `json:"tiers,omitempty"`
}

// PriceTier is the price of requests above a size.
type PriceTier struct {
	InputTokensAbove int `json:"inputTokensAbove"`
	Price
}

// For returns the price of a request with so many input tokens, cached ones included.
func (p Price) For(inputTokens int) Price {
	price, threshold := p, -1
	for _, tier := range p.Tiers {
		if inputTokens > tier.InputTokensAbove && tier.InputTokensAbove > threshold {
			price, threshold = tier.Price, tier.InputTokensAbove
		}
	}
	return price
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

// ThinkingLevels lists every level, from the least thinking to the most.
func ThinkingLevels() []ThinkingLevel {
	return []ThinkingLevel{ThinkingOff, ThinkingMinimal, ThinkingLow, ThinkingMedium, ThinkingHigh, ThinkingXHigh, ThinkingMax}
}

// ParseThinkingLevel reads a level as a user types it.
func ParseThinkingLevel(s string) (ThinkingLevel, error) {
	level := ThinkingLevel(strings.ToLower(strings.TrimSpace(s)))
	if !slices.Contains(ThinkingLevels(), level) {
		return "", fmt.Errorf("%q is not a thinking level; use off, minimal, low, medium, high, xhigh or max", s)
	}
	return level, nil
}

// ThinkingLevels lists the levels that the model offers, from least to most.
func (m *Model) ThinkingLevels() []ThinkingLevel {
	levels := slices.DeleteFunc(ThinkingLevels(), func(level ThinkingLevel) bool {
		word, stated := m.ThinkingLevelMap[level]
		if level == ThinkingXHigh || level == ThinkingMax {
			return word == nil
		}
		return stated && word == nil
	})
	if !m.Reasoning || len(levels) == 0 {
		return []ThinkingLevel{ThinkingOff}
	}
	return levels
}

// ClampThinking returns level if the model offers it, else the next higher one, else its highest.
func (m *Model) ClampThinking(level ThinkingLevel) ThinkingLevel {
	all, offered := ThinkingLevels(), m.ThinkingLevels()
	for _, candidate := range offered {
		if slices.Index(all, candidate) >= slices.Index(all, level) {
			return candidate
		}
	}
	return offered[len(offered)-1]
}

// Priced returns the model as Pi's programs expect it, always with a price. One that is not known is zero.
func (m *Model) Priced() *Model {
	if m == nil || m.Cost != nil {
		return m
	}
	priced := *m
	priced.Cost = &Price{}
	return &priced
}
