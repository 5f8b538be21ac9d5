package models

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// startOllama runs Ollama with its stock settings, gives it the model "smol", and returns its address.
func startOllama(t *testing.T) (address string, server *harness.Process) {
	t.Helper()
	weights := testWeights(t)
	testenv.Need(t, "ollama")
	w := harness.New(t, modeltest.Replies())
	w.Env = append(w.Env, "OLLAMA_HOST=127.0.0.1:0", "OLLAMA_NO_CLOUD=1")
	server = w.Launch(w.Command("ollama", "serve"))
	listening := regexp.MustCompile(`Listening on (127\.0\.0\.1:\d+)`)
	harness.Eventually(t, "Ollama to listen", func() bool { return listening.MatchString(server.Stderr()) })
	address = listening.FindStringSubmatch(server.Stderr())[1]
	modelfile, err := os.ReadFile("testdata/Modelfile")
	w.Must(err)
	w.Write("Modelfile", strings.Replace(string(modelfile), "./model.gguf", weights, 1))
	w.Sh("OLLAMA_HOST=" + address + " ollama create smol")
	return address, server
}

func TestRealOllama(t *testing.T) {
	address, server := startOllama(t)
	w := harness.New(t, modeltest.Replies())
	w.Env = append(w.Env, "OLLAMA_HOST="+address)
	defer func() { // the model's process would outlive a server that is killed
		server.Signal(syscall.SIGINT)
		server.Wait()
	}()
	w.Write(filepath.Join(w.AgentDir, "models.json"), `{"providers":{"ollama":{"modelOverrides":{"smol:latest":{"maxTokens":60}}}}}`)
	ask := func(code int, args ...string) harness.Exit {
		return w.Expect(code, append([]string{"--model", "ollama/smol", "--system-prompt", "Answer in one short sentence.", "-p"}, args...)...)
	}
	harness.Contains(t, ask(0, "--no-tools", "What is the capital of France?").Stdout, "Paris")
	harness.Contains(t, ask(0, "--no-tools", "-c", "And what is the capital of Italy?").Stdout, "Rome")

	response, err := http.Get("http://" + address + "/api/ps")
	w.Must(err)
	defer func() { _ = response.Body.Close() }()
	loaded, _ := io.ReadAll(response.Body)
	if window := gjson.GetBytes(loaded, "models.0.context_length").Int(); window != 8192 {
		t.Errorf("the model is loaded with a window of %d, not the 8192 that it was trained with", window)
	}

	if ask(0, "--tools", "bash", "Go."); !w.Exists("made") {
		t.Error("the model's tool call was not run")
	}

	w.Env = append(w.Env, "OLLAMA_CONTEXT_LENGTH=512")
	harness.Contains(t, w.Expect(1, "--model", "ollama/smol", "-p", "Say hello.").Stderr, "512 tokens", `"contextWindow"`, "tools alone")
	if strings.Contains(server.Stderr(), "truncating") {
		t.Errorf("Ollama cut a prompt:\n%s", server.Stderr())
	}
}
