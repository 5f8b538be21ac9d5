package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"golang.org/x/oauth2"

	"github.com/pi-dsh/pi-dsh/config"
)

// These are from https://developers.openai.com/siwc/token-sharing-open-source/sign-in.
const (
	openAIIssuer    = "https://auth.openai.com"
	openAIAuthorize = openAIIssuer + "/api/accounts/authorize"
	openAIToken     = openAIIssuer + "/api/accounts/oauth/token"
	openAIRevoke    = openAIIssuer + "/api/accounts/oauth/revoke"
	openAIResource  = "https://api.openai.com/v1"
	planScope       = "chatgpt.tokens.use.direct"
	// newClient asks OpenAI to register a client for this user, whose id comes back with the code.
	newClient = "dynamic_agent_client"
)

// registration is what OpenAI asks a client to keep between sign-ins. None of it is secret.
type registration struct{ hostID, clientID string }

// updateRegistration makes the id of this host on first use. It returns the registration as it was
// before, and sets the client's id unless that is nil.
func updateRegistration(catalog *config.Catalog, clientID *string) (r registration, err error) {
	err = config.UpdateJSON(filepath.Join(config.StateDir(catalog.AgentDir()), "chatgpt.json"), func(object []byte) ([]byte, error) {
		r = registration{cmp.Or(gjson.GetBytes(object, "hostId").Str, uuid.New().URN()), gjson.GetBytes(object, "clientId").Str}
		object, err := sjson.SetBytes(object, "hostId", r.hostID)
		if err != nil || clientID == nil {
			return object, err
		}
		return sjson.SetBytes(object, "clientId", *clientID)
	})
	return r, err
}

func (f *flow) chatGPT(ctx context.Context) (string, error) {
	known, err := updateRegistration(f.catalog, nil)
	if err != nil {
		return "", err
	}
	back, err := listen(ctx, "1455", "/auth/callback", rand.Text())
	if err != nil {
		return "", err
	}
	verifier, nonce := oauth2.GenerateVerifier(), rand.Text()
	request := url.Values{
		"client_id": {cmp.Or(known.clientID, newClient)}, "ext_agent_host_id": {known.hostID},
		"response_type": {"code"}, "redirect_uri": {back.address()}, "resource": {openAIResource},
		"scope": {"openid profile email offline_access resource.invoke " + planScope}, "state": {back.state}, "nonce": {nonce},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	if known.clientID == "" {
		request.Set("agent_name_hint", "pi-dsh")
	} else {
		f.user.Tell("This renews your last sign-in. For another account or workspace, run `pi-dsh logout openai` first.")
	}
	answer, err := f.authorize(ctx, back, openAIAuthorize+"?"+request.Encode())
	if err != nil {
		return "", err
	}
	entry := config.Stored{Type: config.StoredAccount, ClientID: cmp.Or(known.clientID, answer.Get("client_id"))}
	if entry.ClientID == "" || entry.ClientID == newClient {
		return "", errors.New("OpenAI registered no client; try again")
	}
	idToken, err := requestTokens(ctx, &entry, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {back.address()},
	})
	if err != nil {
		return "", err
	}
	email, err := checkIdentity(idToken, entry.ClientID, nonce)
	if err != nil {
		return "", fmt.Errorf("nothing was saved, because OpenAI's answer is not for this sign-in: %w", err)
	}
	if _, err := updateRegistration(f.catalog, &entry.ClientID); err != nil {
		return "", err
	}
	if !slices.Contains(entry.Scopes, planScope) || entry.Refresh == "" {
		return "", errors.New("nothing was saved, because the use of your ChatGPT plan was not granted; sign in again and allow it, or use an API key")
	}
	return "Signed in as " + cmp.Or(email, "your ChatGPT account") + ". OpenAI's models now use your ChatGPT plan; manage its usage at https://chatgpt.com/settings/usage",
		f.catalog.Store(ctx, f.provider.ID, &entry)
}

// checkIdentity checks an ID token's claims. It came straight from the issuer over
// TLS, which stands in for its signature (OpenID Connect Core, 3.1.3.7).
func checkIdentity(idToken, clientID, nonce string) (email string, err error) {
	var claims struct {
		jwt.RegisteredClaims
		Nonce string `json:"nonce"`
		Email string `json:"email"`
	}
	if _, _, err := jwt.NewParser().ParseUnverified(idToken, &claims); err != nil {
		return "", err
	}
	if claims.Nonce != nonce {
		return "", errors.New("its nonce differs")
	}
	rules := jwt.NewValidator(jwt.WithIssuer(openAIIssuer), jwt.WithAudience(clientID), jwt.WithExpirationRequired(), jwt.WithLeeway(5*time.Minute))
	return claims.Email, rules.Validate(claims)
}

// leaveChatGPT ends the sign-in at OpenAI too, and forgets its client so that the next may
// be for another account. It returns what is left for the user to do, to end a sentence.
func leaveChatGPT(ctx context.Context, catalog *config.Catalog, entry config.Stored) (remark string) {
	if _, err := updateRegistration(catalog, new("")); err != nil {
		remark = "; " + err.Error()
	}
	if entry.Refresh == "" {
		return remark
	}
	form := url.Values{"token": {entry.Refresh}, "token_type_hint": {"refresh_token"}, "client_id": {entry.ClientID}}
	if err := postForm(ctx, openAIRevoke, form, nil); err != nil {
		remark += fmt.Sprintf("; OpenAI did not confirm it (%v), so disconnect the app in ChatGPT's settings", err)
	}
	return remark
}
