package web

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const searchKey = "search-key-0123456789"

// searchServices stands in for the three services, and refuses what their documents say that they refuse.
func searchServices(t *testing.T) string {
	const pages = `[{"title":"Go 2","url":"https://go.example/2","%s":"It is\nout."}]`
	mux := http.NewServeMux()
	mux.HandleFunc("GET /brave/res/v1/web/search", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Subscription-Token") != searchKey:
			http.Error(w, "bad token "+r.Header.Get("X-Subscription-Token"), http.StatusUnprocessableEntity)
		case r.FormValue("q") == "go & news":
			fmt.Fprintf(w, `{"type":"search","query":{},"web":{"results":`+pages+`}}`, "description")
		default:
			fmt.Fprint(w, `{"type":"search","query":{}}`)
		}
	})
	mux.HandleFunc("POST /tavily/search", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer "+searchKey || gjson.GetBytes(body, "query").Str != "go & news" {
			http.Error(w, "refused", http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"results":`+pages+`}`, "content")
	})
	mux.HandleFunc("GET /searxng/search", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("format") == "json" && r.FormValue("q") == "go & news" {
			fmt.Fprintf(w, `{"results":`+pages+`}`, "content")
		}
	})
	mux.HandleFunc("/no-json/search", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	mux.HandleFunc("/portal/search", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") })
	mux.Handle("/moved/search", http.RedirectHandler("/tavily/search", http.StatusTemporaryRedirect))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestSearchingWithAService(t *testing.T) {
	t.Parallel()
	const found = "1. Go 2\nhttps://go.example/2\nIt is out."
	address := searchServices(t)
	for _, tt := range []struct{ name, service, path, key, query, want string }{
		{"brave", "brave", "brave", searchKey, "go & news", found},
		{"tavily", "tavily", "tavily/search", searchKey, "go & news", found},
		{"searxng", "searxng", "searxng/", "", "go & news", found},
		{"no result", "brave", "brave", searchKey, "other", "Nothing was found"},
		{"no key", "brave", "brave", "", "x", "BRAVE_API_KEY is not set"},
		{"a wrong key is not quoted", "brave", "brave", searchKey + "-wrong", "x", "HTTP 422"},
		{"JSON is off", "searxng", "no-json", "", "x", "search.formats"},
		{"another server", "searxng", "portal", "", "x", "did not answer as searxng does"},
		{"a redirect", "tavily", "moved", searchKey, "go & news", "HTTP 307"},
		{"a blank query", "searxng", "searxng", "", " ", "1 to 400 characters"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(modeltest.Call("web_search", map[string]any{"query": tt.query}), modeltest.Say("done")))
			w.Env = append(w.Env, "BRAVE_API_KEY="+tt.key, "TAVILY_API_KEY="+tt.key)
			w.Configure(fmt.Sprintf(`{"webSearch":{"service":%q,"url":%q}}`, tt.service, address+"/"+tt.path))
			w.Expect(0, "-p", "look it up")
			harness.Contains(t, w.Model.Last().Results()[0].Text, tt.want)
			harness.Lacks(t, w.Read(w.Sessions()[0]), searchKey)
		})
	}
}

// redirect points a built-in provider at a scripted server, and makes sure that none of its models is left out.
// It returns the provider's default model.
func redirect(w *harness.World, provider string, server *modeltest.Server) (route string) {
	w.Write(w.AgentDir+"/models.json", fmt.Sprintf(`{"providers":{%q:{"baseUrl":%q,"apiKey":%q}}}`, provider, server.HostURL(provider), modeltest.APIKey))
	catalog, _, err := config.LoadCatalog(w.AgentDir)
	w.Must(err)
	for _, m := range catalog.All() {
		if m.Provider == provider && !strings.HasPrefix(m.BaseURL, server.URL) {
			w.T.Fatalf("%s is still at %s", m.Route(), m.BaseURL)
		}
		if m.Provider == provider && route == "" {
			route = m.Route()
		}
	}
	return route
}

func events(lines ...string) string { return "data: " + strings.Join(lines, "\n\ndata: ") + "\n\n" }

func anthropicSearch(result string) string {
	return events(
		`{"type":"message_start","message":{"id":"m","usage":{"input_tokens":5}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"query\":\"go\"}"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":`+result+`}}`,
		`{"type":"content_block_stop","index":1}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"It is "}}`,
		`{"type":"content_block_stop","index":2}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"text","text":"","citations":[]}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"citations_delta","citation":{"type":"web_search_result_location","url":"https://go.example/2"}}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"text_delta","text":"out."}}`,
		`{"type":"content_block_stop","index":3}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":5,"server_tool_use":{"web_search_requests":1}}}`,
		`{"type":"message_stop"}`)
}

func openAISearch() string {
	const message = `{"type":"message","id":"msg_1","role":"assistant","status":"completed","content":[{"type":"output_text","text":"It is out.","annotations":[{"type":"url_citation","url":"https://go.example/2","title":"Go 2"}]}]}`
	return events(
		`{"type":"response.output_item.added","output_index":0,"item":{"type":"web_search_call","id":"ws_1","status":"in_progress"}}`,
		`{"type":"response.web_search_call.completed","output_index":0,"item_id":"ws_1"}`,
		`{"type":"response.output_item.done","output_index":0,"item":{"type":"web_search_call","id":"ws_1","status":"completed","action":{"type":"search","query":"go"}}}`,
		`{"type":"response.output_item.added","output_index":1,"item":{"type":"message","id":"msg_1","role":"assistant","content":[]}}`,
		`{"type":"response.output_text.delta","output_index":1,"item_id":"msg_1","content_index":0,"delta":"It is out."}`,
		`{"type":"response.output_item.done","output_index":1,"item":`+message+`}`,
		`{"type":"response.completed","response":{"id":"r","status":"completed","usage":{"input_tokens":5,"output_tokens":5}}}`)
}

func TestSearchingWithTheProvider(t *testing.T) {
	t.Parallel()
	const found = "It is out.\n\n1. Go 2\nhttps://go.example/2"
	google := events(`{"candidates":[{"content":{"role":"model","parts":[{"text":"It is out."}]},"finishReason":"STOP","groundingMetadata":{"webSearchQueries":["go"],"groundingChunks":[{"web":{"uri":"https://go.example/2","title":"Go 2"}}]}}],"usageMetadata":{"promptTokenCount":5,"candidatesTokenCount":5}}`)
	for _, tt := range []struct{ name, provider, tool, stream, want string }{
		{"anthropic", "anthropic", "web_search_20250305", anthropicSearch(`[{"type":"web_search_result","title":"Go 2","url":"https://go.example/2","encrypted_content":"x"}]`), found},
		{"openai", "openai", `"type":"web_search"`, openAISearch(), found},
		{"google", "google", "googleSearch", google, found},
		{"a failed search", "anthropic", "web_search_20250305", anthropicSearch(`{"type":"web_search_tool_result_error","error_code":"too_many_requests"}`), "too_many_requests"},
		{"a cut-off summary", "google", "googleSearch", strings.NewReplacer("STOP", "MAX_TOKENS", "It is out.", "From memory.").Replace(google), "1. Go 2"},
		{"a cut-off summary and no pages", "anthropic", "web_search_20250305", strings.Replace(anthropicSearch("[]"), "end_turn", "max_tokens", 1), "neither pages nor a summary"},
		{"an answer from memory", "openai", `"type":"web_search"`, "", "without searching"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			// The conversation's own server knows no tools that a provider runs.
			server, err := modeltest.Start(modeltest.Replies(
				modeltest.Call("web_search", map[string]any{"query": "go news"}), modeltest.Reply{Text: "From memory.", Raw: tt.stream}, modeltest.Say("done"),
			), modeltest.Options{Unchecked: true})
			w.Must(err)
			t.Cleanup(server.Close)
			w.Expect(0, "--model", redirect(w, tt.provider, server), "-p", "A PRIVATE QUESTION")
			search := server.Requests()[1]
			harness.Contains(t, search.Get("tools").Raw, tt.tool)
			harness.Lacks(t, string(search.Body), "A PRIVATE QUESTION")
			harness.Contains(t, server.Last().Results()[0].Text, tt.want)
			harness.Lacks(t, server.Last().Text(), "From memory.")
			if spent := w.Entries("usage")[0]; tt.want == found && spent.Get("usage.cost.total").Float() < 0.01 {
				t.Errorf("the search's fee is not in %s", spent.Raw)
			}
		})
	}
}

func TestSearchIsOfferedOnlyWithSomethingToSearchWith(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("ok")))
	offered := func(args ...string) bool {
		w.Expect(0, append([]string{"-p"}, args...)...)
		return w.Model.Last().HasTool("web_search")
	}
	if offered("hello") {
		t.Error("it is offered with neither a provider's search nor a service")
	}
	claude := redirect(w, "anthropic", w.Model)
	if !offered("--model", claude, "hello") {
		t.Error("it is not offered with a provider that searches")
	}
	w.Configure(`{"webSearch":{"useProvider":false}}`)
	if offered("--model", claude, "hello") {
		t.Error("it is offered although useProvider is false")
	}
}
