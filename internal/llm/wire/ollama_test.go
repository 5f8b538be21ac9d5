package wire

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// The responses have the shapes of Ollama 0.24, which an opt-in test runs.
func TestOllama(t *testing.T) {
	t.Parallel()
	responses, bodies := make(chan string, 1), make(chan gjson.Result, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- gjson.ParseBytes(body)
		fmt.Fprint(w, <-responses)
	}))
	defer server.Close()
	c := newChat(t, completionsAPI)
	c.Model = &config.Model{Provider: "ollama", ID: "m", API: config.APIOllama, BaseURL: server.URL, Reasoning: true, ContextWindow: 32768, MaxTokens: 99, WindowAdvice: "enlarge it"}

	responses <- `{"message":{"content":"","thinking":"Look."},"done":false}
{"message":{"content":"On "},"done":false}
{"message":{"content":"it."},"done":false}
{"message":{"content":"","tool_calls":[{"id":"call_1","function":{"index":0,"name":"bash","arguments":{"command":"ls"}}}]},"done":false}
{"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":10,"eval_count":3}
`
	if reply := c.step(); outline(reply) != `thinking:Look. text:On it. toolCall:bash{"command":"ls"}` || reply.Usage.TotalTokens != 13 {
		t.Errorf("%s, %+v", outline(reply), reply.Usage)
	}
	<-bodies

	responses <- `{"message":{"content":"Half"},"done":false}` + "\n"
	c.failure(llm.Transient, "before the reply was complete")
	sent := <-bodies
	for path, want := range map[string]string{
		"options": `{"num_ctx":32768,"num_predict":99}`, "truncate": "false", "shift": "false", "think": "true",
		"messages.#.role": `["system","user","assistant","tool"]`, "messages.2.thinking": `"Look."`,
		"messages.2.tool_calls.0.function.arguments": `{"command":"ls"}`, "messages.3.tool_name": `"bash"`,
	} {
		if got := sent.Get(path).Raw; got != want {
			t.Errorf("%s = %s, want %s", path, got, want)
		}
	}

	responses <- `{"error":"the input length exceeds the context length"}`
	c.failure(llm.Overflow, "enlarge it")
	<-bodies

	responses <- `{"error":"the input length exceeds the context length"}`
	c.Model.ContextWindow = 10
	c.failure(llm.Rejected, "the system prompt and tools alone")
}
