package program

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// These tests run against a stand-in built from mossbed's published contract, not mossbed itself.
func useStandIn(t testing.TB) {
	t.Helper()
	path, err := filepath.Abs("testdata/mossbed.cjs")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("MOSSBED_BIN", "")
	t.Setenv("TARDIGRADE_BIN", path)
}

func TestMossbedStandIn(t *testing.T) {
	useStandIn(t)
	for _, p := range []promise{
		{name: "logs and calls", js: "console.log('a', 1); const n: number = 2\nreturn await Promise.all([tools.echo({n}), tools.echo()])", value: `[{"n":2},{}]`, logs: "a 1\n"},
		{name: "a failed call", js: "console.log('a')\nawait tools.fail()", kind: Exception, says: "no luck", line: 2, logs: "a\n"},
		{name: "calls that were not awaited", js: "tools.echo().then(() => tools.echo({n: 1})).then(console.log)", logs: "{\"n\":1}\n"},
		{name: "not JSON", js: "return NaN", kind: InvalidOutput},
		{name: "a result over the network budget", js: "await tools.echo({s: 'x'.repeat(950000)})", kind: Exception, says: "ask for less"},
		{name: "too much output", js: "return 'x'.repeat(12e5)", kind: OutputLimit},
	} {
		t.Run(p.name, func(t *testing.T) { p.check(t, Run(t.Context(), request(t, Mossbed, p.js))) })
	}
	endless := request(t, Mossbed, "for (;;);")
	endless.Limits.Timeout = 300 * time.Millisecond
	promise{kind: Timeout}.check(t, Run(t.Context(), endless))
}

func TestAMissingMossbedSaysWhereItIsSought(t *testing.T) {
	t.Setenv("MOSSBED_BIN", "")
	t.Setenv("TARDIGRADE_BIN", "")
	t.Setenv("HOME", t.TempDir())
	promise{kind: WorkerExit, says: ".local/bin/mossbed"}.check(t, Run(t.Context(), request(t, Mossbed, "")))
}

func TestTheBridgeServesOnlyItsSecretPath(t *testing.T) {
	req := request(t, JS, "")
	calls := 0
	req.Call = func(ctx context.Context, name string, args json.RawMessage) func() (any, error) {
		calls++
		return serveTestTools(ctx, name, args)
	}
	b, err := openBridge(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]int{b.url: http.StatusOK, strings.TrimSuffix(b.url, b.secret): http.StatusNotFound} {
		response, err := http.Post(url, "", strings.NewReader(`{"type":"call","id":1,"name":"echo","args":{}}`))
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("status %d, want %d", response.StatusCode, want)
		}
	}
	b.close()
	if b.execution.finish(); calls != 1 {
		t.Errorf("%d calls ran, want 1", calls)
	}
}
