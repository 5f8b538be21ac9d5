package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const ownModels = `{"providers": {
  // comments are allowed
  "own": {"baseUrl": "http://own.invalid/v1", "api": "openai-completions", "apiKey": "a-${OWN_KEY}-$$", "authHeader": true,
    "headers": {"X-Team": "!echo blue"}, "compat": {"supportsDeveloperRole": true, "supportsStore": true},
    "models": [
      {"id": "coder:7b", "maxTokens": 8e3, "compat": {"supportsDeveloperRole": false}, "headers": {"X-Model": "m"}},
      {"id": "deep-20250101"}, {"id": "deep", "reasoning": true, "thinkingLevelMap": {"minimal": null, "max": "max"}},
    ]},
  "broken": {"baseUrl": "http://b.invalid", "api": "openai-completions", "models": [{"id": "x", "contextWindow": "big"}]},
  "exotic": {"baseUrl": "http://e.invalid", "api": "mistral-conversations", "models": [{"id": "m"}]},
  "deepseek": {"baseUrl": "http://proxy.invalid", "modelOverrides": {"deepseek-v4-pro": {"cost": {"input": 9}}}}
}}`

// catalog loads files in an environment that has no keys.
func catalog(t *testing.T, files ...string) (*Catalog, []string) {
	t.Helper()
	for _, b := range builtins() {
		for _, name := range []string{b.keyVariable, b.urlVariable, "ANTHROPIC_AUTH_TOKEN"} {
			if name != "" {
				t.Setenv(name, "")
			}
		}
	}
	t.Setenv("OWN_KEY", "key")
	c, warnings, err := LoadCatalog(folder(t, files...))
	must(t, err)
	return c, warnings
}

func TestModelsJSON(t *testing.T) {
	c, warnings := catalog(t, "models.json", ownModels)
	mentions(t, warnings, "models.json", `"broken"`, `"contextWindow" must be a whole number`)
	m := c.Find("own", "coder:7b")
	if *m.Compat.SupportsDeveloperRole || !*m.Compat.SupportsStore || m.ContextWindow != 128000 || m.MaxTokens != 8000 || m.Cost != nil {
		t.Errorf("%+v", m)
	}
	credentials, err := c.Credentials(t.Context(), m)
	must(t, err)
	mentions(t, credentials, "a-key-$ map[Authorization:Bearer a-key-$ X-Model:m X-Team:blue]")
	if m = c.Find("deepseek", "deepseek-v4-pro"); m.BaseURL != "http://proxy.invalid" || m.Cost.Input != 9 || m.Cost.Output == 0 {
		t.Errorf("%+v at %+v", m, m.Cost)
	}
	mentions(t, c.Check(c.Find("exotic", "m")), "mistral-conversations")
	t.Setenv("OWN_KEY", "")
	mentions(t, c.Check(c.Find("own", "deep")), "OWN_KEY")
}

func TestAStatedModelNeverReadsTheEmbeddedCatalog(t *testing.T) {
	c, _ := catalog(t, "models.json", ownModels)
	_, err := c.Reload()
	must(t, err)
	t.Setenv("OPENAI_API_KEY", "k")
	for _, pattern := range []string{"", "own/deep:high", "coder:7b"} {
		_, _, err := c.Choose(Selection{Model: pattern}, DefaultSettings())
		must(t, err)
	}
	for id := range c.decoded.Range {
		t.Errorf("the models of %s were decoded", id)
	}
}

func TestChoose(t *testing.T) {
	c, _ := catalog(t, "models.json", ownModels)
	t.Setenv("OPENROUTER_API_KEY", "k")
	for _, tt := range []struct {
		from Selection
		want string
	}{
		{Selection{}, "own/coder:7b off"},
		{Selection{Model: "OWN/Dee"}, "own/deep medium"},
		{Selection{Model: "own/deep:minimal"}, "own/deep low"},
		{Selection{Model: "deep:xhigh"}, "own/deep max"},
		{Selection{Model: "deep:max", Thinking: ThinkingOff}, "own/deep off"},
		{Selection{Provider: "own", Model: "newer:high"}, "own/newer high"},
		{Selection{Model: "deepseek/deepseek-v4-pro"}, "openrouter/deepseek/deepseek-v4-pro"},
		{Selection{Models: []string{"nothing-like-it", "own/d*:high"}}, "own/deep-20250101 off"},
		{Selection{SessionProvider: "own", SessionModel: "deep", SessionThinking: ThinkingHigh}, "own/deep high"},
		{Selection{SessionProvider: "gone", SessionModel: "x"}, "own/coder:7b"},
		{Selection{Model: "broken/x"}, "contextWindow"},
		{Selection{Provider: "opnai", Model: "x"}, `the nearest is "openai"`},
		{Selection{Model: "xai/grok-4.5"}, "XAI_API_KEY"},
		{Selection{Model: "xai/grok-4.5", APIKey: "k"}, "xai/grok-4.5"},
	} {
		choice, _, err := c.Choose(tt.from, DefaultSettings())
		got := fmt.Sprint(err)
		if err == nil {
			got = choice.Model.Route() + " " + string(choice.Thinking)
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%+v gives %s, want %s", tt.from, got, tt.want)
		}
	}
}

