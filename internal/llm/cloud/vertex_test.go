package cloud

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
)

func TestAGatewaysKeyNeverGoesToGoogle(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]string{
		"https://{location}-aiplatform.googleapis.com": "https://aiplatform.googleapis.com/v1/publishers/google",
		"https://gateway.example/{location}/v1":        "https://gateway.example/europe-west4/v1/publishers/google",
	} {
		found, err := new(Chains).Authorize(t.Context(), config.Access{
			Credentials: config.Credentials{APIKey: "key"},
			Model:       &config.Model{API: config.APIVertex, BaseURL: address},
			Env:         config.Environment{"GOOGLE_CLOUD_LOCATION": "europe-west4"},
		})
		if err != nil || found.BaseURL != want {
			t.Errorf("%s leads to %s (%v), want %s", address, found.BaseURL, err, want)
		}
	}
}
