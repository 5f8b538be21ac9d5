package modeltest

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

// boundModels sign a thinking block together with all that came before it.
const boundModels = `claude-[a-z]+-(5[-.][1-9]|[6-9])\b`

var bindsSignatures = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(boundModels) })

// replayRules say how earlier replies must be sent back.
func replayRules() []rule {
	return []rule{{
		name: "signature bound to its prefix", source: "https://platform.claude.com/docs/build-with-claude/preserved-thinking; https://github.com/anomalyco/opencode/issues/48637",
		models: boundModels, check: checkBinding,
	}, {
		name: "Gemini's calls are signed", source: "https://ai.google.dev/gemini-api/docs/thought-signatures",
		api: config.APIGoogle, models: `gemini-[3-9]`, check: checkSignedCalls,
	}, {
		name:   "reasoning_content comes back",
		source: "https://github.com/earendil-works/pi/issues/3636; https://github.com/VicBilibily/GCMP/issues/171; " + piData + "kimi-coding.json",
		api:    config.APIOpenAICompletions, hosts: "deepseek|xiaomi.*|moonshotai.*|kimi-coding" + gateway, models: `deepseek-v4|mimo-v2|kimi-k3|^k3|^kimi-for-coding$`,
		check: eachMessage(func(r *Request, _ int, m *Message) string {
			missing := len(m.Calls) > 0 && gjson.Get(m.Raw, "reasoning_content").Type != gjson.String && r.Effort() != "none"
			return complainIf(missing, "The `reasoning_content` in the thinking mode must be passed back to the API.")
		}),
	}, {
		name: "reasoning_content is unknown", source: "https://github.com/egoist/chatwise-releases/issues/1442; users quote the same words from Groq",
		hosts: "groq|cerebras",
		check: eachMessage(func(_ *Request, _ int, m *Message) string {
			return complainIf(gjson.Get(m.Raw, "reasoning_content").Exists(), "property 'reasoning_content' is unsupported")
		}),
	}, {
		name: "Mistral's call ids", source: "https://github.com/karthink/gptel/issues/1203", hosts: "mistral",
		check: eachMessage(func(_ *Request, _ int, m *Message) string {
			wrong := m.Role == ToolResult && (len(m.CallID) != 9 || strings.ContainsAny(m.CallID, "_-"))
			return complainIf(wrong, "Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", m.CallID)
		}),
	}, {
		name: "Mistral's order of roles", source: "https://github.com/datapizza-labs/datapizza-ai/issues/98", hosts: "mistral",
		check: eachMessage(func(r *Request, i int, m *Message) string {
			return complainIf(i > 0 && m.Role == User && r.Messages[i-1].Role == ToolResult, "Unexpected role 'user' after role 'tool'")
		}),
	}}
}

func checkBinding(r *Request) string {
	if r.settings("thinking.block_binding.prefix_mismatch_behavior")[0].Str == "drop_block" {
		return ""
	}
	return eachMessage(func(r *Request, i int, m *Message) string {
		_, prefix, _ := strings.Cut(m.Signature, ".")
		return complainIf(m.Signature != "" && prefix != r.prefixes()[i], "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
	})(r)
}

// checkSignedCalls looks at the current turn, which begins at the user's last message.
func checkSignedCalls(r *Request) string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == User {
			break
		}
		if len(m.Calls) > 0 && gjson.Get(m.Raw, "parts.#(functionCall).thoughtSignature").Str == "" {
			return "Function call is missing a thought_signature in functionCall parts."
		}
	}
	return ""
}
