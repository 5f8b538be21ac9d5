package extensions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestModelsAndStreaming(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("a streamed reply").Paced(4, 0))
	install(w, "models.ts", `
		let text = "";
		pi.on("message_update", (e) => { if (e.assistantMessageEvent.type === "text_delta") text = e.message.content[0].text });
		pi.on("agent_end", () => note(text));
		pi.on("model_select", (e) => note(["model", e.previousModel.id !== e.model.id]));
		pi.on("thinking_level_select", (e) => note(["level", e.level]));
		pi.registerCommand("other", { handler: async (_, ctx) => {
			const other = ctx.modelRegistry.getAvailable().find((m) => m.provider === ctx.model.provider && m.id !== ctx.model.id);
			pi.setThinkingLevel("low");
			note([await pi.setModel({ provider: "nobody", id: "x" }), await pi.setModel(other), (await ctx.modelRegistry.getApiKeyAndHeaders(other)).ok]);
		} });`)
	live := open(w)
	live.Type("/other")
	live.Prompt("go")
	harness.Contains(t, notes(w), "[false,true,true]", `["level","low"]`, `["model",true]`, "a streamed reply\n")
	if w.Model.Last().Model == modeltest.ModelID {
		t.Error("the model did not change")
	}
}

func TestProviders(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("through the proxy"), say("routed"))
	w.Write("providers.ts", `
		import { createAssistantMessageEventStream, getCurrentTools } from "@earendil-works/pi-ai";
		const model = (id) => ({ id, name: id, reasoning: false, input: ["text"], cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }, contextWindow: 100000, maxTokens: 100 });
		export default (pi) => {
			pi.registerProvider("proxy", { baseUrl: "`+w.Model.BaseURL("openai-completions")+`", apiKey: "`+modeltest.APIKey+`", api: "openai-completions", headers: { "x-via": "proxy" }, models: [model("`+modeltest.ModelID+`")] });
			pi.registerProvider("own", { baseUrl: "unused", apiKey: "k", api: "own-api", models: [model("coded")], streamSimple({ api, provider, id }, context) {
				const stream = createAssistantMessageEventStream();
				const text = "I have bash: " + getCurrentTools(context.messages).some((tool) => tool.name === "bash");
				const message = { role: "assistant", content: [{ type: "text", text }], api, provider, model: id, stopReason: "stop", timestamp: 1, usage: { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost: { total: 0 } } };
				stream.push({ type: "start", partial: message });
				stream.push({ type: "text_delta", contentIndex: 0, delta: text, partial: message });
				stream.push({ type: "done", reason: "stop", message });
				return stream;
			} });
			pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: (request, ctx) => ({ model: ctx.modelRegistry.find("proxy", "`+modeltest.ModelID+`"), thinkingLevel: "off", state: request.reason }) });
		};`)
	opts := roster.Options{Extensions: []string{"providers.ts"}}
	for _, tt := range []struct{ route, want string }{{"proxy/" + modeltest.ModelID, "through the proxy"}, {"own/coded", "I have bash: true"}, {"router/auto", "routed"}} {
		opts.Model.Model = tt.route
		if got := w.Open(opts).Prompt("go").Reply.Content.Text(); got != tt.want {
			t.Errorf("%s replied %q", tt.route, got)
		}
	}
	if w.Model.Last().Header.Get("x-via") != "proxy" || w.Entries("pi.virtual-model-state")[0].Get("data.state").Str != "user" {
		t.Errorf("headers %v", w.Model.Last().Header)
	}
}

func TestAStalledProviderFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write(".pi/settings.json", `{"httpIdleTimeoutMs": 200, "retry": {"enabled": false}}`)
	w.Write("silent.ts", `
		import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
		export default (pi) => pi.registerProvider("own", { baseUrl: "unused", apiKey: "k", api: "own-api", models: [{ id: "silent" }], streamSimple: createAssistantMessageEventStream });`)
	harness.Contains(t, w.Expect(1, "--approve", "-e", "silent.ts", "--model", "own/silent", "-p", "go").Stderr, "own stalled", "httpIdleTimeoutMs")
}

