package code

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

func TestSchemasBecomeTypeScript(t *testing.T) {
	for _, tt := range []struct{ name, schema, want string }{
		{"order and optional properties", `{"type":"object","properties":{"z":{"type":"integer"},"a-b":{"type":"string"}},"required":["z"]}`, `{z: number; "a-b"?: string}`},
		{"a list of an enum", `{"type":"array","items":{"type":"string","enum":["a","b"]}}`, `("a" | "b")[]`},
		{"unions", `{"anyOf":[{"type":["string","null"]},{"const":1}]}`, `string | null | 1`},
		{"intersections", `{"allOf":[{"properties":{"a":{}}},{"oneOf":[{"type":"boolean"},{"type":"number"}]}]}`, `{a?: unknown} & (boolean | number)`},
		{"a map", `{"type":"object","additionalProperties":{"type":"number"}}`, `Record<string, number>`},
		{"a description cannot end its comment", `{"properties":{"g":{"description":"as in\n**/*.go"}}}`, `{/** as in **\/*.go */ g?: unknown}`},
		{"a reference to itself", `{"$ref":"#/$defs/a.b","$defs":{"a.b":{"properties":{"next":{"$ref":"#/$defs/a.b"}}}}}`, `{next?: unknown}`},
		{"a reference to nothing", `{"$ref":"#/missing"}`, `unknown`},
		{"no schema", ``, `unknown`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := typeScript(json.RawMessage(tt.schema))
			if got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
			if result := api.Transform("type T = "+got, api.TransformOptions{Loader: api.LoaderTS}); len(result.Errors) > 0 {
				t.Errorf("not TypeScript: %s", result.Errors[0].Text)
			}
		})
	}
}

func TestOnlyWhatTheRequestLacksIsDeclared(t *testing.T) {
	type counted struct {
		N int `json:"n"`
	}
	shown := &agent.Tool{Name: "shown", Description: "Counts.", Schema: json.RawMessage(`{"properties":{"path":{}}}`), Returns: reflect.TypeFor[counted]()}
	callable := []*agent.Tool{shown}
	for i := range 200 {
		callable = append(callable, &agent.Tool{Name: fmt.Sprint("spare", i), Description: strings.Repeat("word ", 20), Exposure: agent.Undeclared})
	}

	got := declarations(callable, []*agent.Tool{shown})
	if !strings.Contains(got, "shown: {n: number}") || strings.Contains(got, "path") || strings.Contains(got, "Counts.") {
		t.Errorf("a declared tool needs its result type and nothing else:\n%.300s", got)
	}
	if !strings.Contains(got, "spare0(args") || !strings.HasSuffix(got, ", spare199") || len(got) > 12<<10 {
		t.Errorf("undeclared tools are typed while there is room, then named; got %d bytes", len(got))
	}
	if got := declarations(callable[:1], nil); !strings.Contains(got, "/** Counts. */\nshown(args: {path?: unknown}): Promise<{n: number}>") {
		t.Errorf("got %s", got)
	}
}
