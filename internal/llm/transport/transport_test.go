package transport

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

// Only the choice is tested here; nothing is sent.
func TestWhichProxyARequestTakes(t *testing.T) {
	agentDir := t.TempDir()
	if err := os.WriteFile(filepath.Join(agentDir, "settings.json"), []byte(`{"httpProxy":" http://setting.test:3128 "}`), 0o600); err != nil {
		t.Fatal(err)
	}
	Install(agentDir)
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("HTTPS_PROXY", "http://variable.test:3128")
	t.Setenv("NO_PROXY", "inside.test")
	for address, want := range map[string]string{
		"http://api.test":     "http://setting.test:3128",
		"https://api.test":    "http://variable.test:3128",
		"https://inside.test": "<nil>",
		"http://127.0.0.1:80": "<nil>",
		"http://169.254.1.1":  "<nil>",
	} {
		if got, err := Proxy(httptest.NewRequest("GET", address, nil)); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s takes %v (%v), want %s", address, got, err, want)
		}
	}
}
