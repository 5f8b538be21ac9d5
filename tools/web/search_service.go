package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

// service is a search API that the user may configure.
type service struct {
	baseURL, path                     string
	keyVariable, keyHeader, keyPrefix string
	// Its parameters go in the address, or else in a JSON body.
	parameters func(query string) url.Values
	body       func(query string) any
	// always is a field of every answer, results the list of pages, and snippet a page's text.
	always, results, snippet string
	// forbidden explains HTTP 403, for a service without a key.
	forbidden string
}

func services() map[string]service {
	type tavilyRequest struct {
		Query      string `json:"query"`
		MaxResults int    `json:"max_results"`
	}
	return map[string]service{
		"brave": {
			baseURL: "https://api.search.brave.com", path: "res/v1/web/search", keyVariable: "BRAVE_API_KEY", keyHeader: "X-Subscription-Token",
			parameters: func(query string) url.Values {
				return url.Values{"q": {query}, "count": {strconv.Itoa(maxSources)}, "text_decorations": {"false"}}
			},
			always: "query", results: "web.results", snippet: "description",
		},
		"tavily": {
			baseURL: "https://api.tavily.com", path: "search", keyVariable: "TAVILY_API_KEY", keyHeader: "Authorization", keyPrefix: "Bearer ",
			body:   func(query string) any { return tavilyRequest{query, maxSources} },
			always: "results", results: "results", snippet: "content",
		},
		"searxng": {
			path:       "search",
			parameters: func(query string) url.Values { return url.Values{"q": {query}, "format": {"json"}} },
			always:     "results", results: "results", snippet: "content",
			forbidden: " (add json to search.formats in its settings.yml)",
		},
	}
}

func (v service) request(ctx context.Context, baseURL, query string) (*http.Request, error) {
	address, err := url.Parse(cmp.Or(strings.TrimSpace(baseURL), v.baseURL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("webSearch.url in pi-dsh.json must be the service's address, starting with http:// or https://")
	}
	if !strings.HasSuffix(strings.TrimSuffix(address.Path, "/"), "/"+v.path) {
		address = address.JoinPath(v.path)
	}
	header := http.Header{"Accept": {"application/json"}}
	if v.keyVariable != "" {
		key := strings.TrimSpace(os.Getenv(v.keyVariable))
		if key == "" {
			return nil, fmt.Errorf("%s is not set; the user must set it and start pi-dsh again", v.keyVariable)
		}
		secret.Add(v.keyVariable, key)
		header.Set(v.keyHeader, v.keyPrefix+key)
	}
	method, body := http.MethodGet, []byte(nil)
	if v.body == nil {
		address.RawQuery = v.parameters(query).Encode()
	} else {
		method = http.MethodPost
		body, _ = json.Marshal(v.body(query)) // it is plain data
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}

func (s searcher) askService(ctx context.Context, query string) (found Findings, _ error) {
	name := s.settings.Service
	v := services()[name]
	request, err := v.request(ctx, s.settings.URL, query)
	if err != nil {
		return found, err
	}
	request.Header.Set("User-Agent", s.userAgent)
	// A redirect could carry the key to another host.
	client := http.Client{Transport: transport.Shared(), Timeout: timeLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the address, which may hold a password
	}
	if err != nil {
		return found, fmt.Errorf("no answer from %s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	switch {
	case err != nil:
		return found, err
	case response.StatusCode != http.StatusOK:
		var advice string
		if response.StatusCode == http.StatusForbidden {
			advice = v.forbidden
		}
		return found, fmt.Errorf("%s answered HTTP %s%s\n%s", name, response.Status, advice, text.Clip(secret.Mask(string(body)), maxErrorChars))
	case !gjson.ValidBytes(body) || !gjson.GetBytes(body, v.always).Exists():
		return found, fmt.Errorf("%s did not answer as %s does; check webSearch in pi-dsh.json", request.URL.Host, name)
	}
	for _, page := range gjson.GetBytes(body, v.results).Array() {
		found.add(page.Get("title").Str, page.Get("url").Str, page.Get(v.snippet).Str)
	}
	return found, nil
}
