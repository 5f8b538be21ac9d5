package web

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"
)

func TestAnAdmittedSecurePageTakesTheProxy(t *testing.T) {
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	f := fetcher{timeLimit: time.Minute, admits: func(netip.AddrPort) bool { return true }}
	if _, err := f.fetch(t.Context(), "https://192.0.2.1/"); err == nil || len(asked) == 0 || <-asked != "CONNECT 192.0.2.1:443" {
		t.Errorf("the proxy was not asked for the page: %v", err)
	}
}
