package signin_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

const gpt = "openai/gpt-6.2-sol"

func linkIn(t *testing.T, output func() string) (link string) {
	t.Helper()
	pattern := regexp.MustCompile(`(https://\S+\?\S+)\s`)
	harness.Eventually(t, "a link is shown", func() bool { return pattern.MatchString(output()) })
	return pattern.FindStringSubmatch(output())[1]
}

// installBrowser returns a function that waits for the link that the browser is started with.
func (w *world) installBrowser(t *testing.T) (link func() string) {
	opened, browser := filepath.Join(w.Home, "opened"), filepath.Join(w.Home, "browser")
	w.Write(opened, "")
	w.Write(browser, "#!/bin/sh\necho \"$1\" > "+opened+"\n")
	w.Must(os.Chmod(browser, 0o755))
	w.setenv("BROWSER=" + browser)
	return func() string { return linkIn(t, func() string { return w.Read(opened) }) }
}

// visit is a browser on this machine coming back from the provider.
func visit(t *testing.T, address string) int {
	t.Helper()
	response, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (o *openAI) login(t *testing.T) harness.Exit {
	t.Helper()
	p := o.w.Start("login", "openai", "--no-browser")
	visit(t, o.consent(linkIn(t, p.Stderr)))
	return p.Wait()
}

func TestSignInWithChatGPTFromLoginToLogout(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	link := w.installBrowser(t)
	w.setenv("PI_CACHE_RETENTION=long")

	p := w.Start("auth", "login", "openai")
	back := o.consent(link())
	if status := visit(t, strings.Replace(back, "state=", "state=x", 1)); status != http.StatusBadRequest {
		t.Errorf("another sign-in's answer gets %d", status)
	}
	visit(t, back)
	exit := p.Wait()
	harness.Contains(t, exit.Stdout, "user@example.com", "ChatGPT plan")
	harness.Lacks(t, exit.Stdout+exit.Stderr, "access-", "refresh-")
	w.works(gpt)
	w.works("openai/gpt-4.1") // whose prompt is otherwise a system message

	o.login(t)
	harness.Contains(t, w.Expect(0, "logout", "openai").Stdout, "Signed out")
	o.with(func() {
		if len(o.clients) != 1 || o.refresh != "" || w.saved("openai").Exists() {
			t.Errorf("clients %v, refresh token %q, entry %s", o.clients, o.refresh, w.saved("openai"))
		}
	})
	o.login(t)
	if len(o.clients) != 2 || o.hosts[0] != o.hosts[2] {
		t.Errorf("clients %v, hosts %v", o.clients, o.hosts)
	}

	t.Run("Pi reads the entry", func(t *testing.T) {
		pi := w.Launch(w.Command(testenv.Need(t, "pi"), "auth", "print-bearer-token", "--provider", "openai")).Wait()
		harness.Contains(t, pi.Stdout+pi.Stderr, w.saved("openai.access").Str)
	})
}

func TestAMachineWithoutABrowserTakesThePastedAddress(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	s := w.onScreen("login", "chatgpt")
	s.Await("Continue with ChatGPT", "Choose 1 to 2")
	s.Type("1", harness.Enter)
	s.Await("on any machine", "input is hidden")
	back := o.consent(linkIn(t, s.Output))
	s.Type(back[:40], harness.Enter)
	s.Until("it asks again", func(text string) bool { return strings.Count(text, "input is hidden") == 2 })
	s.Type(back, harness.Enter)
	s.Await("Signed in as")
	w.works(gpt)
}

func TestASignInThatIsNotWholeSavesNothing(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	o.with(func() { o.nonce = "replayed" })
	harness.Contains(t, o.login(t).Stderr, "not for this sign-in")
	o.with(func() { o.nonce, o.scopes = "", "openid email" })
	harness.Contains(t, o.login(t).Stderr, "plan was not granted")
	p := w.Start("login", "openai", "--no-browser")
	visit(t, strings.Replace(o.consent(linkIn(t, p.Stderr)), "code=", "error=access_denied&x=", 1))
	harness.Contains(t, p.Wait().Stderr, "access_denied")
	if w.saved("openai").Exists() {
		t.Error(w.saved("openai"))
	}
}

func TestManyProcessesRefreshPisTokenOnce(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	o.signedInByPi(-time.Hour)
	o.with(func() { o.outages = 2 })
	var running []*harness.Process
	for range 4 {
		running = append(running, w.Start("--model", gpt, "-p", "go"))
	}
	for _, p := range running {
		exit := p.Wait()
		harness.Contains(t, exit.Stdout+exit.Stderr, "the tool said ran")
	}
	o.with(func() {
		if o.refreshes != 1 || w.saved("openai.refresh").Str != o.refresh || !w.saved("openai.novel").Bool() {
			t.Errorf("%d refreshes leave %s", o.refreshes, w.saved("openai"))
		}
	})
}

func TestARefusedTokenIsRefreshedAndADeadOneLeadsToLogin(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	o.signedInByPi(time.Hour)
	o.with(func() { o.access = "revoked early" })
	w.works(gpt)
	o.with(func() { o.access, o.refresh = "", "" })
	harness.Lacks(t, w.fails(gpt, "pi-dsh login openai"), "refresh-")
	if n := w.requests(tokenPath); n != 2 {
		t.Errorf("%d token requests", n)
	}
}

// Pi's own store holds its lock, past the age at which other locks count as abandoned, while it writes a new token.
func TestARefreshWaitsForPisLock(t *testing.T) {
	pi, err := filepath.EvalSymlinks(testenv.Need(t, "pi"))
	w := newWorld(t, toolTurn)
	w.Must(err)
	o := serveOpenAI(w)
	o.signedInByPi(-time.Hour)
	o.with(func() { o.access, o.refresh = "access-that-pi-got", "refresh-that-pi-got" })
	target := filepath.Join(w.Home, "dotfiles-auth.json")
	w.Must(os.Rename(w.authPath(), target))
	w.Must(os.Symlink(target, w.authPath()))

	dist, _, _ := strings.Cut(pi, "/dist/")
	w.Write("hold.mjs", fmt.Sprintf(`import { FileAuthStorageBackend } from %q;
		import { existsSync } from "node:fs";
		import { setTimeout } from "node:timers/promises";
		await new FileAuthStorageBackend(%q).withLockAsync(async (text) => {
			console.log("locked");
			while (!existsSync("release")) await setTimeout(20);
			const { openai } = JSON.parse(text);
			return { next: JSON.stringify({ openai: { ...openai, access: %q, refresh: %q, expires: Date.now() + 3e6 } }) };
		});`, dist+"/dist/core/auth-storage.js", w.authPath(), o.access, o.refresh))
	holder := w.Launch(w.Command(testenv.Need(t, "node"), "hold.mjs"))
	harness.Eventually(t, "Pi has the lock", func() bool { return holder.Stdout() != "" })
	aged := time.Now().Add(-12 * time.Second)
	held, err := os.Stat(target + ".lock")
	w.Must(err)
	w.Must(os.Chtimes(target+".lock", aged, aged))

	p := w.Start("--mode", "json", "--model", gpt, "-p", "go")
	harness.Eventually(t, "the run begins", func() bool { return strings.Contains(p.Stdout(), "turn_start") })
	time.Sleep(500 * time.Millisecond) // time for a refresh that must not happen
	w.Must(os.Chtimes(target+".lock", held.ModTime(), held.ModTime()))
	w.Write("release", "")
	if exit := holder.Wait(); exit.Code != 0 {
		t.Errorf("Pi: %s", exit.Stderr)
	}
	harness.Contains(t, p.Wait().Stdout, "the tool said ran")
	if n := w.requests(tokenPath); n != 0 {
		t.Errorf("%d token requests", n)
	}
}

func TestSignInWithOpenRouter(t *testing.T) {
	w := newWorld(t, toolTurn)
	p := w.Start("login", "openrouter", "--no-browser")
	link, err := url.Parse(linkIn(t, p.Stderr))
	w.Must(err)
	w.serve("openrouter.ai", func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/api/v1/auth/keys" || gjson.GetBytes(body, "code").Str != "granted" ||
			challengeOf(gjson.GetBytes(body, "code_verifier").Str) != link.Query().Get("code_challenge") {
			answer(rw, http.StatusForbidden, object{"error": object{"message": "Invalid code"}})
			return
		}
		answer(rw, http.StatusOK, object{"key": goodKey})
	})
	visit(t, link.Query().Get("callback_url")+"?code=granted")
	harness.Contains(t, p.Wait().Stdout, "Signed in")
	w.serveModel("openrouter.ai", wantsHeader("Authorization", "Bearer "+goodKey))
	w.works("openrouter/moonshotai/kimi-k2.7-code")

	w.Write(w.authPath(), `{"openrouter":{"type":"oauth","access":"`+goodKey+`","refresh":"","expires":9007199254740991}}`) // as Pi stores it
	w.works("openrouter/moonshotai/kimi-k2.7-code")
}

