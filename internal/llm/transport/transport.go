// Package transport is the one way in which pi-dsh reaches the network. Models,
// sign-in, MCP servers and web_fetch share its proxies, its trusted
// certificates and its explanation of a TLS failure.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/pi-dsh/pi-dsh/config"
)

// proxySetting gives httpProxy of the user's settings.json. A project cannot set it, so one value serves the process.
var proxySetting atomic.Pointer[func() string]

// Install makes the process honour the httpProxy of an agent folder, and routes
// [http.DefaultClient] through [Shared] for the packages that cannot import this one.
// It reads nothing until the first request.
func Install(agentDir string) {
	proxySetting.Store(new(sync.OnceValue(func() string {
		settings, _ := config.LoadSettings(agentDir, "", false) // the session's own load shows the warnings
		return strings.TrimSpace(settings.HTTPProxy)
	})))
	http.DefaultClient.Transport = Shared()
}

// Proxy returns the proxy for a request, or nil if it goes straight to its server.
func Proxy(request *http.Request) (*url.URL, error) {
	// A cloud's credential service has a link-local address, which would name another machine at the proxy.
	if address, err := netip.ParseAddr(request.URL.Hostname()); err == nil && address.IsLinkLocalUnicast() {
		return nil, nil
	}
	proxies := httpproxy.FromEnvironment()
	if setting := proxySetting.Load(); setting != nil {
		proxies.HTTPProxy = cmp.Or(proxies.HTTPProxy, (*setting)())
		proxies.HTTPSProxy = cmp.Or(proxies.HTTPSProxy, (*setting)())
	}
	return proxies.ProxyFunc()(request.URL)
}

// Configure gives pi-dsh's proxies and certificates to a transport that keeps its own connections.
func Configure(t *http.Transport) {
	t.Proxy, t.OnProxyConnectResponse = Proxy, blameProxy
	if roots, _ := trustedRoots(); roots != nil { // a certificate error tells why there are none
		t.TLSClientConfig = &tls.Config{RootCAs: roots.Clone()}
	}
}

// blameProxy keeps a proxy's refusal from reading as the server's.
func blameProxy(_ context.Context, proxy *url.URL, _ *http.Request, answer *http.Response) error {
	switch answer.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return fmt.Errorf("the proxy %s wants a valid password; give its address as http://USER:PASSWORD@%[1]s", proxy.Host)
	}
	return fmt.Errorf("the proxy %s answered %d %s; if this host needs no proxy, add it to NO_PROXY", proxy.Host, answer.StatusCode, http.StatusText(answer.StatusCode))
}

var pool = sync.OnceValue(func() *http.Transport {
	t := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     90 * time.Second,
		// Without pings, retries would keep landing on a connection that died while the machine slept.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	Configure(t)
	return t
})

// Shared returns the transport whose connections the whole process pools.
func Shared() http.RoundTripper { return shared{} }

type shared struct{}

func (shared) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := pool().RoundTrip(request)
	return response, Explain(err)
}
