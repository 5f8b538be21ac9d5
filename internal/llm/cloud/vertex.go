package cloud

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

const googleScope = "https://www.googleapis.com/auth/cloud-platform"

func (c *Chains) vertex(ctx context.Context, access config.Access) (config.Credentials, error) {
	const publisher = "/publishers/google"
	env := access.Env
	access.BaseURL = vertexRoot("global") + publisher // a key belongs to one project, so the address names none
	location := url.PathEscape(strings.ToLower(cmp.Or(env.Get("GOOGLE_CLOUD_LOCATION"), "global")))
	ownAddress := access.Model.BaseURL != "" && !strings.HasPrefix(access.Model.BaseURL, "https://{location}-aiplatform.googleapis.com")
	if ownAddress {
		base := strings.TrimRight(strings.ReplaceAll(access.Model.BaseURL, "{location}", location), "/")
		if !strings.HasPrefix(path.Base(base), "v1") && !strings.Contains(base, "/projects/") {
			base += "/v1"
		}
		access.BaseURL = strings.TrimSuffix(base, publisher) + publisher
	}
	if hasKey(access) {
		return access.Credentials, nil
	}
	access.Advice = "run `gcloud auth application-default login` as somebody with the role Vertex AI User, or give a key with `pi-dsh login " + access.Model.Provider + "`"
	token, err := c.lease(ctx, access, func(ctx context.Context) (lease, error) { return askGoogle(ctx, env) })
	if err != nil {
		return config.Credentials{}, err
	}
	access.CloudSecret, access.Headers["Authorization"] = token.secret, "Bearer "+token.secret
	if billed := cmp.Or(env.Get("GOOGLE_CLOUD_QUOTA_PROJECT"), token.quotaProject); billed != "" {
		access.Headers["X-Goog-User-Project"] = billed
	}
	if ownAddress {
		return access.Credentials, nil
	}
	project := cmp.Or(env.Get("GOOGLE_CLOUD_PROJECT"), env.Get("GCLOUD_PROJECT"), token.project, token.quotaProject)
	if project == "" {
		return config.Credentials{}, notSetUp("Vertex AI needs a project: set GOOGLE_CLOUD_PROJECT, or run `pi-dsh login google-vertex`")
	}
	access.BaseURL = vertexRoot(location) + "/projects/" + url.PathEscape(project) + "/locations/" + location + publisher
	return access.Credentials, nil
}

func vertexRoot(location string) string {
	switch location {
	case "global":
		return "https://aiplatform.googleapis.com/v1"
	case "us", "eu":
		return "https://aiplatform." + location + ".rep.googleapis.com/v1"
	}
	return "https://" + location + "-aiplatform.googleapis.com/v1"
}

// askGoogle uses Application Default Credentials, or the file that auth.json names.
func askGoogle(ctx context.Context, env config.Environment) (lease, error) {
	// Some of the library's requests heed no context, so the client has its own limit.
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport.Shared(), Timeout: chainTimeLimit})
	found, err := googleCredentials(ctx, env["GOOGLE_APPLICATION_CREDENTIALS"])
	if err != nil {
		return lease{}, err
	}
	token, err := found.TokenSource.Token()
	if err != nil {
		return lease{}, err
	}
	return lease{secret: token.AccessToken, expires: token.Expiry, project: found.ProjectID, quotaProject: gjson.GetBytes(found.JSON, "quota_project_id").Str}, nil
}

func googleCredentials(ctx context.Context, file string) (*google.Credentials, error) {
	if file == "" {
		return google.FindDefaultCredentials(ctx, googleScope)
	}
	data, err := config.ReadText(config.ResolvePath(file, "."))
	if err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(gjson.GetBytes(data, "type").Str), googleScope)
}
