package signin_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

const (
	planScopes = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
	resource   = "https://api.openai.com/v1"
	tokenPath  = "auth.openai.com/api/accounts/oauth/token"
)

// openAI keeps the rules of https://developers.openai.com/siwc/token-sharing-open-source.
// A refresh token is good once, and using it twice ends the sign-in.
type openAI struct {
	w  *world
	mu sync.Mutex
	// What the next sign-in gets wrong, if anything.
	scopes, nonce string
	// outages is how many token requests fail first.
	outages int

	clients, hosts  []string
	codes           map[string]url.Values
	access, refresh string
	refreshes       int
}

func serveOpenAI(w *world) *openAI {
	o := &openAI{w: w, scopes: planScopes, codes: map[string]url.Values{}}
	w.serve("auth.openai.com", o.serveTokens)
	w.serveModel("api.openai.com", o.refuse)
	return o
}

func (o *openAI) with(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

// signedInByPi stores an entry as Pi writes it.
func (o *openAI) signedInByPi(left time.Duration) {
	o.with(func() {
		o.clients, o.access, o.refresh = []string{"oaiapp_pi"}, "access-"+rand.Text(), "refresh-"+rand.Text()
	})
	o.w.Write(o.w.authPath(), fmt.Sprintf(`{"openai":{"type":"oauth","access":%q,"refresh":%q,"expires":%d,"clientId":"oaiapp_pi","scopes":["chatgpt.tokens.use.direct"],"novel":true}}`,
		o.access, o.refresh, time.Now().Add(left).UnixMilli()))
}

// consent is the user at the page of a link. It returns the address that the browser is sent to.
func (o *openAI) consent(link string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	address, err := url.Parse(link)
	o.w.Must(err)
	q := address.Query()
	back := url.Values{"state": {q.Get("state")}, "code": {rand.Text()}}
	registers := q.Get("client_id") == "dynamic_agent_client"
	if !strings.HasPrefix(link, "https://auth.openai.com/api/accounts/authorize?") || q.Get("response_type") != "code" || q.Get("resource") != resource ||
		q.Get("scope") != planScopes || q.Get("code_challenge_method") != "S256" || q.Get("state") == "" || q.Get("nonce") == "" ||
		!strings.HasPrefix(q.Get("ext_agent_host_id"), "urn:uuid:") || !strings.HasPrefix(q.Get("redirect_uri"), "http://127.0.0.1:") ||
		!strings.HasSuffix(q.Get("redirect_uri"), "/auth/callback") ||
		registers != (q.Get("agent_name_hint") == "pi-dsh") || !registers && !slices.Contains(o.clients, q.Get("client_id")) {
		o.w.T.Fatalf("OpenAI refuses the link %s", link)
	}
	if registers {
		q.Set("client_id", "oaiapp_"+rand.Text())
		back.Set("client_id", q.Get("client_id"))
		o.clients = append(o.clients, q.Get("client_id"))
	}
	o.hosts, o.codes[back.Get("code")] = append(o.hosts, q.Get("ext_agent_host_id")), q
	return q.Get("redirect_uri") + "?" + back.Encode()
}

func challengeOf(verifier string) string {
	sum := sha256.Sum256([]byte(verifier))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (o *openAI) serveTokens(rw http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	field := r.PostFormValue
	asked := o.codes[field("code")]
	delete(o.codes, field("code"))
	valid := r.Host+r.URL.Path == tokenPath && field("resource") == resource && slices.Contains(o.clients, field("client_id")) && field("client_secret") == ""
	switch {
	case o.outages > 0:
		o.outages--
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	case r.URL.Path == "/api/accounts/oauth/revoke" && field("token") == o.refresh && slices.Contains(o.clients, field("client_id")):
		o.access, o.refresh = "", ""
		return
	case valid && field("grant_type") == "refresh_token" && o.refresh != "" && field("refresh_token") == o.refresh:
		o.refreshes++
	case valid && field("grant_type") == "authorization_code" && asked != nil && asked.Get("client_id") == field("client_id") &&
		asked.Get("redirect_uri") == field("redirect_uri") && asked.Get("code_challenge") == challengeOf(field("code_verifier")):
	default:
		o.access, o.refresh = "", ""
		answer(rw, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "not valid: " + field("refresh_token")})
		return
	}
	claims, _ := json.Marshal(object{
		"iss": "https://auth.openai.com", "aud": []string{field("client_id")}, "exp": time.Now().Add(time.Hour).Unix(),
		"nonce": asked.Get("nonce") + o.nonce, "email": "user@example.com",
	})
	encode := base64.RawURLEncoding.EncodeToString
	o.access, o.refresh = "access-"+rand.Text(), "refresh-"+rand.Text()
	answer(rw, http.StatusOK, object{
		"access_token": o.access, "refresh_token": o.refresh, "expires_in": 3600, "scope": o.scopes,
		"id_token": encode([]byte(`{"alg":"RS256"}`)) + "." + encode(claims) + ".c2ln",
	})
}

func (o *openAI) refuse(r *http.Request, body []byte) (int, string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.access == "" || r.Header.Get("Authorization") != "Bearer "+o.access {
		return http.StatusUnauthorized, "subscription_sharing_invalid_user"
	}
	for _, path := range []string{
		"max_output_tokens", "prompt_cache_retention", "temperature", "metadata", "user", "previous_response_id",
		`input.#(role=="system")`, `tools.#(type=="function")`,
	} {
		if gjson.GetBytes(body, path).Exists() {
			return http.StatusBadRequest, "subscription_sharing_unsupported_capability: " + path
		}
	}
	if r.URL.Path != "/v1/responses" || gjson.GetBytes(body, "[store,stream]").Raw != "[false,true]" {
		return http.StatusForbidden, "subscription_sharing_route_not_supported"
	}
	return 0, ""
}
