package signin_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const goodKey = "sk-good-0123456789"

func TestAKeyIsTriedBeforeItIsSaved(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.serveModel("api.deepseek.com", wantsHeader("Authorization", "Bearer "+goodKey))
	w.Write(w.authPath(), `{"xai":{"type":"oauth","refresh":"kept","novel":[1]}}`)

	refused := w.pipe("sk-wrong-0123456789\n", 1, "login", "deepseek")
	harness.Contains(t, refused.Stderr, "nothing was saved", "401")
	harness.Lacks(t, refused.Stderr+w.Read(w.authPath()), "sk-wrong")

	harness.Contains(t, w.pipe("\ufeff "+goodKey+"\r\n", 0, "auth", "login", "DeepSeek").Stdout, "it works")
	if info, err := os.Stat(w.authPath()); err != nil || info.Mode().Perm() != 0o600 || w.saved("xai.novel.0").Int() != 1 {
		t.Errorf("%v, %v: %s", info, err, w.Read(w.authPath()))
	}
	w.works("deepseek/deepseek-v4-pro")

	w.setenv("DEEPSEEK_API_KEY=sk-stale-0123456789")
	harness.Contains(t, w.Expect(0, "logout", "deepseek").Stdout, "Removed", "DEEPSEEK_API_KEY is still set")
	harness.Contains(t, w.Expect(0, "auth", "logout", "deepseek").Stdout, "Nothing was saved")
	w.fails("deepseek/deepseek-v4-pro", "401", "pi-dsh login deepseek")
	harness.Contains(t, w.Expect(1, "doctor", "--ping", "--model", "deepseek/deepseek-v4-pro").Stdout, "pi-dsh login deepseek")
	harness.Contains(t, w.Expect(0, "logout", "xai").Stdout, "Signed out")
}

func TestAKeyThatCannotBeTriedIsSavedOnlyOnRequest(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.serveGateway(func(*http.Request, []byte) (int, string) { return http.StatusBadGateway, "down" })
	harness.Contains(t, w.pipe(goodKey, 1, "login", "gateway").Stderr, "could not be tried", "--no-check")
	if w.saved("gateway").Exists() {
		t.Fatal("it was saved")
	}
	harness.Contains(t, w.pipe(goodKey, 0, "login", "gateway", "--no-check").Stdout, "without trying")
	if w.saved("gateway.key").Str != goodKey {
		t.Fatal("it was not saved")
	}
}

func TestATerminalNeverShowsTheKey(t *testing.T) {
	w := newWorld(t, toolTurn)
	long := strings.Repeat("Ab3", 700)
	w.serveGateway(wantsHeader("Authorization", "Bearer "+long))
	s := w.onScreen("login", "gateway")
	s.Await("input is hidden")
	s.Type("half", harness.CtrlC)
	if exit := s.Wait(); exit.Code != 130 {
		t.Errorf("Ctrl-C exits %d", exit.Code)
	}

	s = w.onScreen("login")
	s.Await("Choose 1 to")
	s.Type("gateway", harness.Enter)
	s.Await("input is hidden")
	s.Type(long, harness.Enter)
	s.Await("it works")
	harness.Lacks(t, s.Output(), "Ab3")
}

func TestLoginSaysWhatItCannotDo(t *testing.T) {
	w := newWorld(t, toolTurn)
	for line, want := range map[string]string{
		"login":                               "name one of the providers",
		"login deepsek":                       "the nearest is deepseek",
		"login deepseek":                      "holds no key",
		"login deepseek " + goodKey:           "never an argument",
		"login " + goodKey:                    "no such provider",
		"login openai --api-key --no-browser": "cannot go with",
		"login openai-codex":                  "pi-dsh login openai",
		"login copilot":                       "does not pose as",
	} {
		said := w.pipe("", 2, strings.Fields(line)...).Stderr
		harness.Contains(t, said, want)
		harness.Lacks(t, said, goodKey)
	}
	harness.Contains(t, w.pipe("sk-ant-oat01-0123456789", 1, "login", "claude").Stderr, "Anthropic's terms", "claude-code")
	w.Write(w.authPath(), `{"anthropic":{"type":"oauth","access":"sk-ant-oat01-0123456789","refresh":"r","expires":9e15}}`)
	w.fails("anthropic/claude-opus-5-5", "Anthropic's terms", "claude-code")

	const damaged = `{"anthropic": {"type": "api_key", "key": "precious`
	w.Write(w.authPath(), damaged)
	harness.Contains(t, w.pipe(goodKey, 1, "login", "deepseek", "--no-check").Stderr, "auth.json:1")
	w.Expect(1, "logout", "anthropic")
	if got := w.Read(w.authPath()); got != damaged {
		t.Errorf("auth.json became %s", got)
	}
}

func TestAnExpiredKeyRunsItsCommandAgainOnce(t *testing.T) {
	var valid atomic.Value
	valid.Store("rotating-key-1")
	w := newWorld(t, func(r *modeltest.Request) modeltest.Reply {
		valid.Store("rotating-key-2")
		return toolTurn(r)
	})
	w.serveGateway(func(r *http.Request, body []byte) (int, string) {
		return wantsHeader("Authorization", "Bearer "+valid.Load().(string))(r, body)
	})
	w.Write(w.authPath(), `{"gateway":{"type":"api_key","key":"!echo >> ~/runs; echo rotating-key-$(($(wc -l < ~/runs)))"}}`)
	runs := func() int { return len(w.Read(filepath.Join(w.Home, "runs"))) }
	w.works(gatewayModel)
	if runs() != 2 {
		t.Errorf("the command ran %d times", runs())
	}
	harness.Lacks(t, w.fails(gatewayModel, "401", "pi-dsh login gateway"), "rotating-key")
	if runs() != 4 || w.requests("gateway.test") != 5 {
		t.Errorf("the command ran %d times for %d requests", runs(), w.requests("gateway.test"))
	}
}

func TestALoginElsewhereReachesARunningSession(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.Write(w.authPath(), `{"gateway":{"type":"api_key","key":"sk-revoked-0123456789"}}`)
	w.serveGateway(func(r *http.Request, body []byte) (int, string) {
		if err := os.WriteFile(w.authPath(), []byte(`{"gateway":{"type":"api_key","key":"`+goodKey+`"}}`), 0o600); err != nil {
			t.Error(err)
		}
		return wantsHeader("Authorization", "Bearer "+goodKey)(r, body)
	})
	w.works(gatewayModel)
}

func TestAKeyCommandThatHangsLeavesNoProcess(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pid")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := config.ResolveValue(ctx, "!sleep 600 & echo $! > "+file+"; wait")
		ended <- err
	}()
	var pid int
	harness.Eventually(t, "the command starts", func() bool {
		data, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid != 0
	})
	child := proc.Identify(pid)
	defer child.Stop(time.Second)
	cancel()
	if <-ended == nil {
		t.Error("it gave a key")
	}
	harness.Eventually(t, "its child ends", func() bool { return !child.Alive() })
}
