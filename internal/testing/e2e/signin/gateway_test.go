package signin_test

import (
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAGatewayNeverGetsAnAccountsToken(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("Hello.")))
	w.Write(filepath.Join(w.AgentDir, "auth.json"), `{"openrouter":{"type":"oauth","access":"the-whole-account","refresh":"","expires":9007199254740991}}`)
	w.Write(filepath.Join(w.AgentDir, "models.json"), `{"providers":{"openrouter":{"baseUrl":"`+w.Model.HostURL("gateway")+`","api":"openai-completions","apiKey":"the-gateways-key","models":[{"id":"plain"}]}}}`)
	w.Expect(0, "--model", "openrouter/plain", "-p", "hi")
	if got := w.Model.Last().Header.Get("Authorization"); got != "Bearer the-gateways-key" {
		t.Errorf("the gateway got %q", got)
	}
}
