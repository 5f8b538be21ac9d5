package wire

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// Each row is part of a model in models.json, and what a request then holds.
// The conversation is a prompt, a call, its result and another prompt.
func TestSettingsShapeTheRequest(t *testing.T) {
	t.Parallel()
	const marker = `{"type":"ephemeral"}`
	type want = []string
	for _, tt := range []struct {
		api, level, model string
		want              want
	}{
		{completionsAPI, "high", `{}`, want{"reasoning_effort", `"high"`, "max_completion_tokens", "32000", "messages.0.role", `"system"`, "store", "false", "messages.2.content", "null", "messages.2.reasoning_content", "", "prompt_cache_key", ""}},
		{completionsAPI, "high", `{"reasoning":false}`, want{"reasoning_effort", ""}},
		{completionsAPI, "off", `{"thinkingLevelMap":{"off":null,"minimal":"tiny"}}`, want{"reasoning_effort", `"tiny"`}},
		{completionsAPI, "low", `{"provider":"deepseek"}`, want{"thinking.type", `"enabled"`, "max_tokens", "32000", "store", "", "messages.2.reasoning_content", `""`}},
		{completionsAPI, "off", `{"provider":"deepseek","compat":{"requiresReasoningContentOnAssistantMessages":false}}`, want{"thinking.type", `"disabled"`, "messages.2.reasoning_content", ""}},
		{completionsAPI, "low", `{"provider":"openrouter","id":"anthropic/x","compat":{"openRouterRouting":{"only":["a"]}}}`, want{"reasoning.effort", `"low"`, "reasoning_effort", "", "provider.only.0", `"a"`,
			"messages.0.content.0.cache_control", marker, "messages.4.content.0.cache_control", marker, "header X-Session-Id", "session-1"}},
		{completionsAPI, "low", `{"provider":"zai","compat":{"zaiToolStream":true}}`, want{"thinking.clear_thinking", "false", "reasoning_effort", "", "tool_stream", "true"}},
		{completionsAPI, "low", `{"provider":"together"}`, want{"reasoning.enabled", "true"}},
		{completionsAPI, "low", `{"provider":"mistral"}`, want{"messages.4.role", `"assistant"`, "max_tokens", "32000"}},
		{completionsAPI, "off", `{"compat":{"thinkingFormat":"qwen"}}`, want{"enable_thinking", "false"}},
		{completionsAPI, "off", `{"compat":{"thinkingFormat":"string-thinking"}}`, want{"thinking", `"none"`}},
		{completionsAPI, "low", `{"compat":{"thinkingFormat":"qwen-chat-template","thinkingTokenBudgetField":"thinking_budget"}}`, want{"chat_template_kwargs", `{"enable_thinking":true,"preserve_thinking":true}`, "thinking_budget", "2048"}},
		{completionsAPI, "low", `{"compat":{"thinkingFormat":"chat-template","chatTemplateKwargs":{"a":1,"b":{"$var":"thinking.budget"},"e":{"$var":"thinking.effort"}}}}`, want{"chat_template_kwargs", `{"a":1,"b":2048,"e":"low"}`}},
		{completionsAPI, "off", `{"compat":{"thinkingFormat":"baseten","chatTemplateArgs":{"a":{"$var":"thinking.enabled"},"b":{"$var":"thinking.enabled","omitWhenOff":true}}}}`, want{"chat_template_args", `{"a":false}`}},
		{completionsAPI, "low", `{"compat":{"supportsDeveloperRole":true,"supportsUsageInStreaming":false,"supportsStrictMode":true,"requiresToolResultName":true,"requiresAssistantAfterToolResult":true,"promptCacheKeyMode":"enabled","vllmPriority":0,"sendSessionAffinityHeaders":true,"vercelGatewayRouting":{"order":["a"]}}}`,
			want{"messages.#.role", `["developer","user","assistant","tool","assistant","user"]`, "stream_options", "", "tools.0.function.strict", "false", "messages.2.content", `""`, "messages.3.name", `"bash"`,
				"prompt_cache_key", `"session-1"`, "priority", "0", "header Session_id", "session-1", "header X-Session-Affinity", "session-1", "providerOptions.gateway.order.0", `"a"`}},
		{completionsAPI, "low", `{"samplingParams":{"top_p":1,"store":true},"samplingParamsByThinkingLevel":{"low":{"top_p":0.5}}}`, want{"top_p", "0.5", "store", "true"}},

		{anthropicAPI, "high", `{"id":"claude-sonnet-4-20250514"}`, want{"thinking.budget_tokens", "16384", "header Anthropic-Beta", "interleaved-thinking-2025-05-14", "system.0.cache_control", marker,
			"tools.0.cache_control", marker, "messages.0.content.0.cache_control", marker, "messages.2.content.0.cache_control", "", "messages.3.content.0.cache_control", marker}},
		{anthropicAPI, "high", `{"maxTokens":4096}`, want{"thinking.budget_tokens", "3072"}},
		{anthropicAPI, "high", `{"maxTokens":1500}`, want{"thinking.type", `"disabled"`}},
		{anthropicAPI, "minimal", `{"id":"claude-opus-4-6"}`, want{"thinking.type", `"adaptive"`, "output_config.effort", `"low"`}},
		{anthropicAPI, "high", `{"compat":{"supportsMidConvoEffort":true}}`, want{"thinking.block_binding.prefix_mismatch_behavior", `"drop_block"`}},
		{anthropicAPI, "off", `{"compat":{"supportsEagerToolInputStreaming":false,"supportsCacheControlOnTools":false,"allowedFallbackModels":[{"provider":"p","model":"m"}]}}`,
			want{"tools.0.eager_input_streaming", "", "tools.0.cache_control", "", "fallbacks", `[{"model":"m"}]`, "header Anthropic-Beta", "fine-grained-tool-streaming-2025-05-14,server-side-fallback-2026-07-01"}},

		{responsesAPI, "high", `{}`, want{"reasoning", `{"effort":"high","summary":"auto"}`, "store", "false", "include.0", `"reasoning.encrypted_content"`, "input.0.role", `"developer"`, "tools.0.strict", "false", "prompt_cache_key", `"session-1"`}},
		{responsesAPI, "off", `{"compat":{"supportsDeveloperRole":false,"supportsMaxOutputTokens":false,"promptCacheKeyMode":"disabled","sessionAffinityFormat":"openai-nosession"}}`,
			want{"reasoning", `{"effort":"none"}`, "input.0.role", `"system"`, "max_output_tokens", "", "prompt_cache_key", "", "header Session-Id", "", "header X-Client-Request-Id", "session-1"}},

		{googleAPI, "high", `{"id":"gemini-3.1-pro-preview"}`, want{"generationConfig.thinkingConfig", `{"includeThoughts":true,"thinkingLevel":"HIGH"}`}},
		{googleAPI, "high", `{"id":"gemini-2.5-pro"}`, want{"generationConfig.thinkingConfig.thinkingBudget", "32768", "contents.1.parts.0.functionCall.id", ""}},
		{googleAPI, "off", `{"id":"gemini-2.5-flash"}`, want{"generationConfig.thinkingConfig", `{"thinkingBudget":0}`}},
	} {
		t.Run(tt.api+" "+tt.model, func(t *testing.T) {
			c := newChat(t, tt.api, modeltest.Call("bash", nil), modeltest.Say("ok"))
			if err := json.Unmarshal([]byte(tt.model), c.Model); err != nil {
				t.Fatal(err)
			}
			c.Thinking = config.ThinkingLevel(tt.level)
			c.step()
			c.say("more")
			c.step()
			c.sent(tt.want...)
		})
	}
}

