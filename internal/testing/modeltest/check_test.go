package modeltest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestRequestsThatAProviderWouldRefuse(t *testing.T) {
	const (
		user   = `{"role":"user","content":"hi"},`
		call   = `{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]}`
		result = `,{"role":"tool","tool_call_id":"c","content":"ok"}`
		chat   = "/v1/chat/completions"
	)
	for _, tt := range []struct{ path, messages, want string }{
		{chat, user + call, "have no results"},
		{chat, user + call + "," + user[:len(user)-1] + result, "comes before the results"},
		{chat, user + call + result + result, "not an open call"},
		{chat, user + call + result + "," + call + result, "malformed or repeated"},
		{chat, user + strings.Replace(call, "{}", "{", 1) + result, "not a JSON object"},
		{chat, user + `{"role":"assistant","content":" "}`, "is empty"},
		{chat, `{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,aHRtbA=="}}]}`, "not valid image/png"},
		{chat, user + strings.ReplaceAll(call+result, `"c"`, `"thought"`), "lacks the reasoning"},
		{"/v1/messages", user + `{"role":"assistant","content":[{"type":"thinking","thinking":"x","signature":"forged"}]}`, "signature"},
		{chat, user + call + result, "no reply left"},
	} {
		server, err := modeltest.Start(modeltest.Replies(modeltest.Reply{Thinking: "hm", Calls: []modeltest.ToolCall{{ID: "thought"}}}), modeltest.Options{})
		if err != nil {
			t.Fatal(err)
		}
		post(t, server.URL+chat, user[:len(user)-1])
		status := post(t, server.URL+tt.path, tt.messages)
		server.Close()
		if err := server.Err(); status != http.StatusBadRequest || err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: status %d, violation %v; want %q", tt.messages, status, err, tt.want)
		}
	}
}

func post(t *testing.T, url, messages string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"model":"m","messages":[`+messages+`]}`))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		t.Fatal(err)
	}
	return response.StatusCode
}
