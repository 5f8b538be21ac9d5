package extensions

import (
	"encoding/json"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestALongNumberSurvivesAnExtensionThatChangesItsNeighbour(t *testing.T) {
	t.Parallel()
	const id = "1917043659912705297"
	w := newWorld(t, call("lookup", args{"id": json.RawMessage(id)}), say("ok"))
	install(w, "lookup.ts", `
pi.on("tool_call", (event: any) => { event.input.checked = true; });
pi.registerTool({ name: "lookup", label: "l", description: "d", parameters: none, execute: async () => text("found") });`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Read(w.Sessions()[0]), `{"id":`+id+`,"checked":true}`)
}
