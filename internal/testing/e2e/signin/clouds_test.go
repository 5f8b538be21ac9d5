package signin_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	cloudToken = "cloud-token-0123456789"
	onAzure    = "azure/gpt-6.2-sol"
	onVertex   = "google-vertex/gemini-4-argon"
)

func issueToken(rw http.ResponseWriter, valid bool) {
	if !valid {
		answer(rw, http.StatusBadRequest, object{"error": "invalid_client", "error_description": "wrong credentials"})
		return
	}
	answer(rw, http.StatusOK, object{"access_token": cloudToken, "token_type": "Bearer", "expires_in": 3600})
}

// serveAzure is a resource with one deployment, which takes one kind of credential and refuses the other beside it.
func (w *world) serveAzure(deployment, header, value string) {
	w.serveModel("contoso.openai.azure.com", func(r *http.Request, body []byte) (int, string) {
		switch {
		case r.Header.Get("Api-Key") != "" && r.Header.Get("Authorization") != "" || r.Header.Get(header) != value:
			return http.StatusUnauthorized, "Access denied due to invalid subscription key"
		case r.RequestURI != "/openai/v1/responses?api-version=v1" && r.RequestURI != "/openai/v1/chat/completions":
			return http.StatusNotFound, "Resource not found"
		case gjson.GetBytes(body, "model").Str != deployment:
			return http.StatusNotFound, "The API deployment for this resource does not exist"
		}
		return 0, ""
	})
}

func TestAzureWithAKey(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.fails(onAzure, "AZURE_OPENAI_BASE_URL", "pi-dsh login azure")
	w.serveAzure("ours", "Api-Key", goodKey)
	harness.Contains(t, w.pipe("contoso\n"+goodKey, 1, "login", "azure").Stderr, "deployment", "--model")
	harness.Contains(t, w.pipe("contoso\n"+goodKey, 0, "login", "azure", "--model", "ours").Stdout, "it works")
	w.setenv("AZURE_OPENAI_DEPLOYMENT_NAME_MAP=gpt-6.2-sol=ours, deepseek-v4-pro = ours")
	w.works(onAzure)
	w.works("azure/deepseek-v4-pro")

	w.Expect(0, "logout", "azure")
	w.setenv("AZURE_OPENAI_API_KEY="+goodKey, "AZURE_OPENAI_BASE_URL=https://contoso.openai.azure.com/openai/responses?api-version=2025-04-01-preview")
	w.works(onAzure)
}

func TestAzureWithEntraID(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.serveAzure("gpt-6.2-sol", "Authorization", "Bearer "+cloudToken)
	w.setenv("AZURE_OPENAI_RESOURCE_NAME=contoso")
	w.fails(onAzure, "found no credentials", "az login")

	const tenant = "https://login.microsoftonline.com/tenant"
	w.serve("login.microsoftonline.com", func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			answer(rw, http.StatusOK, object{
				"tenant_discovery_endpoint": tenant + "/v2.0/.well-known/openid-configuration", "issuer": tenant + "/v2.0",
				"authorization_endpoint": tenant + "/oauth2/v2.0/authorize", "token_endpoint": tenant + "/oauth2/v2.0/token",
			})
			return
		}
		issueToken(rw, r.PostFormValue("client_id") == "app" && r.PostFormValue("client_secret") == "app-secret-0123456789" &&
			strings.Contains(r.PostFormValue("scope"), "https://cognitiveservices.azure.com/.default"))
	})
	w.setenv("AZURE_TENANT_ID=tenant", "AZURE_CLIENT_ID=app", "AZURE_CLIENT_SECRET=app-secret-0123456789")
	w.works(onAzure)
	if n := w.requests("login.microsoftonline.com/tenant/oauth2/v2.0/token"); n != 1 {
		t.Errorf("%d token requests for one run", n)
	}

	az := filepath.Join(w.Home, "bin", "az")
	w.Write(az, "#!/bin/sh\ncase \"$*\" in *get-access-token*https://cognitiveservices.azure.com*) echo '{\"accessToken\":\""+cloudToken+"\",\"expires_on\":4102444800}';; *) exit 1;; esac\n")
	w.Must(os.Chmod(az, 0o755))
	w.setenv("AZURE_CLIENT_SECRET=", "AZURE_TOKEN_CREDENTIALS=AzureCLICredential", "PATH="+filepath.Dir(az)+":"+os.Getenv("PATH"))
	w.works(onAzure)
}

