// Package differential compares the requests of pi-dsh with those of Pi, whose many users
// have found out what each provider accepts.
package differential

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/signin"
	"github.com/pi-dsh/pi-dsh/internal/llm/wire"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

var everyModel = flag.Bool("every-model", false, "compare every model, not one of each kind")

const (
	sessionID = "0190f3a2-session"
	absent    = "(absent)"
	// conversation was begun by another model, as after a switch.
	conversation = `{"systemPrompt":"Be brief.",
	"tools":[{"name":"bash","description":"Run a command.","parameters":{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}}],
	"messages":[
	  {"role":"user","content":[{"type":"text","text":"List the files."}],"timestamp":1},
	  {"role":"assistant","api":"other","provider":"other","model":"other","stopReason":"toolUse","timestamp":2,
	   "usage":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"totalTokens":0,"cost":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"total":0}},
	   "content":[{"type":"text","text":"Looking."},{"type":"toolCall","id":"call_0123456789abcdef","name":"bash","arguments":{"command":"ls"}}]},
	  {"role":"toolResult","toolCallId":"call_0123456789abcdef","toolName":"bash","content":[{"type":"text","text":"a.txt"}],"isError":false,"timestamp":3}]}`
)

type testCase struct {
	Provider string               `json:"provider"`
	ID       string               `json:"id"`
	Level    config.ThinkingLevel `json:"level"`
	// Prefix replaces "https://" in the model's address, so the real host shows in the path.
	Prefix string `json:"prefix"`
	// Address is set for a cloud whose listed address is incomplete.
	Address string `json:"address,omitempty"`
	model   *config.Model
}

// request is every leaf of a request by its place: "url", "query", "header x-name", "beta name" or a path in the body.
type request map[string]string

func (r request) flatten(path string, value gjson.Result) {
	if value.Type != gjson.JSON || len(value.Raw) == len("{}") {
		r[path] = value.Raw
		return
	}
	for key, child := range value.ForEach {
		r.flatten(strings.TrimPrefix(path+"."+key.String(), "."), child)
	}
}

// liftEffort moves an effort that Pi sends as a last message, so that changing it keeps
// the cache, to the field where pi-dsh sends it. The values can then be compared.
func (r request) liftEffort() {
	for item, field := range map[string]string{"messages.3.": "output_config.effort", "input.5.": "reasoning.effort"} {
		if effort, found := r[item+field]; found {
			maps.DeleteFunc(r, func(place, _ string) bool { return strings.HasPrefix(place, item) })
			r[field] = effort
		}
	}
}

// recorder refuses every request, and keeps it under the first two parts of its path: the client and the case.
type recorder struct {
	mu       sync.Mutex
	requests map[string]request
}

func (rec *recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := strings.SplitN(r.RequestURI, "/", 4)
	body, _ := io.ReadAll(r.Body)
	address, query, _ := strings.Cut(parts[3], "?")
	seen := request{"url": address, "query": query}
	for name, values := range r.Header {
		seen["header "+strings.ToLower(name)] = strings.Join(values, ",")
	}
	for beta := range strings.SplitSeq(r.Header.Get("Anthropic-Beta"), ",") {
		seen["beta "+beta] = "sent"
	}
	delete(seen, "beta ")
	delete(seen, "header anthropic-beta")
	seen.flatten("", gjson.ParseBytes(body))
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.requests[parts[1]+"/"+parts[2]] = seen
	http.Error(w, `{"error":{"message":"recorded"}}`, http.StatusBadRequest)
}

// familyOf tells apart the models that a protocol treats by their id.
func familyOf(m *config.Model) string {
	if m.API == config.APIGoogle || m.API == config.APIVertex {
		return m.ID
	}
	return families.FindString(m.ID)
}

var families = regexp.MustCompile(`claude-[a-z]+-[\d.-]+|mistral|openai\.gpt(-oss)?`)

var cloudAddresses = map[string]string{
	config.ProviderAzure:  "https://contoso.openai.azure.com/openai/v1",
	config.ProviderVertex: "https://aiplatform.googleapis.com",
}

// casesOf gives every level for each provider's default model, and the levels on
// offer for one of each other kind of model that it has.
func casesOf(catalog *config.Catalog, serverURL string) (cases []testCase) {
	seen := map[string]bool{}
	for _, m := range catalog.Available() {
		address := cloudAddresses[m.Provider]
		if !strings.HasPrefix(cmp.Or(address, m.BaseURL), "https://") {
			continue
		}
		kind, _ := json.Marshal([]any{m.Provider, m.API, m.BaseURL, m.Reasoning, m.ThinkingLevelMap, m.Compat, m.ContextWindow < 1<<16, familyOf(m)})
		levels := m.ThinkingLevels()
		if !seen[m.Provider] {
			levels = config.ThinkingLevels()
		} else if seen[string(kind)] && !*everyModel {
			continue
		}
		seen[m.Provider], seen[string(kind)] = true, true
		for _, level := range levels {
			cases = append(cases, testCase{m.Provider, m.ID, level, fmt.Sprintf("%s/pi/%d/", serverURL, len(cases)), address, m})
		}
	}
	return cases
}

