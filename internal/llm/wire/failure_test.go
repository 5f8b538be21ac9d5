package wire

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestErrorsAreClassifiedByTheirWords(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api)
		for _, tt := range []struct {
			status int
			text   string
			want   llm.ErrorKind
		}{
			{429, "Too many tokens, please wait before trying again.", llm.Transient},
			{400, "ThrottlingException: Too many tokens", llm.Transient},
			{429, "Rate limit reached on tokens per min (TPM). Add a payment method at /account/billing.", llm.Transient},
			{429, "You exceeded your current quota: GenerateRequestsPerMinutePerProject", llm.Transient},
			{529, "Overloaded", llm.Transient},
			{502, "upstream connect error", llm.Transient},
			{429, "You exceeded your current quota, please check your plan and billing details.", llm.Quota},
			{429, "Rate limit exceeded: free-models-per-day", llm.Quota},
			{400, "Your credit balance is too low to access the API.", llm.Quota},
			{402, "Insufficient Balance", llm.Quota},
			{400, "prompt is too long: 213462 tokens > 200000 maximum", llm.Overflow},
			{400, "This model's maximum context length is 65536 tokens. However, you requested 70000", llm.Overflow},
			{500, "litellm.ContextWindowExceededError: no fallback", llm.Overflow},
			{400, "request (9000 tokens) exceeds the available context size (8192 tokens)", llm.Overflow},
			{400, "The input token count (1196265) exceeds the maximum number of tokens allowed", llm.Overflow},
			{400, "prompt token count of 140000 exceeds the limit of 128000", llm.Overflow},
			{413, "Payload Too Large", llm.Overflow},
			{401, "who are you", llm.Unauthorized},
			{400, "API key not valid. Please pass a valid API key.", llm.Unauthorized},
			{400, "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens", llm.Rejected},
			{400, "Provider returned error", llm.Transient},
			{400, "Error from provider (Console): Upstream request failed", llm.Transient},
			{429, "Usage limit reached for 5 hour", llm.Quota},
			{400, "Upstream request failed: request contains 52 images, exceeding the maximum of 50 allowed per request", llm.ImagesRefused},
			{400, "The request contains too many images: 11 images were provided, but the model supports a maximum of 10 images.", llm.ImagesRefused},
			{400, "Too much media: 0 document pages + 107 images > 100", llm.ImagesRefused},
			{400, "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels", llm.ImagesRefused},
			{404, "no such model", llm.Rejected},
		} {
			c.server.SetScript(modeltest.Always(modeltest.Fail(tt.status, tt.text)))
			if got := c.failure(tt.want, tt.text); got.Status != tt.status {
				t.Errorf("status = %d, want %d", got.Status, tt.status)
			}
		}
	})
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	throttled := modeltest.Fail(429, "slow down")
	header := func(name, value string) modeltest.Reply {
		return modeltest.Reply{Status: 429, Header: http.Header{name: {value}}}
	}
	for want, reply := range map[time.Duration]modeltest.Reply{
		7 * time.Second:        throttled.RetryAfter(7 * time.Second),
		250 * time.Millisecond: header("Retry-After-Ms", "250"),
		0:                      header("Retry-After", "-3"),
		365 * 24 * time.Hour:   header("Retry-After", "1e30"),
		31 * time.Second:       {Status: 429, Raw: `[{"error":{"details":[{"@type":"Help"},{"retryDelay":"31s"}]}}]`},
	} {
		if got := newChat(t, completionsAPI, reply).failure(llm.Transient, "429").RetryAfter; got != want {
			t.Errorf("RetryAfter = %s, want %s", got, want)
		}
	}
	date := header("Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
	if got := newChat(t, completionsAPI, date).failure(llm.Transient, "429").RetryAfter; got.Round(time.Hour) != time.Hour {
		t.Errorf("RetryAfter = %s, want about an hour", got)
	}
}

