package completions

import (
	"cmp"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// dialect is the compat settings whose defaults depend on the provider.
type dialect struct {
	store, developerRole, effort bool
	breakpoints, longCache       bool
	maxTokensField               string
	thinkingFormat               string
}

func isDeepSeek(t codec.Target) bool { return t.Is("deepseek", "deepseek.com") }

func takesBreakpoints(t codec.Target) bool {
	return t.Model.Compat.CacheControlFormat == "anthropic" || strings.HasPrefix(t.Model.ID, "anthropic/") && t.IsOpenRouter()
}

func dialectOf(t codec.Target) dialect {
	var (
		deepSeek = isDeepSeek(t)
		zai      = t.Is("zai", "api.z.ai", "open.bigmodel.cn") || t.Is("zai-coding-cn")
		moonshot = t.Is("moonshotai", "api.moonshot.") || t.Is("moonshotai-cn")
		together = t.Is("together", "api.together.")
		antLing  = t.Is("ant-ling", "api.ant-ling.com")
		workers  = t.Is("cloudflare-workers-ai", "api.cloudflare.com")
		xai      = t.Is("xai", "api.x.ai")
		// These take none of OpenAI's later additions.
		basic        = together || antLing || t.Is("nvidia", "integrate.api.nvidia.com") || t.Is("cloudflare-ai-gateway", "gateway.ai.cloudflare.com")
		oldMaxTokens = basic || deepSeek || zai || moonshot || t.Is("chutes", "chutes.ai") || t.Is("mistral", "api.mistral.ai")
		noStore      = oldMaxTokens || workers || xai || t.Is("cerebras", "cerebras.ai") || t.Is("opencode", "opencode.ai", "generativelanguage.googleapis.com")
	)
	format, limit := "openai", "max_completion_tokens"
	switch {
	case deepSeek || antLing:
		format = "deepseek"
	case zai:
		format = "zai"
	case together:
		format = "together"
	case t.IsOpenRouter():
		format = "openrouter"
	}
	if oldMaxTokens {
		limit = "max_tokens"
	}
	c := &t.Model.Compat
	return dialect{
		store:          codec.Or(c.SupportsStore, !noStore),
		developerRole:  codec.Or(c.SupportsDeveloperRole, t.Is("openai", "api.openai.com")),
		effort:         codec.Or(c.SupportsReasoningEffort, !basic && !xai && !zai && !moonshot),
		breakpoints:    takesBreakpoints(t),
		longCache:      t.LongCache && codec.Or(c.SupportsLongCacheRetention, !basic && !workers),
		maxTokensField: cmp.Or(c.MaxTokensField, limit),
		thinkingFormat: cmp.Or(c.ThinkingFormat, format),
	}
}
