package modeltest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

const (
	geminiLevel  = "generationConfig.thinkingConfig.thinkingLevel"
	geminiBudget = "generationConfig.thinkingConfig.thinkingBudget"

	opus55Changes = "https://platform.claude.com/docs/en/models/opus-5-5/whats-new-opus-5-5"
	kimiLevels    = "https://docs.rs/synaps-engine/0.11.0/src/agent_engine/runtime/openai/catalog/kimi.rs.html"

	// Aggregators translate a level into one that the model has; a company's gateway passes it on.
	gateway   = "|gateway"
	kimiHosts = "moonshotai.*|kimi-coding|opencode.*" + gateway
)

// settings reads the model's own parameters, which Bedrock takes in a field of their own.
func (r *Request) settings(paths ...string) []gjson.Result {
	if r.fields == nil {
		r.fields = gjson.ParseBytes(r.Body).Map() // so that no lookup reads the conversation again
		if r.API == Converse {
			r.fields = r.fields["additionalModelRequestFields"].Map()
		}
	}
	values := make([]gjson.Result, len(paths))
	for i, path := range paths {
		name, rest, nested := strings.Cut(path, ".")
		if values[i] = r.fields[name]; nested {
			values[i] = values[i].Get(rest)
		}
	}
	return values
}

// Effort is the reasoning effort that a request names in any protocol or dialect:
// "none" if it turns thinking off, and empty if it names no effort.
func (r *Request) Effort() string {
	fields := r.settings("thinking.type", "enable_thinking", "reasoning.enabled", geminiBudget, "output_config.effort", "reasoning.effort", "reasoning_effort", geminiLevel)
	if fields[0].Str == "disabled" || fields[1].Type == gjson.False || fields[2].Type == gjson.False || fields[3].Raw == "0" {
		return "none"
	}
	return cmp.Or(fields[4].Str, fields[5].Str, fields[6].Str, strings.ToLower(fields[7].Str))
}

func onlyEfforts(efforts string) func(*Request) string {
	return func(r *Request) string {
		effort := r.Effort()
		return complainIf(effort != "" && !slices.Contains(strings.Fields(efforts), effort), "Unsupported value: the effort '%s'. Supported values are: %s", effort, efforts)
	}
}

func alwaysThinks(r *Request) string {
	return complainIf(r.Effort() == "none", "Reasoning is mandatory for this model and cannot be disabled.")
}

func withoutThinkingType(kind string) func(*Request) string {
	return func(r *Request) string {
		return complainIf(r.settings("thinking.type")[0].Str == kind, `"thinking.type.%s" is not supported for this model`, kind)
	}
}

// thinkingRules say how each model may be asked to think.
func thinkingRules() []rule {
	return []rule{{
		name: "Claude always thinks", source: opus55Changes + "; https://platform.claude.com/docs/zh-CN/models/fable-5/migration-guide",
		models: `claude-(opus-5[-.]5|fable|mythos-5)`, check: alwaysThinks,
	}, {
		name: "Sonnet 5.5 has another word for off", source: "https://platform.claude.com/docs/ja/build-with-claude/thinking/turn-off/troubleshooting",
		models: `claude-sonnet-5[-.]5`, check: withoutThinkingType("disabled"),
	}, {
		name: "Claude takes no budget", source: "https://docs.perplexity.ai/docs/orchestrator/reasoning-and-caching; " + opus55Changes,
		models: `claude-((opus|sonnet)-5[-.]5|fable|mythos-5)`, check: withoutThinkingType("enabled"),
	}, {
		name: "Haiku 4.5 is not adaptive", source: "https://docs.perplexity.ai/docs/orchestrator/reasoning-and-caching",
		models: `claude-haiku-4[-.]5`, check: withoutThinkingType("adaptive"),
	}, {
		name: "Claude 4.6 efforts", source: "https://github.com/AntSeed/antseed/pull/1040",
		api: config.APIAnthropicMessages, models: `claude-(opus|sonnet)-4[-.]6`, check: onlyEfforts("none low medium high max"),
	}, {
		name: "GPT-6 efforts", source: "https://github.com/BerriAI/litellm-docs/pull/1173; " + piData + "openai.json",
		api: config.APIOpenAIResponses, models: `gpt-6(-astra|\.[12]-sol)`, check: onlyEfforts("low medium high xhigh max"),
	}, {
		name: "GPT-5.1 and later have no minimal", source: "https://github.com/anomalyco/opencode/issues/4451; https://github.com/bolna-ai/bolna/pull/852",
		hosts: "openai" + gateway, models: `gpt-5\.[1246]`, check: onlyEfforts("none low medium high xhigh max"),
	}, {
		name: "gpt-oss efforts", source: "https://github.com/theopenco/llmgateway/pull/3422; " + piData + "cerebras.json",
		hosts: "groq|cerebras", models: `gpt-oss`, check: onlyEfforts("low medium high"),
	}, {
		name: "mandatory reasoning at OpenRouter", source: "https://github.com/elie222/rakazo/issues/114; https://github.com/musistudio/claude-code-router/issues/1215; " + piData + "openrouter.json",
		hosts: "openrouter", models: `gemini-3\.[57]-flash$|gemini-3\.1-pro|minimax-m2\.5|kimi-k2\.7-code|gpt-6\.2-sol`, check: alwaysThinks,
	}, {
		name: "Gemini has no minimal", source: "https://github.com/checkmarble/llmberjack/pull/14; " + piData + "google.json",
		api: config.APIGoogle, models: `gemini-(3\.1-pro|3\.[78]-flash$|4-argon)`, check: onlyEfforts("low medium high"),
	}, {
		name: "Gemini 2.5 Pro always thinks", source: "https://github.com/juspay/neurolink/pull/1707",
		api: config.APIGoogle, models: `gemini-2\.5-pro`, check: alwaysThinks,
	}, {
		name: "Gemini 2 takes no level", source: "https://github.com/juspay/neurolink/pull/1707",
		api: config.APIGoogle, models: `gemini-2`, check: withoutFields(geminiLevel),
	}, {
		// Moonshot ignores any other word, which leaves the user paying for "max" unawares.
		name: "Kimi K3 efforts", source: kimiLevels + "; " + piData + "kimi-coding.json",
		api: config.APIOpenAICompletions, hosts: kimiHosts, models: `kimi-k3|^k3|^kimi-for-coding$`, check: onlyEfforts("low high max"),
	}, {
		name: "Kimi K2.7 always thinks", source: kimiLevels,
		hosts: kimiHosts, models: `kimi-k2\.7-code`, check: alwaysThinks,
	}, {
		name: "GLM-5.3 efforts", source: "https://github.com/OpenWhispr/openwhispr/pull/2019; " + piData + "zai.json",
		api: config.APIOpenAICompletions, hosts: "zai.*|baseten" + gateway, models: `glm-5\.3`, check: onlyEfforts("low high max"),
	}, {
		name: "Grok 4.7 efforts", source: piData + "xai.json",
		hosts: "xai", models: `grok-4\.7`, check: onlyEfforts("low medium high xhigh"),
	}, {
		name: "Mistral efforts", source: piData + "mistral.json",
		hosts: "mistral", models: `mistral-medium-latest`, check: onlyEfforts("none high"),
	}}
}
