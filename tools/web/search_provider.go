package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"golang.org/x/net/html"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// A provider's search runs inside a reply. It gets a side request of its own, so the
// conversation holds an ordinary tool result, which any other model can read later.

const (
	purposeSearch = "web_search"
	searchPrompt  = "Search the web for the user's query. Report briefly what the pages say, with exact names, versions and code. Add nothing from memory."
)

// providerSearch is one provider's search tool.
type providerSearch struct {
	// tools is the request's list of tools.
	tools string
	// read notes what an event of the reply's stream says about searching.
	read func(*searchTrace, gjson.Result)
	// fee gives the list price in US dollars of one request's searches, on top of its tokens and before any free allowance.
	fee func(searches int) float64
}

func perSearch(dollars float64) func(int) float64 {
	return func(searches int) float64 { return dollars * float64(searches) }
}

// googleFee is by the query from Gemini 3 on. Older models charge by the request.
func googleFee(m *config.Model) func(int) float64 {
	if strings.HasPrefix(m.ID, "gemini-2") {
		return func(searches int) float64 { return 0.035 * float64(min(searches, 1)) }
	}
	return perSearch(0.014)
}

func providerSearchOf(m *config.Model) *providerSearch {
	switch {
	case m == nil:
	case m.Provider == "anthropic" && m.API == config.APIAnthropicMessages:
		return &providerSearch{`[{"type":"web_search_20250305","name":"web_search","max_uses":3}]`, (*searchTrace).readAnthropic, perSearch(0.01)}
	case m.Provider == "openai" && m.API == config.APIOpenAIResponses:
		return &providerSearch{`[{"type":"web_search"}]`, (*searchTrace).readOpenAI, perSearch(0.01)}
	case m.Provider == "google" && m.API == config.APIGoogle, m.Provider == "google-vertex" && m.API == config.APIVertex:
		return &providerSearch{`[{"googleSearch":{}}]`, (*searchTrace).readGoogle, googleFee(m)}
	}
	return nil
}

// searchTrace is what a reply's stream has shown of its searches.
type searchTrace struct {
	provider *providerSearch
	Findings
	searches int
	// failure is the provider's code for a search that failed.
	failure string
}

func (t *searchTrace) readAnthropic(event gjson.Result) {
	block := event.Get("content_block")
	if block.Get("type").Str != "web_search_tool_result" {
		return
	}
	if code := block.Get("content.error_code"); code.Exists() {
		t.failure = code.Str
		return
	}
	t.searches++
	for _, page := range block.Get("content").Array() {
		t.add(page.Get("title").Str, page.Get("url").Str, "")
	}
}

func (t *searchTrace) readOpenAI(event gjson.Result) {
	if event.Get("type").Str != "response.output_item.done" {
		return
	}
	item := event.Get("item")
	if item.Get("type").Str == "web_search_call" {
		if status := item.Get("status").Str; status != "completed" {
			t.failure = status
		} else if cmp.Or(item.Get("action.type").Str, "search") == "search" { // the others open a page, or look in one
			t.searches++
		}
	}
	for _, citation := range item.Get("content.#.annotations|@flatten").Array() {
		t.add(citation.Get("title").Str, citation.Get("url").Str, "")
	}
}

func (t *searchTrace) readGoogle(event gjson.Result) {
	grounding := event.Get("candidates.0.groundingMetadata")
	t.searches = max(t.searches, len(grounding.Get("webSearchQueries").Array()))
	for _, page := range grounding.Get("groundingChunks.#.web").Array() {
		t.add(page.Get("title").Str, page.Get("uri").Str, "")
	}
	if snippet := grounding.Get("searchEntryPoint.renderedContent").Str; snippet != "" {
		t.suggestions = linksIn(snippet)
	}
}

// linksIn reads Google's Search Suggestions, which its terms want shown with a result. They come as HTML.
func linksIn(snippet string) (links []toolcall.Link) {
	page, err := html.Parse(strings.NewReader(snippet))
	if err != nil {
		return nil
	}
	for node := range page.Descendants() {
		href := slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == "href" })
		if node.Data == "a" && href >= 0 && node.FirstChild != nil && len(links) < maxSources {
			links = append(links, toolcall.Link{Text: node.FirstChild.Data, URL: node.Attr[href].Val})
		}
	}
	return links
}

type traceKey struct{}

func (p *providerSearch) search(ctx context.Context, a *agent.Agent, model *config.Model, query string) (none Findings, _ error) {
	trace := &searchTrace{provider: p}
	reply, err := a.Complete(context.WithValue(ctx, traceKey{}, trace), purposeSearch, llm.Request{
		Model: model, System: searchPrompt, Thinking: config.ThinkingLow, // OpenAI refuses to search with less
		Messages: []*llm.Message{{Role: llm.RoleUser, Content: llm.Text(query), Timestamp: time.Now().UnixMilli()}},
	})
	switch {
	case err != nil:
		return none, err
	case trace.searches == 0 && trace.failure != "":
		return none, fmt.Errorf("%s reports: %s", model.Provider, trace.failure)
	case trace.searches == 0: // its words would pass for findings
		return none, errors.New("the provider answered without searching; try again with other words")
	}
	if _, fault := a.SideAnswer(reply); fault != nil {
		if len(trace.Sources) == 0 { // it would pass for a search that found nothing
			return none, fmt.Errorf("the provider gave neither pages nor a summary: %w", fault)
		}
		return trace.Findings, nil
	}
	// Citations cut a sentence into several blocks.
	var summary strings.Builder
	for _, block := range reply.Content.Only(llm.BlockText) {
		summary.WriteString(block.Text)
	}
	trace.Summary = agent.WithoutReasoning(summary.String())
	return trace.Findings, nil
}

// offerSearch is a BeforeRequest hook. It wraps the streamer, since extensions' hooks replace a request's taps.
func offerSearch(ctx context.Context, req *agent.Request) error {
	if trace, ok := ctx.Value(traceKey{}).(*searchTrace); ok && req.Purpose == purposeSearch {
		req.Around = append(req.Around, func(inner llm.Streamer) llm.Streamer { return searchingStreamer{inner, trace} })
	}
	return nil
}

// searchingStreamer adds the search tool to one attempt, and the searches' fees to its cost.
type searchingStreamer struct {
	inner llm.Streamer
	trace *searchTrace
}

func (s searchingStreamer) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	provider, others, tapped := s.trace.provider, req.Taps, *req
	*s.trace = searchTrace{provider: provider}
	tapped.Taps.Payload = func(body []byte) ([]byte, error) {
		body, err := sjson.SetRawBytes(body, "tools", []byte(provider.tools))
		if err != nil || others.Payload == nil {
			return body, err
		}
		return others.Payload(body)
	}
	tapped.Taps.Event = func(data []byte) {
		provider.read(s.trace, gjson.Parse(string(data)))
		if others.Event != nil {
			others.Event(data)
		}
	}
	reply, err := s.inner.Stream(ctx, &tapped, emit)
	if reply != nil && reply.Usage != nil {
		fees := provider.fee(s.trace.searches)
		reply.Usage.Cost.Input += fees
		reply.Usage.Cost.Total += fees
	}
	return reply, err
}
