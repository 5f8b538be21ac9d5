package signin_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type object = map[string]any

// world is a machine behind a company's proxy, which signs certificates itself. The proxy
// answers for every host and forwards nothing, so the product runs with its real addresses.
type world struct {
	*harness.World
	proxy, authority string

	mu    sync.Mutex
	hosts map[string]http.HandlerFunc
	seen  []string
}

func newWorld(t *testing.T, script modeltest.Script) *world {
	t.Helper()
	t.Parallel()
	w := &world{World: harness.New(t, script), hosts: map[string]http.HandlerFunc{}}
	w.authority = filepath.Join(w.Home, "company.pem")
	sites := httptest.NewUnstartedServer(http.HandlerFunc(w.route))
	sites.TLS, sites.Config.ErrorLog = &tls.Config{GetCertificate: w.newAuthority()}, log.New(io.Discard, "", 0)
	sites.StartTLS()
	t.Cleanup(sites.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.tunnel(rw, r, sites.Listener.Addr().String()) }))
	t.Cleanup(proxy.Close)
	w.proxy = proxy.URL
	w.setenv("HTTPS_PROXY="+w.proxy, "HTTP_PROXY="+w.proxy, "NODE_EXTRA_CA_CERTS="+w.authority)
	return w
}

func (w *world) setenv(variables ...string) { w.Env = append(w.Env, variables...) }

func (w *world) newAuthority() func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.Must(err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "Company"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	w.Must(err)
	w.Write(w.authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{DNSNames: []string{hello.ServerName}, NotBefore: from, NotAfter: until}, root, key.Public(), key)
		return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, err
	}
}

func (w *world) tunnel(rw http.ResponseWriter, r *http.Request, sites string) {
	if r.Method != http.MethodConnect {
		w.route(rw, r)
		return
	}
	far, err := net.Dial("tcp", sites)
	if err != nil {
		return
	}
	near, _, err := http.NewResponseController(rw).Hijack()
	if err == nil {
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far); near.Close() }()
		_, _ = io.Copy(far, near)
	}
	far.Close()
}

func (w *world) route(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	handler := w.hosts[r.Host]
	w.seen = append(w.seen, r.Host+r.RequestURI)
	w.mu.Unlock()
	if handler == nil {
		w.T.Errorf("a request for the unexpected host %s%s", r.Host, r.RequestURI)
		http.NotFound(rw, r)
		return
	}
	handler(rw, r)
}

func (w *world) serve(host string, handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[host] = handler
}

// requests counts those whose host and path begin with a prefix.
func (w *world) requests(prefix string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(w.seen), func(seen string) bool { return !strings.HasPrefix(seen, prefix) }))
}

// serveModel puts a check in front of the scripted model. refuse gives a status and a reason, or zero.
func (w *world) serveModel(host string, refuse func(*http.Request, []byte) (int, string)) {
	target, err := url.Parse(w.Model.URL)
	w.Must(err)
	model := httputil.NewSingleHostReverseProxy(target)
	model.Transport, model.ErrorLog = &http.Transport{DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if status, reason := refuse(r, body); status != 0 {
			answer(rw, status, object{"error": object{"message": reason}})
			return
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		model.ServeHTTP(rw, r)
	})
}

// wantsHeader refuses with a 401 that quotes what it got, as real servers do.
func wantsHeader(name, value string) func(*http.Request, []byte) (int, string) {
	return func(r *http.Request, _ []byte) (int, string) {
		if got := r.Header.Get(name); got != value {
			return http.StatusUnauthorized, "not accepted: " + got
		}
		return 0, ""
	}
}

func answer(rw http.ResponseWriter, status int, body any) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body)
}

func (w *world) authPath() string { return filepath.Join(w.AgentDir, "auth.json") }

func (w *world) saved(path string) gjson.Result {
	if !w.Exists(w.authPath()) {
		return gjson.Result{}
	}
	return gjson.Get(w.Read(w.authPath()), path)
}

// pipe runs pi-dsh with some input, and fails the test unless it exits with code.
func (w *world) pipe(input string, code int, args ...string) harness.Exit {
	w.T.Helper()
	cmd := w.Command(harness.Binary(w.T), args...)
	cmd.Stdin = strings.NewReader(input)
	exit := w.Launch(cmd).Wait()
	if exit.Code != code {
		w.T.Fatalf("%v exits %d, want %d\n%s%s", args, exit.Code, code, exit.Stdout, exit.Stderr)
	}
	return exit
}

func (w *world) onScreen(args ...string) *harness.Screen {
	return w.OnScreen(w.Command(harness.Binary(w.T), args...))
}

// toolTurn thinks, calls a tool and then answers, in any number of conversations.
func toolTurn(r *modeltest.Request) modeltest.Reply {
	switch {
	case !r.HasTool("bash"):
		return modeltest.Say("OK")
	case r.Step() == 0:
		return modeltest.Call("bash", `{"command":"echo ran"}`).Think("First a command.")
	}
	return modeltest.Say("the tool said " + r.Last().Text)
}

// works takes a model through toolTurn.
func (w *world) works(model string) {
	w.T.Helper()
	harness.Contains(w.T, w.Expect(0, "--model", model, "-p", "go").Stdout, "the tool said ran")
}

func (w *world) fails(model string, parts ...string) string {
	w.T.Helper()
	exit := w.Run("--model", model, "-p", "go")
	if exit.Code == 0 {
		w.T.Fatalf("%s works: %s", model, exit.Stdout)
	}
	harness.Contains(w.T, exit.Stderr, parts...)
	return exit.Stderr
}
