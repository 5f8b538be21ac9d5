package cloud

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm/transport"
)

func (c *Chains) azure(ctx context.Context, access config.Access) (config.Credentials, error) {
	address, err := azureAddress(access)
	if err != nil {
		return config.Credentials{}, err
	}
	access.BaseURL, access.Deployment = address.String(), azureDeployment(access)
	if hasKey(access) {
		return access.Credentials, nil
	}
	scope := "https://cognitiveservices.azure.com/.default"
	if strings.HasSuffix(address.Hostname(), ".azure.us") {
		scope = "https://cognitiveservices.azure.us/.default"
	}
	access.Advice = "run `az login` as somebody with the role Cognitive Services OpenAI User, or give a key with `pi-dsh login " + access.Model.Provider + "`"
	token, err := c.lease(ctx, access, func(ctx context.Context) (lease, error) {
		options := &azidentity.DefaultAzureCredentialOptions{}
		options.Transport = &http.Client{Transport: transport.Shared()}
		chain, err := azidentity.NewDefaultAzureCredential(options)
		if err != nil {
			return lease{}, err
		}
		token, err := chain.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
		return lease{secret: token.Token, expires: token.ExpiresOn}, err
	})
	access.CloudSecret, access.Headers["Authorization"] = token.secret, "Bearer "+token.secret
	return access.Credentials, err
}

// azureAddress takes a resource's address in any of the forms that Azure's portal shows.
func azureAddress(access config.Access) (*url.URL, error) {
	setting := access.Env.Get("AZURE_OPENAI_BASE_URL")
	if name := access.Env.Get("AZURE_OPENAI_RESOURCE_NAME"); setting == "" && name != "" {
		setting = "https://" + name + ".openai.azure.com"
	}
	if access.Model.Provider != config.ProviderAzure && access.Model.BaseURL != "" {
		setting = "" // the variables describe the built-in provider's resource, which this key is not for
	}
	address, err := url.Parse(strings.TrimSpace(cmp.Or(setting, access.Model.BaseURL)))
	if err != nil || address.Host == "" {
		return nil, notSetUp("Azure needs your resource's address: set AZURE_OPENAI_BASE_URL to a URL that begins with https://, set AZURE_OPENAI_RESOURCE_NAME, or run `pi-dsh login azure`")
	}
	if slices.ContainsFunc([]string{".openai.azure.com", ".cognitiveservices.azure.com", ".ai.azure.com", ".openai.azure.us"}, func(domain string) bool {
		return strings.HasSuffix(strings.ToLower(address.Hostname()), domain)
	}) && slices.Contains([]string{"", "openai", "openai/responses", "openai/v1/responses"}, strings.Trim(address.Path, "/")) {
		address.Path, address.RawQuery = "/openai/v1", ""
	}
	if query := address.Query(); access.Model.API == config.APIAzureResponses && !query.Has("api-version") {
		query.Set("api-version", cmp.Or(access.Env.Get("AZURE_OPENAI_API_VERSION"), "v1"))
		address.RawQuery = query.Encode()
	}
	return address, nil
}

func azureDeployment(access config.Access) string {
	for pair := range strings.SplitSeq(access.Env.Get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP"), ",") {
		if model, deployment, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(model), access.Model.ID) {
			return strings.TrimSpace(deployment)
		}
	}
	return ""
}