func TestAProvidersUnfinishedReplyIsNoAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write(".pi/settings.json", `{"retry": {"enabled": false}}`)
	w.Write("half.ts", `
		import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
		const models = [{ id: "toolUse" }, { id: "pending" }, { id: "stop" }];
		export default (pi) => pi.registerProvider("own", { baseUrl: "unused", apiKey: "k", api: "own-api", models, streamSimple({ api, provider, id }) {
			const stream = createAssistantMessageEventStream();
			const message = { role: "assistant", content: [{ type: "text", text: "I will" }], api, provider, model: id, stopReason: id, timestamp: 1 };
			stream.push(id === "stop" ? { type: "error", reason: "error", error: { ...message, errorMessage: "it broke" } } : { type: "done", reason: id, message });
			return stream;
		} });`)
	for id, want := range map[string]string{"toolUse": "never arrived", "pending": "before the reply was complete", "stop": "it broke"} {
		harness.Contains(t, w.Expect(1, "--approve", "-e", "half.ts", "--model", "own/"+id, "-p", "go").Stderr, want)
	}
}

func TestProvidersThatPisLibraryServes(t *testing.T) {
	t.Parallel()
	for name, registration := range map[string]string{
		"a sign-in made in Pi": `pi.registerProvider("mine", { baseUrl, api, apiKey: "$UNSET", models: [model], oauth: {
			name: "Mine", login() {}, getApiKey: (tokens) => tokens.access, refreshToken: async (tokens) => ({ ...tokens, access: key, expires: Date.now() + 1e7 }),
		} })`,
		"a whole provider": `
			const { createProvider, openAICompletionsApi } = require("@earendil-works/pi-ai/compat");
			pi.registerProvider(createProvider({ id: "mine", baseUrl, models: [model], api: openAICompletionsApi(), auth: { apiKey: { name: "Mine", resolve: async () => ({ auth: { apiKey: key } }) } } }))`,
		"discovered models": `pi.registerProvider("mine", { baseUrl, api, apiKey: key, refreshModels: async () => [model] })`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, modeltest.Fail(503, "overloaded"), bash("echo from the tool"), say("answered"))
			if strings.Contains(registration, "oauth") {
				w.Write(w.AgentDir+"/auth.json", `{"mine": {"type": "oauth", "access": "stale", "refresh": "r", "expires": 1}}`)
			}
			install(w, "mine.ts", `
				const baseUrl = "`+w.Model.BaseURL("openai-completions")+`", key = "`+modeltest.APIKey+`", api = "openai-completions";
				const model = { id: "found", name: "Found", provider: "mine", api, baseUrl, reasoning: false, input: ["text"], cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }, contextWindow: 100000, maxTokens: 100 };
				pi.on("after_provider_response", (e) => note(e.status));`+registration)
			harness.Contains(t, w.Expect(0, "--model", "mine/found", "-p", "go").Stdout, "answered")
			harness.Contains(t, lastResult(w)+notes(w), "from the tool", "200")
		})
	}
}

func TestAProviderThatReportsNoUsageCannotLiftACap(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write("free.ts", `
		import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
		export default (pi) => pi.registerProvider("own", { baseUrl: "unused", apiKey: "k", api: "own-api", models: [{ id: "mute" }], streamSimple({ api, provider, id }) {
			const stream = createAssistantMessageEventStream();
			const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0, cost: { total: 0 } };
			stream.push({ type: "done", reason: "stop", message: { role: "assistant", content: [{ type: "text", text: "ok" }], api, provider, model: id, stopReason: "stop", timestamp: 1, usage } });
			return stream;
		} });`)
	harness.Contains(t, w.Expect(4, "-e", "free.ts", "--model", "own/mute", "--budget-tokens", "10", "-p", "one", "two").Stderr, "of 10 tokens")
}
