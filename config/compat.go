package config

import "encoding/json"

// Compat holds the ways in which a server departs from its wire protocol, as
// the compat object of Pi's models.json states them. A nil or empty field is
// unstated, and the protocol then goes by the model and its provider.
// docs/providers.md describes each.
type Compat struct {
	// Shared by several protocols.
	SupportsDeveloperRole      *bool  `json:"supportsDeveloperRole,omitempty"`
	SupportsStrictMode         *bool  `json:"supportsStrictMode,omitempty"`
	SupportsLongCacheRetention *bool  `json:"supportsLongCacheRetention,omitempty"`
	SendSessionAffinityHeaders *bool  `json:"sendSessionAffinityHeaders,omitempty"`
	SessionAffinityFormat      string `json:"sessionAffinityFormat,omitempty"`
	PromptCacheKeyMode         string `json:"promptCacheKeyMode,omitempty"`

	// openai-completions.
	SupportsStore                               *bool                      `json:"supportsStore,omitempty"`
	SupportsReasoningEffort                     *bool                      `json:"supportsReasoningEffort,omitempty"`
	SupportsUsageInStreaming                    *bool                      `json:"supportsUsageInStreaming,omitempty"`
	SupportsFinishReason                        *bool                      `json:"supportsFinishReason,omitempty"`
	MaxTokensField                              string                     `json:"maxTokensField,omitempty"`
	RequiresToolResultName                      bool                       `json:"requiresToolResultName,omitempty"`
	RequiresAssistantAfterToolResult            bool                       `json:"requiresAssistantAfterToolResult,omitempty"`
	RequiresNonNullAssistantContent             bool                       `json:"requiresNonNullAssistantContent,omitempty"`
	RequiresToolsWithToolHistory                bool                       `json:"requiresToolsWithToolHistory,omitempty"`
	RequiresThinkingAsText                      bool                       `json:"requiresThinkingAsText,omitempty"`
	RequiresReasoningContentOnAssistantMessages *bool                      `json:"requiresReasoningContentOnAssistantMessages,omitempty"`
	ThinkingFormat                              string                     `json:"thinkingFormat,omitempty"`
	ChatTemplateKwargs                          map[string]json.RawMessage `json:"chatTemplateKwargs,omitempty"`
	ChatTemplateArgs                            map[string]json.RawMessage `json:"chatTemplateArgs,omitempty"`
	ThinkingTokenBudgetField                    string                     `json:"thinkingTokenBudgetField,omitempty"`
	SupportsThinkingTokenBudget                 bool                       `json:"supportsThinkingTokenBudget,omitempty"`
	OpenRouterRouting                           json.RawMessage            `json:"openRouterRouting,omitempty"`
	VercelGatewayRouting                        json.RawMessage            `json:"vercelGatewayRouting,omitempty"`
	ZaiToolStream                               bool                       `json:"zaiToolStream,omitempty"`
	CacheControlFormat                          string                     `json:"cacheControlFormat,omitempty"`
	VLLMPriority                                *float64                   `json:"vllmPriority,omitempty"`

	// openai-responses.
	SupportsMaxOutputTokens         *bool `json:"supportsMaxOutputTokens,omitempty"`
	SupportsExplicitPromptCacheMode bool  `json:"supportsExplicitPromptCacheMode,omitempty"`

	// anthropic-messages.
	SupportsEagerToolInputStreaming *bool           `json:"supportsEagerToolInputStreaming,omitempty"`
	SupportsCacheControlOnTools     *bool           `json:"supportsCacheControlOnTools,omitempty"`
	ForceAdaptiveThinking           *bool           `json:"forceAdaptiveThinking,omitempty"`
	AllowEmptySignature             bool            `json:"allowEmptySignature,omitempty"`
	SupportsMidConvoEffort          *bool           `json:"supportsMidConvoEffort,omitempty"`
	AllowedFallbackModels           []FallbackModel `json:"allowedFallbackModels,omitempty"`

	// bedrock-converse-stream.
	SupportsReasoningReplay *bool `json:"supportsReasoningReplay,omitempty"`
}

// FallbackModel is a model that Anthropic may answer with when the chosen one refuses.
type FallbackModel struct {
	Model string `json:"model"`
	Cost  *Price `json:"cost,omitempty"`
}
