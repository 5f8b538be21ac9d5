package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// openRouter trades the user's consent for a key of their own, which needs no client id and never expires.
func (f *flow) openRouter(ctx context.Context) (string, error) {
	back, err := listen(ctx, "0", "/callback/"+rand.Text(), "")
	if err != nil {
		return "", err
	}
	verifier := oauth2.GenerateVerifier()
	query, err := f.authorize(ctx, back, "https://openrouter.ai/auth?"+url.Values{
		"callback_url": {back.address()}, "code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}.Encode())
	if err != nil {
		return "", err
	}
	var issued struct {
		Key string `json:"key"`
	}
	exchange := codec.Raw(struct {
		Code     string `json:"code"`
		Verifier string `json:"code_verifier"`
		Method   string `json:"code_challenge_method"`
	}{query.Get("code"), verifier, "S256"})
	if err := post(ctx, "https://openrouter.ai/api/v1/auth/keys", "application/json", string(exchange), &issued); err != nil {
		return "", err
	}
	if issued.Key == "" {
		return "", errors.New("OpenRouter issued no key")
	}
	secret.Add(f.provider.ID, issued.Key)
	return "Signed in to OpenRouter", f.catalog.Store(ctx, f.provider.ID, &config.Stored{Type: config.StoredKey, Key: issued.Key})
}
