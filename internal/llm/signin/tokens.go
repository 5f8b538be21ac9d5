package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// expiryMargin is how much earlier than its token an entry says that it expires, as in Pi.
const expiryMargin = 3 * time.Minute

// requestTokens puts new tokens into an entry, and returns the ID token that came with them.
func requestTokens(ctx context.Context, entry *config.Stored, grant url.Values) (idToken string, err error) {
	grant.Set("client_id", entry.ClientID)
	grant.Set("resource", openAIResource)
	var issued struct {
		Access  string  `json:"access_token"`
		Refresh string  `json:"refresh_token"`
		ID      string  `json:"id_token"`
		Scope   string  `json:"scope"`
		Seconds float64 `json:"expires_in"`
	}
	if err := postForm(ctx, openAIToken, grant, &issued); err != nil {
		return "", err
	}
	for _, token := range []string{issued.Access, issued.Refresh, issued.ID} {
		secret.Add(config.ProviderOpenAI, token)
	}
	if issued.Access == "" {
		return "", &llm.Error{Kind: llm.Transient, Message: "OpenAI issued no access token"}
	}
	entry.Access, entry.Refresh = issued.Access, cmp.Or(issued.Refresh, entry.Refresh)
	entry.Expires = float64(time.Now().Add(time.Duration(issued.Seconds)*time.Second - expiryMargin).UnixMilli())
	if issued.Scope != "" {
		entry.Scopes = strings.Fields(issued.Scope)
	}
	return issued.ID, nil
}

// chatGPTCredentials refreshes an account's token if it is about to expire or was refused.
func chatGPTCredentials(ctx context.Context, catalog *config.Catalog, access config.Access) (config.Credentials, error) {
	lasts := func(entry *config.Stored, grace time.Duration) bool {
		return entry.Access != access.Refused.APIKey && time.Since(time.UnixMilli(int64(entry.Expires))) < grace
	}
	access.ChatGPTPlan = true
	if lasts(access.Account, 0) {
		return access.Credentials, nil
	}
	err := catalog.Amend(ctx, config.ProviderOpenAI, func(entry *config.Stored) (err error) {
		switch {
		case entry.Type != config.StoredAccount:
			return &llm.Error{Kind: llm.Transient, Message: "auth.json has just changed"} // the next attempt takes what it holds now
		case !lasts(entry, 0): // unless another process has refreshed it
			secret.Add(config.ProviderOpenAI, entry.Refresh)
			// OpenAI spends the refresh token on arrival, so an interrupt must not lose the new one.
			_, err = requestTokens(context.WithoutCancel(ctx), entry, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {entry.Refresh}})
		}
		access.APIKey = entry.Access
		return err
	})
	// Only OpenAI's own no ends a sign-in. An outage, or a lock that is held for long, passes.
	refusal, _ := errors.AsType[*llm.Error](err)
	switch {
	case err == nil:
	case refusal != nil && refusal.Kind == llm.Unauthorized:
		return config.Credentials{}, fmt.Errorf("the ChatGPT sign-in has ended (%w); %s", err, access.Advice)
	case !lasts(access.Account, expiryMargin):
		return config.Credentials{}, &llm.Error{Kind: llm.Transient, Message: "cannot refresh the ChatGPT sign-in: " + err.Error()}
	}
	return access.Credentials, nil
}