func TestLongCacheAndOwnBudgets(t *testing.T) {
	t.Parallel()
	for api, want := range map[string][]string{
		completionsAPI: {"prompt_cache_retention", `"24h"`},
		responsesAPI:   {"prompt_cache_retention", `"24h"`},
		anthropicAPI:   {"system.0.cache_control.ttl", `"1h"`, "thinking.budget_tokens", "5000"},
		googleAPI:      {"generationConfig.thinkingConfig.thinkingBudget", "5000"},
	} {
		c := newChat(t, api, modeltest.Say("ok"))
		c.client = New(Options{LongCache: true, ThinkingBudgets: map[config.ThinkingLevel]int{config.ThinkingMedium: 5000}})
		c.step()
		c.sent(want...)
	}
}

func TestAServerWithoutFinishReasonsOrToolsMayBeDeclared(t *testing.T) {
	t.Parallel()
	c := newChat(t, completionsAPI, events(delta(`"reasoning":"r"`), calls(`{"function":{"name":"a"}}`)), events(delta(`"content":"hi"`)).Cut())
	c.Tools, c.Model.Compat = nil, config.Compat{SupportsFinishReason: new(false), RequiresToolsWithToolHistory: true, RequiresThinkingAsText: true}
	c.step()
	c.sent("tools", "")
	c.failure(llm.Transient, "broke off")
	c.sent("tools", "[]", "messages.2.content", `"r"`, "messages.2.reasoning", "")
}

func TestTheReplyIsLimitedToWhatFitsTheWindow(t *testing.T) {
	t.Parallel()
	c := newChat(t, completionsAPI, modeltest.Say("ok"))
	c.Model.ContextWindow = 32_000
	c.say(strings.Repeat("word", 20_000))
	c.step()
	if got := c.server.Last().Get("max_completion_tokens").Int(); got < 8000 || got > 12_000 {
		t.Errorf("limit = %d beside 20,000 tokens in a window of 32,000", got)
	}
}
