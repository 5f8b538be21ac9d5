package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestPrivateAddressesNeedTheSetting(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, "<html><h1>Notes</h1><p>It <b>works</b>.")
	}))
	defer server.Close()
	at := func(url string) map[string]string { return map[string]string{"url": url} }

	w := harness.New(t, modeltest.Replies())
	guarded := w.Open(roster.Options{})
	guarded.ToolFails("web_fetch", at(server.URL), "webFetchAllowPrivate")
	guarded.ToolFails("web_fetch", at(strings.Replace(server.URL, "127.0.0.1", "localhost", 1)), "webFetchAllowPrivate")
	guarded.ToolFails("web_fetch", at("file://"+w.Path("notes.txt")), "http://")
	if requests.Load() != 0 {
		t.Error("the server was reached")
	}

	w.Configure(`{"webFetchAllowPrivate":true}`)
	harness.Contains(t, w.Open(roster.Options{}).ToolOK("web_fetch", at(server.URL)), "# Notes\n\nIt **works**.")
}