func TestABrokenStreamIsNotAnAnswer(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		half := modeltest.Say("half")
		c := newChat(t, api, half.Cut(), modeltest.Reply{Text: "half", Fault: modeltest.FaultEOF}, half.Garble(), half.ThenError("boom"), half.ThenError("Input exceeds the context window"))
		for _, words := range []string{"broke off", "ended before", "not JSON", "boom"} {
			c.failure(llm.Transient, words)
		}
		c.failure(llm.Overflow, "context window")
		c.client.opts.IdleTimeout = 50 * time.Millisecond
		for _, silent := range []modeltest.Reply{half.Stall(), half.After(make(chan struct{}))} {
			c.server.SetScript(modeltest.Always(silent))
			c.failure(llm.Transient, "stalled for 50ms")
		}
	})
}

func TestKeepAlivesAloneAreAStall(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = io.WriteString(w, ": waiting\n\n")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(5 * time.Millisecond)
		}
	}))
	defer server.Close()
	c := newChat(t, completionsAPI)
	c.Model.BaseURL, c.client.opts.IdleTimeout = server.URL, 50*time.Millisecond
	c.failure(llm.Transient, "stalled")
}

func TestCancelKeepsWhatArrived(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Say("x").Stall())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reply, err := c.client.Stream(ctx, &c.Request, func(d llm.Delta) {
			if d.Type == llm.TextDelta {
				cancel()
			}
		})
		if !errors.Is(err, context.Canceled) || reply.StopReason != llm.StopAborted || reply.Content.Text() != "x" {
			t.Errorf("got %+v, %v", reply, err)
		}
	})
}

func TestKeysGoInTheirHeaderAndNowhereElse(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		elsewhere := modeltest.New(t, modeltest.Replies())
		c := newChat(t, api, modeltest.Fail(401, "bad key "+modeltest.APIKey),
			modeltest.Reply{Status: 307, Header: http.Header{"Location": {elsewhere.URL + "/v1/messages"}}}, modeltest.Say("keyless"))
		c.failure(llm.Unauthorized, "bad key [redacted]")
		keys := func() string {
			h := c.server.Last().Header
			return strings.TrimPrefix(h.Get("Authorization"), "Bearer ") + h.Get("X-Api-Key") + h.Get("X-Goog-Api-Key")
		}
		if keys() != modeltest.APIKey {
			t.Errorf("headers = %v", c.server.Last().Header)
		}
		c.failure(llm.Rejected, "redirects to")
		c.client = New(Options{Credentials: withKey("two\nlines")})
		c.failure(llm.Rejected, "line break")
		c.client = New(Options{})
		if c.step(); keys() != "" {
			t.Errorf("headers without a key = %v", c.server.Last().Header)
		}
	})
}

func TestMistakesInSetUpAreNamed(t *testing.T) {
	t.Parallel()
	newChat(t, completionsAPI, modeltest.Reply{Raw: "<!doctype html>"}).failure(llm.Rejected, "web page")
	newChat(t, "pi-messages").failure(llm.Rejected, `"pi-messages" is not supported`)
	c := newChat(t, completionsAPI)
	c.Model.Compat.ThinkingFormat = "telepathy"
	c.failure(llm.Rejected, `thinkingFormat "telepathy"`)
	c = newChat(t, completionsAPI)
	c.Model.BaseURL = strings.TrimPrefix(c.Model.BaseURL, "http://")
	c.failure(llm.Rejected, "baseUrl")
}

// Events that are dropped, repeated or out of order give an error, or a reply that can be stored and sent back.
func TestShuffledStreamsDoNoHarm(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c := newChat(t, api, modeltest.Say("text").Think("hm").Call("bash", `{"a":1}`).Call("bash", `{"b":2}`))
		var genuine []string
		c.Taps.Event = func(data []byte) { genuine = append(genuine, string(data)) }
		c.step()
		c.Taps.Event = nil
		random, accepted := rand.New(rand.NewPCG(1, 2)), 0
		for range 100 {
			mangled := append([]string(nil), genuine...)
			for range 3 {
				mangled[random.IntN(len(mangled))] = genuine[random.IntN(len(genuine))]
			}
			c.Messages, c.Model.ID = c.Messages[:1], modeltest.ModelID
			c.server.SetScript(modeltest.Always(events(mangled...)))
			if _, err := c.try(); err != nil {
				continue
			}
			accepted++
			c.step()
			c.Model.ID = modeltest.OtherModelID // which has no claim on the mangled reasoning
			c.step()
		}
		if accepted == 0 {
			t.Error("no stream was whole enough to be replayed")
		}
	})
}
