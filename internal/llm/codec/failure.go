package codec

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

func phrases(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)" + strings.Join(alternatives, "|")) })
}

// These are for a failure whose status and codes do not settle its kind. Many servers have
// no codes, or one for every refusal: spent credit comes as 400, 403 or 429, and an overflow as anything.
var (
	dailyLimit = phrases(`per.?day`, `(daily|weekly|monthly|today's)[\w ]{0,30} (limit|quota|allowance)`)
	shortLimit = phrases(`per.?(min|sec)`, `\b[TR]PM\b`, `allocated quota exceeded, please increase`, `error-code#token-limit`)
	spent      = phrases(`insufficient.(quota|balance|credit|funds)`, `exceeded your (current )?quota`, `quota.(has been |is )?(exceeded|exhausted)`,
		`credit balance`, `available balance`, `(out of|more|any|no) credits`, `out of budget`, `budget.(has been )?exceeded`, `(usage|spend(ing)?).?limit`, `billing.(hard|error|not)`)
	throttled = phrases(`rate.?limit`, `throttl`, `too many requests`, `please wait`, `overloaded`, `at capacity`, `server.{0,15}busy`, `resource.?exhausted`)
	tooLong   = phrases(`(prompt|input|conversation|messages?|request|context) (is |was |are )?too (long|large)`, `request_too_large`,
		`context.?(length|window|size|limit)[\w ]{0,12}exceed`, `(exceed|longer than|greater than|larger than|too large for).{0,60}context`,
		`maximum (context|prompt|input) length`, `(input|prompt).{0,40}exceeds.{0,30}(max|limit)`, `exceed.{0,40}(input length|token limit)`,
		`reduce the length of the`, `configured context size`, `range of input length`, `too many (input )?tokens`, `token limit exceeded`, `body exceeds \d+ bytes`)
	// OpenAI refuses with 429 a request that alone is over the limit of a minute, which no wait mends.
	pastAllowance = phrases(`request too large for .{0,200}tokens per min`)
	badKey        = phrases(`api.?key (is )?(not valid|invalid|expired)`, `(invalid|incorrect).(x-)?api.?key`, `authentication_error`, `unauthenticated`)
	permanent     = phrases(`invalid.(request|argument|prompt)`, `content.(filter|policy)`, `not_found`, `permission`)
	badImages     = phrases(`too many (total )?images`, `too much media`, `contains \d+ images`, `(at most|up to|maximum of|limit of|more than) \d+ image`, `(number|count) of images`,
		`\bimages?\b.{0,60}(exceed|too large)`, `(not|unable to) (process|decode) (the |input )?image`, `(invalid|unsupported) image`, `(not|n't) support\w* image`, `support image input`)
	badSignature = phrases(`invalid .?signature.? in .?thinking`, `(invalid|corrupted) thought.signature`, `thinking.{0,80}cannot be modified`, `encrypted content.{0,80}could not be (verified|decrypted)`)
	// Gateways pass on a failure behind them as a 400, and some servers only say in words that it will pass.
	passing = phrases(`provider.returned.(an.)?error`, `upstream.{0,20}(fail|error|timed? ?out)`, `temporarily.unavailable`, `high demand`, `returned an empty response`,
		`(internal|server).error`, `(retry|repeat) (your|the) request`, `try (your request again|again later)`, `subscription_sharing_\w+_unavailable`)
)

// Failure reads an error body, or with status 0 an error event. Its text is not yet free of secrets.
func Failure(status int, body string) *llm.Error {
	detail := gjson.Result{}
	if gjson.Valid(body) {
		detail = gjson.Parse(body)
		for _, wrapper := range []string{"0", "response", "error"} {
			if inner := detail.Get(wrapper); inner.IsObject() || inner.Type == gjson.String {
				detail = inner
			}
		}
	}
	message := cmp.Or(detail.Str, detail.Get("message").Str, detail.Get("detail").Str, detail.Get("base_resp.status_msg").Str, detail.Raw, body)
	if upstream := detail.Get("metadata.raw").String(); upstream != "" {
		message += ": " + upstream
	}
	failure := &llm.Error{Status: status, Message: strings.Join(strings.Fields(message), " ")}
	if status != 0 {
		failure.Message = fmt.Sprintf("HTTP %d: %s", status, cmp.Or(failure.Message, http.StatusText(status)))
	} else if code := int(detail.Get("code").Int()); code >= 400 && code < 600 {
		status = code
	}
	text := body
	if detail.Exists() {
		text = ownWords(detail)
	}
	switch kind, coded := kindByCode(detail); {
	case detail.Get("code").Str == "tool_use_failed": // Groq refuses a malformed tool call of the model's own
		failure.Kind, failure.Doubtful = llm.Transient, true
	case status == http.StatusUnauthorized:
		failure.Kind = llm.Unauthorized
	// Alibaba gives OpenAI's code for spent credit to a limit by the minute too.
	case coded && (kind != llm.Quota || !shortLimit().MatchString(text)):
		failure.Kind = kind
	default:
		if failure.Kind = classify(status, text); failure.Kind == llm.Rejected && passing().MatchString(text) {
			failure.Kind, failure.Doubtful = llm.Transient, true
		}
	}
	failure.RetryAfter, _ = time.ParseDuration(detail.Get("details.#(retryDelay).retryDelay").Str) // Google's; zero if absent
	return failure
}

// HeedRetryHeader applies x-should-retry, with which OpenAI and Anthropic overrule a status in their own clients.
func HeedRetryHeader(failure *llm.Error, header http.Header) {
	switch advice := header.Get("X-Should-Retry"); {
	case advice == "true" && failure.Kind == llm.Rejected:
		failure.Kind = llm.Transient
	case advice == "false" && failure.Kind == llm.Transient:
		failure.Doubtful = true
	}
}

func classify(status int, text string) llm.ErrorKind {
	says := func(pattern func() *regexp.Regexp) bool { return pattern().MatchString(text) }
	switch {
	case status == http.StatusRequestEntityTooLarge, says(pastAllowance):
		return llm.Overflow
	case status == http.StatusPaymentRequired, says(dailyLimit), says(spent) && !says(shortLimit):
		return llm.Quota
	case status == http.StatusTooManyRequests, says(throttled), says(shortLimit):
		return llm.Transient
	case says(tooLong):
		return llm.Overflow
	case says(badSignature):
		return llm.SignaturesRefused
	case says(badImages):
		return llm.ImagesRefused
	case status == http.StatusForbidden, says(badKey):
		return llm.Unauthorized
	case status == 0 && !says(permanent), status == http.StatusRequestTimeout, status == http.StatusConflict,
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return llm.Transient
	}
	return llm.Rejected
}