func TestAStoredRegistrationIsUsedAgain(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	stored, err := os.ReadFile("testdata/chatgpt.json")
	w.Must(err)
	w.Write(filepath.Join(w.StateDir, "chatgpt.json"), string(stored))
	o.with(func() { o.clients = []string{"oaiapp_earlier"} })
	o.login(t)
	if client := w.saved("openai.clientId").Str; client != "oaiapp_earlier" || o.hosts[0] != gjson.GetBytes(stored, "hostId").Str {
		t.Errorf("client %q on the host %s", client, o.hosts[0])
	}
}

func TestAnInterruptDoesNotLoseARefreshedToken(t *testing.T) {
	w := newWorld(t, toolTurn)
	o := serveOpenAI(w)
	o.signedInByPi(-time.Hour)
	asked, release := make(chan struct{}), make(chan struct{})
	w.serve("auth.openai.com", func(rw http.ResponseWriter, r *http.Request) {
		close(asked)
		<-release
		o.serveTokens(rw, r)
	})
	p := w.Start("--model", gpt, "-p", "go")
	<-asked
	p.Signal(syscall.SIGINT)
	// While the answer is awaited, the lock is kept too young for Pi to take over.
	lock, aged := w.authPath()+".lock", time.Now().Add(-time.Minute)
	err := os.Chtimes(lock, aged, aged)
	harness.Eventually(t, "the lock is touched", func() bool {
		info, statErr := os.Stat(lock)
		return statErr != nil || time.Since(info.ModTime()) < 30*time.Second
	})
	close(release)
	w.Must(err)
	exit := p.Wait()
	o.with(func() {
		if exit.Code != 130 || o.refreshes != 1 || w.saved("openai.refresh").Str != o.refresh {
			t.Errorf("exit %d after %d refreshes leaves %s", exit.Code, o.refreshes, w.saved("openai"))
		}
	})
}
