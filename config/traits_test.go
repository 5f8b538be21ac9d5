package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAKnownModelKeepsItsTraitsBehindAGateway(t *testing.T) {
	c, warnings := catalog(t, "models.json", `{"providers": {
	  "claude": {"baseUrl": "http://gateway.invalid", "api": "anthropic-messages", "models": [
	    {"id": "claude-opus-5-5"}, {"id": "us.anthropic.claude-opus-5-5-v1:0"}, {"id": "team/prod-claude-opus-5.5"},
	    {"id": "claude-opus-5-9", "reasoning": true}, {"id": "claude-fable-5", "reasoning": false}]},
	  "chat": {"baseUrl": "http://gateway.invalid/v1", "api": "openai-completions", "models": [
	    {"id": "deepseek-v4-pro"}, {"id": "deepseek-ai/DeepSeek-V4-Pro"}, {"id": "deepseek-coder:6.7b"}]},
	  "second-account": {"baseUrl": "https://openrouter.ai/api/v1", "api": "openai-completions", "models": [{"id": "deepseek/deepseek-v4-pro"}]},
	  "anthropic": {"baseUrl": "http://gateway.invalid", "models": [{"id": "claude-sonnet-5-5", "maxTokens": 9000}]}}}`)
	if len(warnings) > 0 {
		t.Fatal(warnings)
	}
	for _, id := range []string{"claude-opus-5-5", "us.anthropic.claude-opus-5-5-v1:0", "team/prod-claude-opus-5.5", "claude-opus-5-9"} {
		if m := c.Find("claude", id); m.ClampThinking(ThinkingOff) != ThinkingLow || m.Cost != nil || m.ContextWindow != 128000 {
			t.Errorf("%+v", m)
		}
	}
	if m := c.Find("claude", "claude-fable-5"); m.Reasoning || m.Compat.AllowedFallbackModels != nil || !slices.Contains(m.Input, "image") {
		t.Errorf("what the user states should win: %+v", m)
	}
	for route, want := range map[string]string{
		"chat deepseek-v4-pro":                    `"deepseek" true`,
		"chat deepseek-ai/DeepSeek-V4-Pro":        `"" true`,
		"chat deepseek-coder:6.7b":                `"" false`,
		"second-account deepseek/deepseek-v4-pro": `"openrouter" true`,
	} {
		provider, id, _ := strings.Cut(route, " ")
		compat := c.Find(provider, id).Compat
		if got := fmt.Sprintf("%q %v", compat.ThinkingFormat, compat.RequiresReasoningContentOnAssistantMessages != nil); got != want {
			t.Errorf("%s: %s, want %s", route, got, want)
		}
	}
	if m := c.Find("anthropic", "claude-sonnet-5-5"); m.BaseURL != "http://gateway.invalid" || m.MaxTokens != 9000 || m.Cost == nil {
		t.Errorf("a built-in model should keep its price: %+v", m)
	}
}

func TestAnExactIDBeatsAFuzzyMatch(t *testing.T) {
	c, _ := catalog(t, "models.json", `{"providers": {"own": {"baseUrl": "http://own.invalid/v1", "api": "openai-completions",
	  "models": [{"id": "gemini-3.1-pro-preview-customtools"}]}}}`)
	for _, name := range []string{"GEMINI_API_KEY", "ANTHROPIC_API_KEY", "OPENROUTER_API_KEY"} {
		t.Setenv(name, "k")
	}
	for pattern, want := range map[string]string{
		"google/gemini-3.1-pro-preview":     "google/gemini-3.1-pro-preview",
		"own/gemini-3.1-pro-preview":        "own/gemini-3.1-pro-preview",
		"own/customtools":                   "own/gemini-3.1-pro-preview-customtools",
		"openrouter/gemini-3.1-pro-preview": "openrouter/google/gemini-3.1-pro-preview",
		"gpt-5":                             "openrouter/openai/gpt-5",
		"anthropic/claude-opus-5.5":         "anthropic/claude-opus-5-5",
		"anthropic/opus":                    "anthropic/claude-opus-5-5",
		"openrouter/claude-opus":            "openrouter/",
	} {
		choice, err := c.Resolve("", pattern)
		if err != nil {
			t.Errorf("%s: %v", pattern, err)
		} else if got := choice.Model.Route(); got != want && (!strings.HasSuffix(want, "/") || strings.Contains(got, ":")) {
			t.Errorf("%s gives %s, want %s", pattern, got, want)
		}
	}
	for _, m := range c.Available() {
		if choice, err := c.Resolve("", m.Route()); err != nil || choice.Model != m {
			t.Errorf("%s gives %+v, %v", m.Route(), choice.Model, err)
		}
	}
}

func TestTheCatalogListsEveryDefaultModel(t *testing.T) {
	c, _ := catalog(t)
	for _, b := range builtins() {
		if listed := c.listed(b); b.defaultModel != "" && (len(listed) == 0 || listed[0].ID != b.defaultModel) {
			t.Errorf("%s does not list %s; choose its new default in builtin.go", b.id, b.defaultModel)
		}
	}
}

func TestAZeroInTheDataIsNotAlwaysFree(t *testing.T) {
	c, _ := catalog(t)
	if m := c.Find("openrouter", "openrouter/auto"); m.Cost != nil {
		t.Errorf("a router costs %+v", m.Cost)
	}
	if m := c.Find("qwen-token-plan", "qwen3.8-max"); m.Cost == nil || m.Cost.Input != 0 {
		t.Errorf("a flat-rate plan costs %+v", m.Cost)
	}
	price := c.Find("xai", "grok-4.7").Cost
	if short, long := price.For(1000), price.For(400_000); long.Input <= short.Input || long.CacheWrite < long.Input {
		t.Errorf("a long request costs %+v, a short one %+v", long, short)
	}
}

func TestAResellerCannotSwitchOffAClosedModelsThinking(t *testing.T) {
	c, _ := catalog(t)
	for _, provider := range []string{"openrouter", "vercel-ai-gateway"} {
		if m := c.Find(provider, "google/gemini-3.1-pro-preview"); m.ClampThinking(ThinkingOff) == ThinkingOff {
			t.Errorf("%s offers %v", m.Route(), m.ThinkingLevels())
		}
	}
}

func TestOpenRouterRoutingHoldsForClaude(t *testing.T) {
	c, _ := catalog(t, "models.json", `{"providers": {"openrouter": {"compat": {"openRouterRouting": {"zdr": true}}}}}`)
	if m := c.Find("openrouter", "anthropic/claude-opus-5.5"); m.API != APIOpenAICompletions || m.BaseURL != "https://openrouter.ai/api/v1" {
		t.Errorf("%+v", m)
	}
}

func TestAKeyWithoutItsAccountSaysWhatIsMissing(t *testing.T) {
	c, _ := catalog(t)
	t.Setenv("CLOUDFLARE_API_KEY", "k")
	t.Setenv("CLOUDFLARE_ACCOUNT_ID", "")
	_, _, err := c.Choose(Selection{}, DefaultSettings())
	mentions(t, err, "CLOUDFLARE_ACCOUNT_ID")
}
