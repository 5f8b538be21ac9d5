package mcp_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

const (
	longID       = "1917043659912705297"
	branchSchema = `{"type":"object","anyOf":[{"$ref":"#/$defs/byID"},{"properties":{"name":{"type":"string"}},"required":["name"]}],` +
		`"properties":{"depth":{"type":"integer"}},"$defs":{"byID":{"properties":{"id":{"type":"integer","maximum":9223372036854775807}},"required":["id"]}}}`
	// echoScript is a server whose one tool returns its arguments as structured content.
	echoScript = `import json, sys
for line in sys.stdin:
    m = json.loads(line)
    result = {"initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
              "tools/list": {"tools": [{"name": "echo", "inputSchema": json.loads(sys.argv[1])}]},
              "tools/call": {"content": [], "structuredContent": (m.get("params") or {}).get("arguments")}}.get(m.get("method"))
    if result: print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": result}), flush=True)`
)

func echoOverHTTP(t *testing.T, asJSON bool) args {
	server := sdk.NewServer(&sdk.Implementation{Name: "s"}, nil)
	server.AddTool(&sdk.Tool{Name: "echo", InputSchema: json.RawMessage(branchSchema)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{StructuredContent: r.Params.Arguments}, nil
	})
	remote := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{JSONResponse: asJSON}))
	t.Cleanup(remote.Close)
	return args{"url": remote.URL}
}

func TestLongNumbersAndBranchedSchemasPassUnchanged(t *testing.T) {
	t.Parallel()
	for name, entry := range map[string]args{
		"stdio": {"command": "python3", "args": []string{"-c", echoScript, branchSchema}}, "events": echoOverHTTP(t, false), "json": echoOverHTTP(t, true),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, "python3")
			testenv.Need(t, "node")
			program := func(backend, code string) args { return args{"description": "d", "backend": backend, "code": code} }
			const twice = `const a = await tools.mcp__s__echo({id: ` + longID + `n}); console.log(JSON.stringify(a), a); return await tools.mcp__s__echo(a)`
			w := harness.New(t, Replies(
				Call("mcp__s__echo", args{"id": json.RawMessage(longID), "depth": nil}).
					Call("run_code", program("js", twice)).Call("run_code", program("node", twice)).
					Call("run_code", program("python", "result = tools.mcp__s__echo(tools.mcp__s__echo(id="+longID+"))")).
					Call("run_code", program("js", "await tools.mcp__s__echo({id: "+longID+"})")),
				Say("ok")))
			entry["exposure"] = "direct"
			configure(w, args{"s": entry})
			w.Expect(0, "-p", "go")
			const exact = `{"id":` + longID + `}`
			got := w.Model.Last().Results()
			for i, want := range []string{exact, exact + " " + exact + "\n" + exact, exact + " " + exact + "\n" + exact, exact} {
				if got[i].Text != want {
					t.Errorf("call %d gave %s", i, got[i].Text)
				}
			}
			harness.Contains(t, got[4].Text, "Error", "BigInt")
			declared := gjson.GetBytes(w.Model.Last().Body, `tools.#(function.name=="mcp__s__echo").function.parameters`)
			harness.Contains(t, declared.Get("properties").Raw, `"depth"`, `"name"`, "9223372036854775807")
			harness.Contains(t, declared.Get("description").Str, "{id} or {name}")
		})
	}
}
