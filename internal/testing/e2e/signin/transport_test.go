package signin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const gatewayModel = "gateway/model"

// serveGateway adds a provider of the user's own, at a name that exists only behind the proxy.
func (w *world) serveGateway(refuse func(*http.Request, []byte) (int, string)) {
	w.Write(filepath.Join(w.AgentDir, "models.json"), `{"providers":{"gateway":{"baseUrl":"https://gateway.test/v1","api":"openai-completions","models":[{"id":"model"}]}}}`)
	w.serveModel("gateway.test", refuse)
}

func TestACompanyCertificateIsTrustedOnceItIsNamed(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.serveGateway(wantsHeader("Authorization", ""))
	w.works(gatewayModel)
	w.Write(w.authority, "\ufeff"+strings.ReplaceAll(w.Read(w.authority), "\n", "\r\n"))
	w.works(gatewayModel)

	w.Write("not.pem", "hello")
	for setting, cure := range map[string]string{
		"":            "set NODE_EXTRA_CA_CERTS to its authority's PEM file",
		"missing.pem": "NODE_EXTRA_CA_CERTS could not be used",
		"not.pem":     "not.pem holds no certificate",
	} {
		w.setenv("NODE_EXTRA_CA_CERTS=" + setting)
		harness.Lacks(t, w.fails(gatewayModel, "unknown authority", cure), "etry")
	}
}

func TestModelsMCPAndWebFetchTakeTheProxyOfTheSettings(t *testing.T) {
	w := newWorld(t, modeltest.Replies(
		modeltest.Call("web_fetch", `{"url":"https://page.test/"}`).Call("mcp__docs__greet", `{}`),
		modeltest.Say("done"),
	))
	w.setenv("HTTPS_PROXY=", "HTTP_PROXY=")
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"httpProxy":"`+w.proxy+`"}`)
	w.Configure(`{"webFetchAllowPrivate":true}`)
	w.serveGateway(wantsHeader("Authorization", ""))
	w.serve("page.test", func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "from the page") })
	server := sdk.NewServer(&sdk.Implementation{Name: "docs"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "greet"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "from the server"}}}, nil, nil
	})
	w.serve("mcp.test", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{DisableLocalhostProtection: true}).ServeHTTP)
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), `{"mcpServers":{"docs":{"url":"https://mcp.test/","exposure":"direct"}}}`)
	w.Expect(0, "--model", gatewayModel, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), "from the page", "from the server")
}

func TestAProxyIsNoWayToAPrivateAddress(t *testing.T) {
	w := newWorld(t, modeltest.Replies(modeltest.Call("web_fetch", `{"url":"https://192.0.2.1/"}`), modeltest.Say("done")))
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), "not public")
}

func TestAProxysRefusalNamesTheProxyButNotItsPassword(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.serveGateway(wantsHeader("Authorization", ""))
	strict := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusProxyAuthRequired) }))
	defer strict.Close()
	address := strict.Listener.Addr().String()
	w.setenv("HTTPS_PROXY=http://me:hunter2@" + address)
	harness.Lacks(t, w.fails(gatewayModel, "the proxy "+address+" wants a valid password"), "hunter2")
}
