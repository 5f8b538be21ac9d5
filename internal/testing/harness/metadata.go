package harness

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
)

// NoCloudMetadata returns the variables that keep the clouds' credential
// libraries from asking the machine's metadata service, and sets them for the
// sessions that run inside the test too. Google's library has no switch, so it
// is sent to an empty server that lasts as long as the process.
var NoCloudMetadata = sync.OnceValue(func() []string {
	empty := httptest.NewServer(http.NotFoundHandler())
	variables := []string{
		"AWS_EC2_METADATA_DISABLED=true",
		"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
		"GCE_METADATA_HOST=" + empty.Listener.Addr().String(),
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // fails only for a malformed name
	}
	return variables
})
