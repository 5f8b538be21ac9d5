package modeltest

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

// hostRules are the fields, headers, schemas and limits of particular providers.
func hostRules() []rule {
	return []rule{{
		name: "OpenCode's session header", source: "https://github.com/webbrain-one/webbrain/issues/3031", hosts: "opencode.*",
		check: func(r *Request) string {
			return complainIf(r.Header.Get("X-Opencode-Session") == "", "Request is missing x-opencode-session and cannot be routed efficiently.")
		},
	}, {
		name: "OpenCode's images", source: "https://github.com/anomalyco/opencode/issues/47721", hosts: "opencode.*",
		check: mostImages(50), limit: true,
	}, {
		name: "Mistral's fields", source: "https://github.com/Gitlawb/openclaude/issues/739", hosts: "mistral",
		check: withoutFields("store", "max_completion_tokens"),
	}, {
		name: "Cerebras's fields", source: "https://github.com/Gitlawb/openclaude/issues/740", hosts: "cerebras",
		check: withoutFields("store"),
	}, {
		name: "the developer role is OpenAI's", source: "@earendil-works/pi-ai 1.10.0, dist/api/openai-completions.js",
		api: config.APIOpenAICompletions, models: `deepseek|glm|kimi|qwen|mimo|mistral|nemotron`,
		check: func(r *Request) string {
			return complainIf(r.Get("messages.0.role").Str == "developer", "the role 'developer' is unknown")
		},
	}, {
		name: "GPT-6 reasons with tools only in Responses", source: "https://github.com/onyx-dot-app/onyx/issues/15008",
		api: config.APIOpenAICompletions, hosts: "openai", models: `gpt-6`,
		check: func(r *Request) string {
			return complainIf(len(r.Tools) > 0 && r.Effort() != "none", "Function tools with reasoning_effort are not supported in /v1/chat/completions.")
		},
	}, {
		// Aggregators pass the schema on, and Moonshot's answer back.
		name:   "Moonshot's schemas",
		source: "https://github.com/MoonshotAI/kimi-cli/pull/2030; https://github.com/vercel/ai/pull/18921; https://github.com/can1357/oh-my-pi/issues/5952",
		api:    config.APIOpenAICompletions, hosts: kimiHosts + "|openrouter", models: `kimi|^k3`,
		check: func(r *Request) string {
			for _, tool := range r.Tools {
				if flaw := moonshotFlaw(tool.Name, gjson.ParseBytes(tool.Parameters)); flaw != "" {
					return "tools.function.parameters is not a valid moonshot flavored json schema: " + flaw
				}
			}
			return ""
		},
	}}
}

func moonshotFlaw(path string, schema gjson.Result) (flaw string) {
	typed, union, items := schema.Get("type").Exists(), schema.Get("anyOf"), schema.Get("items")
	switch {
	case !schema.IsObject():
		return path + ": a schema must be an object"
	case typed && union.Exists():
		return path + ": when using anyOf, type should be defined in anyOf items instead of the parent schema"
	case !typed && !union.Exists() && !schema.Get("$ref").Exists():
		return path + ": type is not defined"
	case items.Exists():
		flaw = moonshotFlaw(path+".items", items)
	}
	for _, children := range []gjson.Result{schema.Get("properties"), union} {
		children.ForEach(func(key, child gjson.Result) bool {
			flaw = cmp.Or(flaw, moonshotFlaw(fmt.Sprint(path, ".", key), child))
			return flaw == ""
		})
	}
	return flaw
}
