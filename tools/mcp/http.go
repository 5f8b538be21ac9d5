package mcp

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

var errSignIn = errors.New(`it asks for a sign-in (401), and pi-dsh does not support OAuth; give it a valid token in "headers", as "Authorization": "Bearer ${TOKEN}"`)

// httpWire is a server that speaks streamable HTTP.
type httpWire struct {
	endpoint     string
	headers      map[string]string
	life         context.Context
	end          context.CancelFunc
	unauthorized atomic.Bool
}

func newHTTPWire(endpoint string, headers map[string]string) *httpWire {
	w := &httpWire{endpoint: endpoint, headers: headers}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

func (w *httpWire) transport() sdk.Transport {
	client := &http.Client{Transport: w, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > 5 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
			return errors.New("it redirects elsewhere, where its headers must not go; put the final address in its url")
		}
		return nil
	}}
	return &sdk.StreamableClientTransport{Endpoint: w.endpoint, HTTPClient: client, MaxEventSize: maxMessageBytes}
}

// RoundTrip adds the headers, and ends each request with the wire. The farewell gets a moment more.
func (w *httpWire) RoundTrip(request *http.Request) (*http.Response, error) {
	life := w.life
	if request.Method == http.MethodDelete {
		var cancel context.CancelFunc
		life, cancel = context.WithTimeout(context.Background(), killGrace)
		defer cancel()
	}
	ctx, cancel := context.WithCancel(request.Context())
	stop := context.AfterFunc(life, cancel)
	context.AfterFunc(ctx, func() { stop() })
	request = request.Clone(ctx)
	for name, value := range w.headers {
		request.Header.Set(name, value)
	}
	response, err := transport.Shared().RoundTrip(request)
	if err == nil && request.Method == http.MethodPost {
		w.unauthorized.Store(response.StatusCode == http.StatusUnauthorized)
	}
	return response, err
}

func (w *httpWire) explain(err error) error {
	if w.unauthorized.Load() {
		return errSignIn
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

func (w *httpWire) cut() { w.end() }

// address is where the server is, without what could be a key.
func (e Entry) address() string {
	if parsed, err := url.Parse(e.URL); err == nil && e.URL != "" {
		return parsed.Scheme + "://" + parsed.Host
	}
	return strings.TrimSpace(e.Command)
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
