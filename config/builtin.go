package config

import (
	"slices"
	"strings"

	"charm.land/catwalk/pkg/catwalk"
)

// builtin is a provider that needs no entry in models.json. Ids and variables are Pi's.
type builtin struct {
	id, name    string
	api         string
	baseURL     string
	keyVariable string
	// catalogID names the provider in catwalk's data, if it is there.
	catalogID string
	// urlVariable marks a local server, which needs no key and lists its own models.
	urlVariable string
}

// builtins are in the order in which a default model is chosen.
func builtins() []builtin {
	const chat, responses, messages = APIOpenAICompletions, APIOpenAIResponses, APIAnthropicMessages
	return []builtin{
		{"anthropic", "Anthropic", messages, "https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic", ""},
		{"openai", "OpenAI", responses, "https://api.openai.com/v1", "OPENAI_API_KEY", "openai", ""},
		{"deepseek", "DeepSeek", chat, "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek", ""},
		{"google", "Google Gemini", APIGoogle, "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", "gemini", ""},
		{"openrouter", "OpenRouter", chat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter", ""},
		{"vercel-ai-gateway", "Vercel AI Gateway", messages, "https://ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY", "vercel", ""},
		{"xai", "xAI", responses, "https://api.x.ai/v1", "XAI_API_KEY", "xai", ""},
		{"groq", "Groq", chat, "https://api.groq.com/openai/v1", "GROQ_API_KEY", "groq", ""},
		{"cerebras", "Cerebras", chat, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "cerebras", ""},
		{"zai", "Z.ai", chat, "https://api.z.ai/api/coding/paas/v4", "ZAI_API_KEY", "zai", ""},
		{"zai-coding-cn", "Z.ai (China)", chat, "https://open.bigmodel.cn/api/coding/paas/v4", "ZAI_CODING_CN_API_KEY", "zhipu-coding", ""},
		{"minimax", "MiniMax", messages, "https://api.minimax.io/anthropic", "MINIMAX_API_KEY", "minimax", ""},
		{"minimax-cn", "MiniMax (China)", messages, "https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY", "minimax-china", ""},
		{"moonshotai", "Moonshot AI", chat, "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "moonshot", ""},
		{"moonshotai-cn", "Moonshot AI (China)", chat, "https://api.moonshot.cn/v1", "MOONSHOT_API_KEY", "moonshot", ""},
		{"huggingface", "Hugging Face", chat, "https://router.huggingface.co/v1", "HF_TOKEN", "huggingface", ""},
		{"fireworks", "Fireworks", chat, "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", "fireworks", ""},
		{"baseten", "Baseten", chat, "https://inference.baseten.co/v1", "BASETEN_API_KEY", "baseten", ""},
		{"opencode", "OpenCode Zen", chat, "https://opencode.ai/zen/v1", "OPENCODE_API_KEY", "opencode-zen", ""},
		{"opencode-go", "OpenCode Go", chat, "https://opencode.ai/zen/go/v1", "OPENCODE_API_KEY", "opencode-go", ""},
		{"kimi-coding", "Kimi For Coding", chat, "https://api.kimi.com/coding/v1", "KIMI_API_KEY", "kimi-coding", ""},

		{"together", "Together AI", chat, "https://api.together.ai/v1", "TOGETHER_API_KEY", "", ""},
		{"nvidia", "NVIDIA NIM", chat, "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", "", ""},
		{"mistral", "Mistral", chat, "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "", ""},
		{"meta", "Meta", responses, "https://api.meta.ai/v1", "META_API_KEY", "", ""},
		{"ant-ling", "Ant Ling", chat, "https://api.ant-ling.com/v1", "ANT_LING_API_KEY", "", ""},
		{"xiaomi", "Xiaomi MiMo", chat, "https://api.xiaomimimo.com/v1", "XIAOMI_API_KEY", "", ""},
		{"qwen-token-plan", "Qwen Token Plan", chat, "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1", "QWEN_TOKEN_PLAN_TEAM_API_KEY", "", ""},

		{"llama.cpp", "llama.cpp", chat, "http://127.0.0.1:9931", "LLAMA_API_KEY", "", "LLAMA_BASE_URL"},
		{"ollama", "Ollama", chat, "http://127.0.0.1:11434", "OLLAMA_API_KEY", "", "OLLAMA_HOST"},

		// Known only so that they are refused by name.
		{id: "amazon-bedrock", api: "bedrock-converse-stream"},
		{id: "azure", api: "azure-openai-responses"},
		{id: "google-vertex", api: "google-vertex"},
		{id: "google-ai-ultra", api: "google-interactions"},
		{id: "openai-codex", api: "openai-codex-responses"},
		{id: "github-copilot", api: "GitHub Copilot"},
		{id: "radius", api: "pi-messages"},
	}
}

// catalogModels returns the provider's models from the embedded catalog, its default first.
func (b builtin) catalogModels(all []catwalk.Provider) []Model {
	i := slices.IndexFunc(all, func(p catwalk.Provider) bool { return string(p.ID) == b.catalogID })
	if i < 0 {
		return nil
	}
	models := make([]Model, 0, len(all[i].Models))
	for _, listed := range all[i].Models {
		at := len(models)
		if listed.ID == all[i].DefaultLargeModelID {
			at = 0
		}
		models = slices.Insert(models, at, b.convert(listed))
	}
	return models
}

func (b builtin) convert(listed catwalk.Model) Model {
	m := Model{
		ID: listed.ID, Name: listed.Name, Reasoning: listed.CanReason, Input: []string{"text"},
		ContextWindow: int(listed.ContextWindow), MaxTokens: int(listed.DefaultMaxTokens),
		Cost: catalogPrice(listed),
	}
	if listed.SupportsImages {
		m.Input = append(m.Input, "image")
	}
	if len(listed.ReasoningLevels) == 0 {
		return m
	}
	m.ThinkingLevelMap = map[ThinkingLevel]*string{}
	for _, level := range ThinkingLevels()[1:] {
		m.ThinkingLevelMap[level] = nil
		if slices.Contains(listed.ReasoningLevels, string(level)) {
			m.ThinkingLevelMap[level] = new(string(level))
		}
	}
	if slices.Contains(listed.ReasoningLevels, "none") {
		m.ThinkingLevelMap[ThinkingOff] = new("none")
	} else if b.api == APIOpenAIResponses {
		m.ThinkingLevelMap[ThinkingOff] = nil
	}
	return m
}

// catalogPrice sorts out the two cache prices, whose meaning differs between
// the catalog's providers: a read is the one below the input price, a write
// the one above. An unstated one costs as much as input, so budgets err on the safe side.
func catalogPrice(listed catwalk.Model) *Price {
	input := listed.CostPer1MIn
	if input <= 0 && listed.CostPer1MOut <= 0 && !strings.HasSuffix(listed.ID, "free") {
		return nil
	}
	price := Price{Input: input, Output: listed.CostPer1MOut, CacheRead: input, CacheWrite: max(input, listed.CostPer1MInCached)}
	for _, cached := range []float64{listed.CostPer1MInCached, listed.CostPer1MOutCached} {
		if cached > 0 {
			price.CacheRead = min(price.CacheRead, cached)
		}
	}
	return &price
}
