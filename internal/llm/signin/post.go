package signin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

// postTimeLimit is well within the time that other programs wait for the lock of auth.json.
const postTimeLimit = 15 * time.Second

func postForm(ctx context.Context, address string, form url.Values, answer any) error {
	return post(ctx, address, "application/x-www-form-urlencoded", form.Encode(), answer)
}

// post asks a token service, and reads its JSON into answer unless that is nil.
// The error is an [*llm.Error] that is Unauthorized only if the service has said no.
func post(ctx context.Context, address, contentType, body string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {"pi-dsh"}}
	fail := func(kind llm.ErrorKind, cause any) error {
		return &llm.Error{Kind: kind, Message: text.Clip(text.OneLine(secret.Mask(fmt.Sprintf("%s: %v", request.URL.Host, cause))), 500)}
	}
	// Without a client, no redirect can take the body elsewhere.
	response, err := transport.Shared().RoundTrip(request)
	if err != nil {
		return fail(llm.Transient, err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch status := response.StatusCode; {
	case err != nil:
		return fail(llm.Transient, err)
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= http.StatusInternalServerError:
		return fail(llm.Transient, response.Status)
	case status/100 != 2:
		said := gjson.ParseBytes(data)
		return fail(llm.Unauthorized, cmp.Or(said.Get("error_description").Str, said.Get("error.message").Str, said.Get("error").Str, response.Status))
	case answer != nil && json.Unmarshal(data, answer) != nil:
		return fail(llm.Transient, "the answer is not the JSON that was expected")
	}
	return nil
}
