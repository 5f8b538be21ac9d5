package config

import (
	"os"
	"slices"
)

// builtin is a provider that needs no entry in models.json. Ids and variables are Pi's.
type builtin struct {
	id, name string
	// api and baseURL are for a model that the catalog does not list.
	api         string
	baseURL     string
	keyVariable string
	// defaultModel is set for every provider whose models the catalog lists.
	defaultModel string
	// urlVariable marks a local server, which needs no key and lists its own models.
	urlVariable string
}

// builtins are in the order in which a default model is chosen.
func builtins() []builtin {
	const chat, responses, messages = APIOpenAICompletions, APIOpenAIResponses, APIAnthropicMessages
	const qwen, qwenChina = "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1", "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1"
	hosted := func(id, name, api, baseURL, keyVariable, defaultModel string) builtin {
		return builtin{id: id, name: name, api: api, baseURL: baseURL, keyVariable: keyVariable, defaultModel: defaultModel}
	}
	return []builtin{
		hosted("anthropic", "Anthropic", messages, "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-opus-5-5"),
		hosted("openai", "OpenAI", responses, "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol"),
		hosted("deepseek", "DeepSeek", chat, "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-v4-pro"),
		hosted("google", "Google Gemini", APIGoogle, "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", "gemini-4-argon"),
		hosted("openrouter", "OpenRouter", chat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "moonshotai/kimi-k2.7-code"),
		hosted("vercel-ai-gateway", "Vercel AI Gateway", messages, "https://ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY", "zai/glm-5.3"),
		hosted("xai", "xAI", responses, "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7"),
		hosted("groq", "Groq", chat, "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
		hosted("cerebras", "Cerebras", chat, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "gpt-oss-120b"),
		hosted("zai", "Z.ai", chat, "https://api.z.ai/api/coding/paas/v4", "ZAI_API_KEY", "glm-5.3"),
		hosted("zai-coding-cn", "Z.ai (China)", chat, "https://open.bigmodel.cn/api/coding/paas/v4", "ZAI_CODING_CN_API_KEY", "glm-5.3"),
		hosted("minimax", "MiniMax", messages, "https://api.minimax.io/anthropic", "MINIMAX_API_KEY", "MiniMax-M3"),
		hosted("minimax-cn", "MiniMax (China)", messages, "https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY", "MiniMax-M3"),
		hosted("moonshotai", "Moonshot AI", chat, "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "kimi-k2.7-code"),
		hosted("moonshotai-cn", "Moonshot AI (China)", chat, "https://api.moonshot.cn/v1", "MOONSHOT_API_KEY", "kimi-k2.7-code"),
		hosted("huggingface", "Hugging Face", chat, "https://router.huggingface.co/v1", "HF_TOKEN", "moonshotai/Kimi-K2.7-Code"),
		hosted("fireworks", "Fireworks", chat, "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", "accounts/fireworks/models/kimi-k3"),
		hosted("baseten", "Baseten", chat, "https://inference.baseten.co/v1", "BASETEN_API_KEY", "zai-org/GLM-5.3"),
		hosted("opencode", "OpenCode Zen", chat, "https://opencode.ai/inference/openai/v1", "OPENCODE_API_KEY", "kimi-k3.1-pro"),
		hosted("opencode-go", "OpenCode Go", chat, "https://opencode.ai/inference/go/openai/v1", "OPENCODE_API_KEY", "kimi-k3.1-pro"),
		hosted("kimi-coding", "Kimi For Coding", chat, "https://api.kimi.com/coding/v1", "KIMI_API_KEY", "kimi-for-coding"),
		hosted("together", "Together AI", chat, "https://api.together.ai/v1", "TOGETHER_API_KEY", "moonshotai/Kimi-K3"),
		hosted("nvidia", "NVIDIA NIM", chat, "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", "nvidia/nemotron-3.5-super-vl-120b-a12b"),
		hosted("mistral", "Mistral", chat, "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest"),
		hosted("meta", "Meta", responses, "https://api.meta.ai/v1", "META_API_KEY", "muse-spark-1.3"),
		hosted("ant-ling", "Ant Ling", chat, "https://api.ant-ling.com/v1", "ANT_LING_API_KEY", "Ling-3.1-flash"),
		hosted("xiaomi", "Xiaomi MiMo", chat, "https://api.xiaomimimo.com/v1", "XIAOMI_API_KEY", "mimo-v2.6-pro"),
		hosted("xiaomi-token-plan-cn", "Xiaomi Token Plan (China)", chat, "https://token-plan-cn.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_CN_API_KEY", "mimo-v2.6-pro"),
		hosted("xiaomi-token-plan-ams", "Xiaomi Token Plan (Amsterdam)", chat, "https://token-plan-ams.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_AMS_API_KEY", "mimo-v2.6-pro"),
		hosted("xiaomi-token-plan-sgp", "Xiaomi Token Plan (Singapore)", chat, "https://token-plan-sgp.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_SGP_API_KEY", "mimo-v2.6-pro"),
		hosted("qwen-token-plan", "Qwen Token Plan", chat, qwen, firstSet("QWEN_TOKEN_PLAN_TEAM_API_KEY", "QWEN_TOKEN_PLAN_API_KEY"), "qwen3.8-max"),
		hosted("qwen-token-plan-cn", "Qwen Token Plan (China)", chat, qwenChina, firstSet("QWEN_TOKEN_PLAN_TEAM_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY"), "qwen3.8-max"),
		hosted("qwen-token-plan-individual", "Qwen Token Plan Individual", chat, qwen, firstSet("QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY", "QWEN_TOKEN_PLAN_API_KEY"), "qwen3.8-max"),
		hosted("qwen-token-plan-individual-cn", "Qwen Token Plan Individual (China)", chat, qwenChina, firstSet("QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY"), "qwen3.8-max"),
		hosted("cloudflare-workers-ai", "Cloudflare Workers AI", chat, "https://api.cloudflare.com/client/v4/accounts/{CLOUDFLARE_ACCOUNT_ID}/ai/v1", "CLOUDFLARE_API_KEY", "@cf/zai-org/glm-5.3"),
		hosted("cloudflare-ai-gateway", "Cloudflare AI Gateway", chat, "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}/compat", "CLOUDFLARE_API_KEY", "workers-ai/@cf/zai-org/glm-5.3"),

		hosted("openai-codex", "ChatGPT", "openai-codex-responses", "https://chatgpt.com/backend-api", "", "gpt-6.2-sol"),
		hosted(ProviderAzure, "Azure OpenAI", APIAzureResponses, "", "AZURE_OPENAI_API_KEY", "gpt-6.2-sol"),
		hosted(ProviderBedrock, "Amazon Bedrock", APIBedrockConverse, "", "AWS_BEARER_TOKEN_BEDROCK", "us.anthropic.claude-opus-5-5"),
		hosted(ProviderVertex, "Google Vertex AI", APIVertex, "", "GOOGLE_CLOUD_API_KEY", "gemini-4-argon"),

		{id: "llama.cpp", name: "llama.cpp", api: chat, baseURL: "http://127.0.0.1:9931", keyVariable: "LLAMA_API_KEY", urlVariable: "LLAMA_BASE_URL"},
		{id: "ollama", name: "Ollama", api: chat, baseURL: "http://127.0.0.1:11434", keyVariable: "OLLAMA_API_KEY", urlVariable: "OLLAMA_HOST"},

		// Known only so that they are refused by name.
		{id: "google-ai-ultra", api: "google-interactions"},
		{id: "github-copilot", api: "GitHub Copilot"},
		{id: "radius", api: "pi-messages"},
	}
}

// firstSet returns the name of the first of the variables that has a value, or else the first name.
func firstSet(variables ...string) string {
	i := slices.IndexFunc(variables, func(name string) bool { return os.Getenv(name) != "" })
	return variables[max(i, 0)]
}
