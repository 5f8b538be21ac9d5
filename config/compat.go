package config

import "encoding/json"

// Compat holds the ways in which a server departs from its wire protocol, as
// the compat object of Pi's models.json states them. A nil or empty field is
// unstated, and the protocol then goes by the model and its provider.
// Pi's other keys permit features that pi-dsh does not use, so they change nothing.
type Compat struct {
	// Shared by several protocols.

	// A reasoning model's system prompt goes as developer, not system.
	SupportsDeveloperRole *bool `json:"supportsDeveloperRole,omitempty"`
	// Tools say "strict": false.
	SupportsStrictMode *bool `json:"supportsStrictMode,omitempty"`
	// False ignores PI_CACHE_RETENTION.
	SupportsLongCacheRetention *bool `json:"supportsLongCacheRetention,omitempty"`
	// Headers, in the format below, keep a session on one replica.
	SendSessionAffinityHeaders *bool  `json:"sendSessionAffinityHeaders,omitempty"`
	SessionAffinityFormat      string `json:"sessionAffinityFormat,omitempty"`
	// Whether prompt_cache_key is sent: auto, enabled or disabled.
	PromptCacheKeyMode string `json:"promptCacheKeyMode,omitempty"`

	// openai-completions.

	// False leaves out store.
	SupportsStore *bool `json:"supportsStore,omitempty"`
	// False leaves out reasoning_effort.
	SupportsReasoningEffort *bool `json:"supportsReasoningEffort,omitempty"`
	// False leaves out stream_options.
	SupportsUsageInStreaming *bool `json:"supportsUsageInStreaming,omitempty"`
	// False takes a clean end of the stream as the end of the reply, and ignores the label of a tool call on a reply that has none.
	SupportsFinishReason *bool `json:"supportsFinishReason,omitempty"`
	// Either max_completion_tokens or max_tokens.
	MaxTokensField string `json:"maxTokensField,omitempty"`
	// A tool's result gets its name.
	RequiresToolResultName bool `json:"requiresToolResultName,omitempty"`
	// A short reply goes between results and a user's message.
	RequiresAssistantAfterToolResult bool `json:"requiresAssistantAfterToolResult,omitempty"`
	// "" is sent in place of null.
	RequiresNonNullAssistantContent bool `json:"requiresNonNullAssistantContent,omitempty"`
	// "tools": [] is sent when none is declared but some were called.
	RequiresToolsWithToolHistory bool `json:"requiresToolsWithToolHistory,omitempty"`
	// Reasoning is replayed as text.
	RequiresThinkingAsText bool `json:"requiresThinkingAsText,omitempty"`
	// A reply without reasoning gets an empty reasoning_content.
	RequiresReasoningContentOnAssistantMessages *bool `json:"requiresReasoningContentOnAssistantMessages,omitempty"`
	// One of openai, openrouter, deepseek, together, baseten, zai, qwen, chat-template, qwen-chat-template and string-thinking.
	ThinkingFormat string `json:"thinkingFormat,omitempty"`
	// Values for the chat-template and baseten formats. {"$var": "thinking.enabled"}, thinking.effort and thinking.budget are filled in.
	ChatTemplateKwargs map[string]json.RawMessage `json:"chatTemplateKwargs,omitempty"`
	ChatTemplateArgs   map[string]json.RawMessage `json:"chatTemplateArgs,omitempty"`
	// The thinking budget is sent in this field, if it is supported.
	ThinkingTokenBudgetField    string `json:"thinkingTokenBudgetField,omitempty"`
	SupportsThinkingTokenBudget bool   `json:"supportsThinkingTokenBudget,omitempty"`
	// Passed on. With it, Claude on OpenRouter uses this protocol too.
	OpenRouterRouting json.RawMessage `json:"openRouterRouting,omitempty"`
	// Passed on, as are zaiToolStream and vllmPriority.
	VercelGatewayRouting json.RawMessage `json:"vercelGatewayRouting,omitempty"`
	ZaiToolStream        bool            `json:"zaiToolStream,omitempty"`
	// "anthropic" adds cache breakpoints.
	CacheControlFormat string   `json:"cacheControlFormat,omitempty"`
	VLLMPriority       *float64 `json:"vllmPriority,omitempty"`
	// Tools that are loaded late go in a system message, as Kimi takes them.
	SupportsMidConvoToolAdditions bool `json:"supportsMidConvoToolAdditions,omitempty"`

	// openai-responses.

	// Tools that are loaded late go in additional_tools items.
	SupportsAdditionalTools bool `json:"supportsAdditionalTools,omitempty"`
	// False leaves out the limit.
	SupportsMaxOutputTokens *bool `json:"supportsMaxOutputTokens,omitempty"`
	// The long cache is asked for with prompt_cache_options.
	SupportsExplicitPromptCacheMode bool `json:"supportsExplicitPromptCacheMode,omitempty"`

	// anthropic-messages.

	// False leaves this field, or the next, off the tools.
	SupportsEagerToolInputStreaming *bool `json:"supportsEagerToolInputStreaming,omitempty"`
	SupportsCacheControlOnTools     *bool `json:"supportsCacheControlOnTools,omitempty"`
	// An effort is sent in place of a budget. It is the default from Claude 4.6 on.
	ForceAdaptiveThinking *bool `json:"forceAdaptiveThinking,omitempty"`
	// Unsigned reasoning is replayed as reasoning, not as text.
	AllowEmptySignature bool `json:"allowEmptySignature,omitempty"`
	// Tools that are loaded late go in tool_addition blocks.
	SupportsMidConvoToolChanges bool `json:"supportsMidConvoToolChanges,omitempty"`
	// The server drops reasoning whose prefix changed, instead of refusing it. It is the default from Claude 5.1 on.
	SupportsMidConvoEffort *bool           `json:"supportsMidConvoEffort,omitempty"`
	AllowedFallbackModels  []FallbackModel `json:"allowedFallbackModels,omitempty"`

	// bedrock-converse-stream.
	SupportsReasoningReplay *bool `json:"supportsReasoningReplay,omitempty"`
}

// FallbackModel is a model that Anthropic may answer with when the chosen one refuses.
type FallbackModel struct {
	Model string `json:"model"`
	Cost  *Price `json:"cost,omitempty"`
}

// TakesLateTools reports whether a tool can be declared in the middle of a conversation, which keeps the provider's cache.
func (m *Model) TakesLateTools() bool {
	switch m.API {
	case APIAnthropicMessages:
		return m.Compat.SupportsMidConvoToolChanges
	case APIOpenAIResponses, APIAzureResponses:
		return m.Compat.SupportsAdditionalTools
	case APIOpenAICompletions:
		return m.Compat.SupportsMidConvoToolAdditions
	}
	return false
}