func TestAKeyIsAllTheSetUpNeeded(t *testing.T) {
	c, _ := catalog(t)
	if _, _, err := c.Choose(Selection{}, DefaultSettings()); !errors.Is(err, ErrNoModel) {
		t.Fatal(err)
	}
	t.Setenv("CLOUDFLARE_ACCOUNT_ID", "account")
	t.Setenv("CLOUDFLARE_GATEWAY_ID", "gateway")
	for _, b := range builtins() {
		if b.defaultModel == "" || b.keyVariable == "" || b.baseURL == "" {
			continue
		}
		t.Setenv(b.keyVariable, "k")
		choice, _, err := c.Choose(Selection{}, DefaultSettings())
		if err != nil || c.provider(choice.Model.Provider).builtin.keyVariable != b.keyVariable || choice.Model.BaseURL == "" || strings.Contains(choice.Model.BaseURL, "{") {
			t.Errorf("%s: %+v, %v", b.keyVariable, choice.Model, err)
		}
		t.Setenv(b.keyVariable, "")
	}
}

func TestCachePricesAreTheRightWayRound(t *testing.T) {
	c, _ := catalog(t)
	for _, m := range []*Model{c.Find("anthropic", "claude-opus-5"), c.Find("deepseek", "deepseek-v4-pro"), c.Find("google", "gemini-3.7-flash")} {
		if m.Cost.CacheRead <= 0 || m.Cost.CacheRead >= m.Cost.Input || m.Cost.CacheWrite < m.Cost.Input {
			t.Errorf("%s: %+v", m.ID, m.Cost)
		}
	}
}

func TestAuthJSON(t *testing.T) {
	count := filepath.Join(t.TempDir(), "count")
	c, _ := catalog(t, "auth.json", `{"anthropic":{"type":"oauth","refresh":"keep-me"},"xai":{"type":"api_key","key":"!echo x >> `+count+`; wc -l < `+count+`"}}`)
	key := func(m *Model) string {
		credentials, err := c.Credentials(t.Context(), m)
		return fmt.Sprint(credentials.APIKey, err)
	}
	grok, claude := c.Find("xai", "grok-4.5"), c.Find("anthropic", "claude-opus-5")
	t.Setenv("XAI_API_KEY", "from-env")
	mentions(t, key(grok)+key(grok), "1<nil>1<nil>")
	mentions(t, key(claude), "OAuth", "ANTHROPIC_API_KEY")
	must(t, c.Store(t.Context(), "xai", &Stored{Type: StoredKey, Key: " saved\n"}))
	mentions(t, key(grok), "saved<nil>")
	must(t, c.Store(t.Context(), "xai", nil))
	mentions(t, key(grok), "from-env")
	data, _ := os.ReadFile(c.authPath())
	mentions(t, string(data), "keep-me")
	if info, err := os.Stat(c.authPath()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestALocalServerNeedsNoKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"qwen3:8b"}]}`)
	}))
	defer server.Close()
	c, _ := catalog(t)
	t.Setenv("OLLAMA_HOST", server.Listener.Addr().String())
	choice, _, err := c.Choose(Selection{}, DefaultSettings())
	must(t, err)
	if m := choice.Model; m.Route() != "ollama/qwen3:8b" || m.BaseURL != server.URL || m.Cost == nil {
		t.Errorf("%+v", m)
	}
}

func TestALocalServerIsListedWithItsKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer key" {
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
		}
	}))
	defer server.Close()
	for _, file := range [][]string{
		{"auth.json", `{"llama.cpp": {"type": "api_key", "key": "$OWN_KEY"}}`},
		{"auth.json", `{"llama.cpp": {"type": "api_key", "key": "!echo key"}}`},
		{"models.json", `{"providers": {"llama.cpp": {"apiKey": "key"}}}`},
	} {
		c, _ := catalog(t, file...)
		t.Setenv("LLAMA_BASE_URL", server.URL)
		if c.Find("llama.cpp", "m") == nil {
			t.Errorf("no model is listed with %s", file)
		}
	}
}

func TestRegisterAndUnregister(t *testing.T) {
	c, _ := catalog(t)
	mentions(t, c.Register("ext", json.RawMessage(`{"models":[{"id":"m"}]}`)), `no "api"`)
	must(t, c.Register("ext", json.RawMessage(`{"api":"its-own","models":[{"id":"m"}]}`)))
	mentions(t, routes(c.Available()), "[ext/m]")
	if c.Unregister("ext"); c.Find("ext", "m") != nil {
		t.Error("it is still there")
	}
}