func (w *world) serveVertex(host, scope string, headers ...string) {
	w.serveModel(host, func(r *http.Request, body []byte) (int, string) {
		if r.RequestURI != "/v1"+scope+"/publishers/google/models/gemini-4-argon:streamGenerateContent?alt=sse" {
			return http.StatusNotFound, r.RequestURI
		}
		for i := 0; i < len(headers); i += 2 {
			if status, reason := wantsHeader(headers[i], headers[i+1])(r, body); status != 0 {
				return status, reason
			}
		}
		return 0, ""
	})
}

func TestVertexWithAServiceAccount(t *testing.T) {
	w := newWorld(t, toolTurn)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	w.Must(err)
	account, err := json.Marshal(object{
		"type": "service_account", "project_id": "own", "client_email": "coder@own.iam.gserviceaccount.com", "token_uri": "https://oauth2.googleapis.com/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	w.Must(err)
	w.Write("account.json", string(account))
	w.serve("oauth2.googleapis.com", func(rw http.ResponseWriter, r *http.Request) {
		claims := jwt.MapClaims{}
		_, err := jwt.ParseWithClaims(r.PostFormValue("assertion"), claims, func(*jwt.Token) (any, error) { return key.Public(), nil },
			jwt.WithAudience("https://oauth2.googleapis.com/token"), jwt.WithIssuer("coder@own.iam.gserviceaccount.com"))
		issueToken(rw, err == nil && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform")
	})
	w.Write(w.authPath(), `{"google-vertex":{"type":"api_key","env":{"GOOGLE_CLOUD_LOCATION":"europe-west4","GOOGLE_APPLICATION_CREDENTIALS":"`+w.Path("account.json")+`"}}}`)
	w.serveVertex("europe-west4-aiplatform.googleapis.com", "/projects/own/locations/europe-west4", "Authorization", "Bearer "+cloudToken, "X-Goog-Api-Key", "")
	w.works(onVertex)
}

func TestVertexWithGcloudOrAKey(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.fails(onVertex, "found no credentials", "gcloud auth application-default login")
	w.Write(filepath.Join(w.Home, ".config", "gcloud", "application_default_credentials.json"),
		`{"type":"authorized_user","client_id":"gcloud","client_secret":"s","refresh_token":"from-gcloud","quota_project_id":"billed"}`)
	w.serve("oauth2.googleapis.com", func(rw http.ResponseWriter, r *http.Request) {
		issueToken(rw, r.PostFormValue("refresh_token") == "from-gcloud")
	})
	w.serveVertex("aiplatform.googleapis.com", "/projects/mine/locations/global", "Authorization", "Bearer "+cloudToken, "X-Goog-User-Project", "billed")
	harness.Contains(t, w.pipe("mine\n\n", 0, "auth", "login", "vertex").Stdout, "it works")
	w.works(onVertex)
	harness.Lacks(t, w.Sh("cat $(find ~ -type f)"), cloudToken)

	w.setenv("GOOGLE_CLOUD_API_KEY=" + goodKey)
	w.serveVertex("aiplatform.googleapis.com", "", "X-Goog-Api-Key", goodKey, "Authorization", "")
	w.works(onVertex)
}

func TestVertexOnAGoogleMachine(t *testing.T) {
	w := newWorld(t, toolTurn)
	metadata := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/project-id") {
			_, _ = rw.Write([]byte("hosting"))
			return
		}
		issueToken(rw, r.Header.Get("Metadata-Flavor") == "Google" && strings.HasSuffix(r.URL.Path, "/service-accounts/default/token"))
	}))
	defer metadata.Close()
	w.setenv("GCE_METADATA_HOST="+metadata.Listener.Addr().String(), "GOOGLE_CLOUD_LOCATION=eu")
	w.serveVertex("aiplatform.eu.rep.googleapis.com", "/projects/hosting/locations/eu", "Authorization", "Bearer "+cloudToken)
	w.works(onVertex)
}

func TestACloudsSettingsAreNotMaskedAsSecrets(t *testing.T) {
	w := newWorld(t, modeltest.Replies(modeltest.Call("bash", `{"command":"echo billing-prod-4711 europe-west4"}`), modeltest.Say("done")))
	w.Write(w.authPath(), `{"google-vertex":{"type":"api_key","env":{"GOOGLE_CLOUD_PROJECT":"billing-prod-4711","GOOGLE_CLOUD_LOCATION":"europe-west4"}}}`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Last().Text, "billing-prod-4711 europe-west4")
}
