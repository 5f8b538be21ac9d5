package wire

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

const (
	maxErrorBody = 64 << 10
	maxErrorText = 2000
	maxRedirects = 5
)

// sharedClient follows no redirect to another host, where net/http would forward the headers that hold keys.
var sharedClient = &http.Client{
	Transport: transport.Shared(),
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > maxRedirects || next.Method != http.MethodPost || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// exchange is one request and its response.
type exchange struct {
	opts        *Options
	req         *llm.Request
	protocol    codec.Protocol
	credentials config.Credentials
	reply       *codec.Reply
}

// use takes credentials for the request, and has them masked wherever they might show.
func (x *exchange) use(credentials config.Credentials) {
	x.credentials = credentials
	secret.Add(x.req.Model.Provider, credentials.APIKey)
	secret.Add(x.req.Model.Provider, credentials.CloudSecret)
	for name, value := range credentials.Headers {
		secret.AddSetting(name, value)
	}
}

func (x *exchange) run(ctx context.Context, envelope codec.Envelope, payload body) *llm.Error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := x.request(ctx, envelope, payload)
	if err != nil {
		return rejected(err)
	}
	watch := newWatchdog(x.opts.IdleTimeout, cancel)
	defer watch.stop()
	response, err := sharedClient.Do(request)
	if err != nil {
		failure := broken(ctx, "no response from "+request.URL.Host, err)
		failure.NoResponse = true
		return failure
	}
	defer func() { _ = response.Body.Close() }() // only read from
	if tap := x.req.Taps.Response; tap != nil {
		tap(response.StatusCode, response.Header)
	}
	if response.StatusCode/100 != 2 {
		return refusal(response)
	}
	return x.read(ctx, response, watch)
}

func (x *exchange) request(ctx context.Context, envelope codec.Envelope, payload body) (*http.Request, error) {
	address, err := endpoint(cmp.Or(x.credentials.BaseURL, x.req.Model.BaseURL), envelope.Path)
	if err != nil {
		return nil, err
	}
	header := envelope.Header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", cmp.Or(x.opts.UserAgent, "pi-dsh"))
	for name, value := range x.credentials.Headers {
		header.Set(name, strings.TrimSpace(value))
	}
	if tap := x.req.Taps.Headers; tap != nil {
		if err := tap(header); err != nil {
			return nil, err
		}
	}
	for name, values := range header {
		if strings.ContainsFunc(name+strings.Join(values, ""), func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return nil, fmt.Errorf("the %s header holds a line break or control character; check the key and headers of this provider", name)
		}
	}
	if tap := x.req.Taps.Payload; tap != nil {
		rewritten, err := tap(bytes.Join(payload, nil))
		if err != nil {
			return nil, err
		}
		payload = body{rewritten}
	}
	reader, _ := payload.open()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, reader)
	if err != nil {
		return nil, err
	}
	request.Header, request.GetBody, request.ContentLength = header, payload.open, payload.size()
	if sign := x.credentials.Sign; sign != nil {
		if err := sign(request); err != nil {
			return nil, err
		}
	}
	if _, set := header["Idempotency-Key"]; !set {
		header["Idempotency-Key"] = nil // not sent; lets net/http replace a pooled connection that the server had closed
	}
	return request, nil
}

// endpoint joins a base URL and a path, keeping the query of each.
func endpoint(base, path string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(base))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("its baseUrl in models.json must be a URL that begins with http:// or https://")
	}
	path, query, _ := strings.Cut(path, "?")
	u = u.JoinPath(path)
	u.RawQuery = strings.Trim(u.RawQuery+"&"+query, "&")
	return u.String(), nil
}

// broken describes a failure of the connection.
func broken(ctx context.Context, what string, err error) *llm.Error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // without the URL, which may hold a secret
	}
	failure := &llm.Error{Kind: llm.Transient, Message: fmt.Sprintf("%s: %v", what, cmp.Or(context.Cause(ctx), err))}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		failure.Kind = llm.Rejected
	}
	return failure
}

func refusal(response *http.Response) *llm.Error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status is enough to go on
	failure := codec.Failure(response.StatusCode, string(text))
	codec.HeedRetryHeader(failure, response.Header)
	failure.RetryAfter = max(cmp.Or(retryAfter(response.Header), failure.RetryAfter), 0)
	if to, err := response.Location(); err == nil {
		failure.Message += fmt.Sprintf(" (it redirects to %s://%s; set baseUrl in models.json to the final address)", to.Scheme, to.Host)
	} else if response.StatusCode == http.StatusNotFound {
		failure.Message += " (check the model's id and the provider's baseUrl)"
	}
	return failure
}

func retryAfter(header http.Header) time.Duration {
	const longest = 365 * 24 * time.Hour
	for _, form := range []struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(header.Get(form.name), 64); err == nil && n >= 0 {
			return time.Duration(min(n*float64(form.unit), float64(longest)))
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	return 0
}

// publish makes a failure fit to show and store: named, bounded, and without
// the secrets that servers like to quote.
func (x *exchange) publish(failure *llm.Error) *llm.Error {
	const shortestSecret = 6 // below that it is a placeholder such as "none"
	text, secrets := failure.Message, []string{x.credentials.APIKey}
	for _, value := range x.credentials.Headers {
		secrets = append(secrets, strings.TrimPrefix(value, "Bearer "))
	}
	for _, value := range secrets {
		if value = strings.TrimSpace(value); len(value) >= shortestSecret && !strings.EqualFold(value, x.req.Model.Provider) {
			text = strings.ReplaceAll(text, value, "[redacted]")
		}
	}
	text = secret.Mask(text)
	if len(text) > maxErrorText {
		text = text[:maxErrorText] + "…"
	}
	if failure.Kind == llm.Unauthorized && failure.Status != 0 && x.credentials.Advice != "" {
		text += " (" + x.credentials.Advice + ")"
	} else if failure.Kind == llm.Quota && x.credentials.ChatGPTPlan {
		text += " (your plan's limits, and this app's share of them, are at https://chatgpt.com/settings/usage)"
	} else if failure.Kind == llm.Overflow && x.req.Model.WindowAdvice != "" {
		text += " (" + x.req.Model.WindowAdvice + ")"
		if fixed := new(llm.Request{System: x.req.System, Tools: x.req.Tools}).EstimateTokens(); fixed >= x.req.Model.ContextWindow {
			failure.Kind = llm.Rejected // compacting the conversation cannot help
			text += fmt.Sprintf("; the system prompt and tools alone take about %d tokens, and --preset minimal has fewer", fixed)
		}
	}
	failure.Message = x.req.Model.Route() + ": " + strings.ToValidUTF8(text, "")
	return failure
}
