package config

import "slices"

// The clouds, which take the credentials of their own tools as well as a key.
const (
	ProviderAzure   = "azure"
	ProviderBedrock = "amazon-bedrock"
	ProviderVertex  = "google-vertex"
)

// The clouds' wire protocols, by Pi's names.
const (
	APIAzureResponses  = "azure-openai-responses"
	APIBedrockConverse = "bedrock-converse-stream"
	APIVertex          = "google-vertex"
)

// cloudSigns holds, for each cloud, the variables of which any one shows that the user has set it up.
func cloudSigns(providerID string) []string {
	switch providerID {
	case ProviderAzure:
		return []string{"AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME"}
	case ProviderBedrock:
		return []string{
			"AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE",
			"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
		}
	case ProviderVertex:
		return []string{"GOOGLE_CLOUD_API_KEY", "GOOGLE_CLOUD_LOCATION"}
	}
	return nil
}

func (p *provider) isCloud() bool { return cloudSigns(p.id) != nil }

// cloudIsSetUp asks no server. A cloud that shows no sign still works when one of its models is named.
func (p *provider) cloudIsSetUp() bool {
	return p.stored.Type+p.entry.BaseURL+p.entry.APIKey != "" || len(p.stated) > 0 ||
		slices.ContainsFunc(cloudSigns(p.id), func(variable string) bool { return p.stored.Env.Get(variable) != "" })
}

// APIs lists the wire protocols that pi-dsh speaks.
func APIs() []string {
	return []string{APIOpenAICompletions, APIOpenAIResponses, APIAnthropicMessages, APIGoogle, APIAzureResponses, APIBedrockConverse, APIVertex, APIOllama}
}
