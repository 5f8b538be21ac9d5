package signin_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestSlashLoginKeepsASecretOffTheScreenAndOutOfEveryOtherFile(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	link := w.installBrowser(t)
	w.serveModel("api.deepseek.com", wantsHeader("Authorization", "Bearer "+goodKey))
	s := w.TUI()
	s.Type("/login deepseek", harness.Enter)
	s.Await("API key for DeepSeek")
	s.Type("sk-wrong-0123456789", harness.Enter)
	s.Await("nothing was saved")
	s.Type("/login deepseek "+goodKey, harness.Enter)
	s.Await("API key for DeepSeek")
	s.Type(harness.Escape)
	s.AwaitGone("API key for DeepSeek")

	s.Type("/login openai", harness.Enter)
	s.Await("Continue with ChatGPT")
	s.Type(harness.Enter)
	s.Await("Waiting for the browser")
	visit(t, o.consent(link()))
	s.Await("Signed in as user@example.com")
	s.AwaitGone("Waiting for the browser")
	s.Type("/model "+gpt, harness.Enter)
	s.Await("gpt-6.2-sol")
	s.Type("go", harness.Enter)
	s.Await("the tool said ran")

	token := w.saved("openai.access").Str
	harness.Lacks(t, s.Output(), "sk-wrong", token)
	harness.Lacks(t, w.Sh("cat $(find ~ -type f ! -name auth.json)"), "sk-wrong", goodKey, token)
	s.Type("/logout openai", harness.Enter)
	s.Await("Signed out of OpenAI")
}

func TestAnEditorSignsInAndItsSessionGoesOn(t *testing.T) {
	for _, tt := range []struct {
		name, login, logout, id string
		hello                   object
	}{
		{"v1", "authenticate", "logout", "id", object{"protocolVersion": 1, "clientCapabilities": object{"auth": object{"terminal": true}}}},
		{"v2", "auth/login", "auth/logout", "methodId", object{"protocolVersion": 2, "capabilities": object{"auth": object{"terminal": object{}}}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t, toolTurn)
			w.Must(os.RemoveAll(w.AgentDir))
			o, link := serveOpenAI(w), w.installBrowser(t)
			call := w.startEditor(t)
			hello, err := call("initialize", tt.hello)
			w.Must(err)
			opened, err := call("session/new", object{"cwd": w.Workspace, "mcpServers": []object{}})
			w.Must(err)
			prompt := object{"sessionId": opened.Get("sessionId").Str, "prompt": []object{{"type": "text", "text": "go"}}}
			_, err = call("session/prompt", prompt)
			if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != -32000 {
				t.Fatalf("a prompt without a model gives %v", err)
			}

			signedIn := make(chan error, 1)
			go func() {
				_, err := call(tt.login, object{"methodId": hello.Get("authMethods.0." + tt.id).Str})
				signedIn <- err
			}()
			visit(t, o.consent(link()))
			w.Must(<-signedIn)
			_, err = call("session/prompt", prompt)
			w.Must(err)
			harness.Eventually(t, "the model has the tool's result", func() bool {
				return slices.ContainsFunc(w.Model.Requests(), func(r *modeltest.Request) bool { return len(r.Results()) == 1 })
			})
			if _, err = call(tt.logout, object{}); err != nil || w.saved("openai").Exists() {
				t.Errorf("%v, %s", err, w.saved("openai"))
			}

			w.onScreen("acp", "--preset", "minimal", hello.Get(`authMethods.#(type=="terminal").args.0`).Str).Await("Choose 1 to")
		})
	}
}

func (w *world) startEditor(t *testing.T) (call func(method string, params object) (gjson.Result, error)) {
	cmd := w.Command(harness.Binary(t), "acp")
	stdin, err := cmd.StdinPipe()
	w.Must(err)
	stdout, write, err := os.Pipe()
	w.Must(err)
	cmd.Stdout = write
	process := w.Launch(cmd)
	w.Must(write.Close())
	conn := jsonrpc.New(context.Background(), stdout, stdin, jsonrpc.Options{Handler: func(context.Context, *jsonrpc.Request) (any, error) { return nil, nil }})
	t.Cleanup(func() {
		w.Must(stdin.Close())
		process.Wait()
		w.Must(conn.Wait())
	})
	return func(method string, params object) (gjson.Result, error) {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		var result json.RawMessage
		err := conn.Call(ctx, method, params, &result)
		return gjson.ParseBytes(result), err
	}
}
