package web

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

const allowPrivateAdvice = "only the user can allow that, with webFetchAllowPrivate in pi-dsh.json"

var errPrivate = errors.New("the address is not public; " + allowPrivateAdvice)

func (f fetcher) client() *http.Client {
	return &http.Client{Transport: f, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return fmt.Errorf("it redirects more than %d times", maxRedirects)
		}
		return nil
	}}
}

// RoundTrip makes a connection of its own, since a pooled one would not be checked.
func (f fetcher) RoundTrip(request *http.Request) (*http.Response, error) {
	dialer := &net.Dialer{}
	connection := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: 256 << 10}
	transport.Configure(connection)
	proxy, err := connection.Proxy(request)
	switch {
	case err != nil || f.admits == nil:
	case proxy != nil && request.URL.Scheme == "https":
		// The proxy resolves the name again, but a private server would lack the name's certificate.
		err = f.checkName(request)
	default:
		connection.Proxy, dialer.Control = nil, f.guard
	}
	if err != nil {
		return nil, err
	}
	response, err := connection.RoundTrip(request)
	return response, transport.Explain(err)
}

func (f fetcher) guard(_, address string, _ syscall.RawConn) error {
	if peer, err := netip.ParseAddrPort(address); err != nil || !f.admits(peer) {
		return errPrivate
	}
	return nil
}

// checkName admits a host that the proxy will connect to.
func (f fetcher) checkName(request *http.Request) error {
	const httpsPort = 443
	addresses, err := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
	if err != nil {
		return fmt.Errorf("%w, so it may be a private name; %s", err, allowPrivateAdvice)
	}
	for _, address := range addresses {
		if !f.admits(netip.AddrPortFrom(address.Unmap(), httpsPort)) {
			return errPrivate
		}
	}
	return nil
}