func askPi(t *testing.T, cases []testCase, variables []string) {
	pi, err := filepath.EvalSymlinks(testenv.Need(t, "pi"))
	if err != nil {
		t.Fatal(err)
	}
	scope, _, _ := strings.Cut(pi, "pi-coding-agent")
	input, _ := json.Marshal(map[string]any{"context": json.RawMessage(conversation), "sessionId": sessionID, "cases": cases})
	node := exec.CommandContext(t.Context(), testenv.Need(t, "node"), "testdata/pi.mjs", filepath.Join(scope, "pi-ai"))
	node.Stdin, node.Env = bytes.NewReader(input), append(variables, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir())
	if out, err := node.CombinedOutput(); err != nil {
		t.Fatalf("Pi: %v\n%s", err, out)
	}
}

func askOurs(t *testing.T, catalog *config.Catalog, cases []testCase) {
	var given struct {
		SystemPrompt string
		Tools        []llm.ToolSpec
		Messages     []*llm.Message
	}
	if err := json.Unmarshal([]byte(conversation), &given); err != nil {
		t.Fatal(err)
	}
	client := wire.New(wire.Options{Credentials: catalog.Credentials})
	for _, c := range cases {
		model := *c.model
		model.BaseURL = strings.Replace(c.Prefix, "/pi/", "/ours/", 1) + strings.TrimPrefix(cmp.Or(c.Address, model.BaseURL), "https://")
		req := &llm.Request{Model: &model, Thinking: c.Level, System: given.SystemPrompt, Tools: given.Tools, Messages: given.Messages, CacheKey: sessionID}
		if _, err := client.Stream(t.Context(), req, func(llm.Delta) {}); err == nil || !strings.Contains(err.Error(), "recorded") {
			t.Fatalf("%s: %v", model.Route(), err)
		}
	}
}

// setKeys gives every provider a key, and returns the variables for Pi.
func setKeys(t *testing.T, catalog *config.Catalog) (variables []string) {
	names := []string{"CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"}
	for _, p := range catalog.Providers() {
		if p.KeyVariable != "" {
			names = append(names, p.KeyVariable)
		}
	}
	for _, name := range names {
		t.Setenv(name, "sk-"+name)
		variables = append(variables, name+"=sk-"+name)
	}
	for _, name := range []string{"OLLAMA_HOST", "LLAMA_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME"} {
		t.Setenv(name, "")
	}
	return append(variables, "AWS_BEDROCK_FORCE_HTTP1=1")
}

func TestEveryDifferenceFromPiHasAReason(t *testing.T) {
	agentDir := t.TempDir()
	if err := os.WriteFile(filepath.Join(agentDir, "auth.json"), []byte(`{"azure":{"type":"api_key"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	catalog, _, err := config.LoadCatalog(agentDir)
	if err != nil {
		t.Fatal(err)
	}
	signin.Attach(catalog)
	variables := append(setKeys(t, catalog), harness.NoCloudMetadata()...)
	rec := &recorder{requests: map[string]request{}}
	server := httptest.NewServer(rec)
	defer server.Close()
	cases := casesOf(catalog, server.URL)
	askPi(t, cases, variables)
	askOurs(t, catalog, cases)
	server.Close()

	rules, unlisted, providers := compileDifferences(), map[string][]string{}, map[string]bool{}
	for i, c := range cases {
		providers[c.Provider] = true
		name := fmt.Sprintf("%s %s:%s", c.model.API, c.model.Route(), c.Level)
		pi, ours := rec.requests[fmt.Sprint("pi/", i)], rec.requests[fmt.Sprint("ours/", i)]
		if pi == nil {
			t.Fatalf("Pi sent nothing for %s", name)
		}
		pi.liftEffort()
		for _, change := range changes(pi, ours) {
			at := slices.IndexFunc(rules, func(r *rule) bool { return r.change.MatchString(change) && r.cases.MatchString(name) })
			if at < 0 {
				unlisted[change] = append(unlisted[change], name)
			} else {
				rules[at].used = true
			}
		}
	}
	for _, change := range slices.Sorted(maps.Keys(unlisted)) {
		names := unlisted[change]
		t.Errorf("unlisted: %s (%d cases, from %s to %s)", change, len(names), names[0], names[len(names)-1])
	}
	for _, r := range rules {
		if !r.used {
			t.Errorf("no request differs as this says any more: %s", r.change)
		}
	}
	if len(providers) < 39 {
		t.Errorf("only %d providers were compared", len(providers))
	}
	t.Logf("compared %d requests to %d providers", len(cases), len(providers))
}

// changes words each difference as "place: Pi's value -> ours".
func changes(pi, ours request) (list []string) {
	for place, theirs := range pi {
		if mine, sent := ours[place]; !sent {
			list = append(list, place+": "+theirs+" -> "+absent)
		} else if mine != theirs && !closeLimits(place, mine, theirs) {
			list = append(list, place+": "+theirs+" -> "+mine)
		}
	}
	for place, mine := range ours {
		if _, sent := pi[place]; !sent {
			list = append(list, place+": "+absent+" -> "+mine)
		}
	}
	return list
}

// closeLimits forgives the few tokens by which the two estimates of the prompt differ.
func closeLimits(place, a, b string) bool {
	gap := gjson.Parse(a).Int() - gjson.Parse(b).Int()
	return (strings.HasPrefix(place, "max_") || place == "inferenceConfig.maxTokens") && max(gap, -gap) < 32
}

type rule struct {
	cases, change *regexp.Regexp
	used          bool
}

func compileDifferences() (rules []*rule) {
	for _, d := range differences {
		for _, change := range d.changes {
			change = strings.ReplaceAll(change, absent, regexp.QuoteMeta(absent))
			rules = append(rules, &rule{cases: regexp.MustCompile(d.cases), change: regexp.MustCompile("^(?:" + change + ")$")})
		}
	}
	return rules
}
