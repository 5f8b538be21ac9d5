package modeltest

import (
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

const (
	anthropicSDK = "@anthropic-ai/sdk 0.129.0, resources/beta/messages/messages.d.ts"
	openAISDK    = "openai 7.59.0, resources/"
	googleSDK    = "@google/genai 3.6.1, dist/genai.d.ts"
)

// protocolRules hold for every model, so every test meets them.
func protocolRules() []rule {
	return []rule{{
		name: "Messages fields", source: anthropicSDK, api: config.APIAnthropicMessages,
		check: onlyFields("@this", `max_tokens messages model cache_control compaction container context_management diagnostics fallback_credit_token fallbacks
			inference_geo mcp_servers metadata output_config output_format service_tier speed stop_sequences stream system temperature thinking tool_choice tools top_k top_p`),
	}, {
		// Other makers that speak this protocol have words of their own.
		name: "Messages efforts", source: anthropicSDK, api: config.APIAnthropicMessages, hosts: "|anthropic" + gateway,
		check: onlyEfforts("none low medium high xhigh max"),
	}, {
		name: "block binding", source: anthropicSDK + "; https://github.com/anomalyco/opencode/issues/48637",
		check: func(r *Request) string {
			if !r.settings("thinking.block_binding")[0].Exists() {
				return ""
			}
			betas := strings.Join(r.Header.Values("Anthropic-Beta"), ",") + r.settings("anthropic_beta")[0].Raw
			allowed := strings.Contains(betas, "thinking-binding-controls-2026-08-01") && r.Effort() != "none"
			return complainIf(!allowed, "thinking.block_binding needs its beta header, and thinking")
		},
	}, {
		name: "Messages images", source: "https://github.com/anthropics/claude-code/issues/24541", api: config.APIAnthropicMessages,
		check: mostImages(100), limit: true,
	}, {
		name: "Responses fields", source: openAISDK + "responses/responses.d.ts", api: config.APIOpenAIResponses,
		check: onlyFields("@this", `access_programs background background_options context_management conversation image include input instructions max_output_tokens
			max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention
			reasoning safety_identifier service_tier store stream stream_options temperature text tool_choice tools top_logprobs top_p truncation user`),
	}, {
		name: "Responses efforts", source: openAISDK + "shared.d.ts", api: config.APIOpenAIResponses,
		check: onlyEfforts("none minimal low medium high xhigh max"),
	}, {
		name: "Converse needs its tools", source: "https://github.com/onyx-dot-app/onyx/issues/7842", api: Converse,
		check: func(r *Request) string {
			return complainIf(len(r.Tools) == 0 && len(r.Of(ToolResult)) > 0, "The toolConfig field must be defined when using toolUse and toolResult content blocks.")
		},
	}, {
		name: "Claude 4.6 at Bedrock has no block binding", source: "@earendil-works/pi-ai 1.10.0, dist/api/bedrock-converse-stream.js",
		api: Converse, models: `claude-(opus|sonnet)-4-6`, check: withoutFields("additionalModelRequestFields.thinking.block_binding"),
	}, {
		name: "Gemini levels", source: googleSDK + "; " + piData + "google.json", api: config.APIGoogle,
		check: func(r *Request) string {
			level, known := r.Get(geminiLevel), []string{"MINIMAL", "LOW", "MEDIUM", "HIGH"}
			if strings.Contains(r.Model, "gemini-4") {
				known = append(known, "XHIGH") // newer than the SDK
			}
			return complainIf(level.Exists() && !slices.Contains(known, strings.ToUpper(level.Str)), "Invalid value at thinking_level: %s", level)
		},
	}}
}
