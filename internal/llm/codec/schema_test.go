package codec

import (
	"encoding/json"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

func TestEveryValueOfASchemaGetsAType(t *testing.T) {
	const anything = `"anyOf":` + anyValue
	for _, tt := range []struct{ name, property, want string }{
		{"a typed one is kept, in its order", `{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"integer"}}}`, ""},
		{"a property may be named like a keyword", `{"type":"object","properties":{"type":{"type":"string"},"a.b":{"type":"string"}}}`, ""},
		{"any value", `{"description":"x"}`, `{"description":"x",` + anything + `}`},
		{"true", `true`, `{` + anything + `}`},
		{"an enum", `{"enum":["a","b"]}`, `{"enum":["a","b"],"type":"string"}`},
		{"a mixed enum", `{"enum":["a",1]}`, `{"enum":["a",1],` + anything + `}`},
		{"deep down", `{"items":{"properties":{"n":{"const":1}}}}`, `{"items":{"properties":{"n":{"const":1,"type":"number"}},"type":"object"},"type":"array"}`},
		{"an array without items", `{"type":"array"}`, `{"type":"array","items":{` + anything + `}}`},
		{"a tuple", `{"type":"array","items":[{"type":"string"},{"minimum":0}]}`, `{"type":"array","items":{"anyOf":[{"type":"string"},{"minimum":0,"type":"number"}]}}`},
		{"a type beside anyOf", `{"type":"string","anyOf":[{"const":"a"},{"format":"uri"}]}`, `{"anyOf":[{"const":"a","type":"string"},{"format":"uri","type":"string"}]}`},
		{"branches that only require", `{"type":"object","properties":{"a":{"type":"string"}},"anyOf":[{"required":["a"]}]}`, `{"type":"object","properties":{"a":{"type":"string"}}}`},
		{"oneOf", `{"oneOf":[{"type":"string"},{"type":"null"}]}`, `{"anyOf":[{"type":"string"},{"type":"null"}]}`},
		{"a wrapped reference", `{"description":"x","allOf":[{"$ref":"#/$defs/a"}]}`, `{"description":"x","$ref":"#/$defs/a"}`},
	} {
		wrap := func(property string) string { return `{"type":"object","properties":{"p":` + property + `}}` }
		if tt.want == "" {
			tt.want = tt.property
		}
		got := Schema(&llm.ToolSpec{Parameters: json.RawMessage(wrap(tt.property))})
		if string(got) != wrap(tt.want) {
			t.Errorf("%s:\n got %s\nwant %s", tt.name, got, wrap(tt.want))
		}
	}
}

func FuzzSchemaIsAlwaysAnObject(f *testing.F) {
	for _, seed := range []string{"", "null", "[1]", `{"properties":7}`, `{"properties":{"a":{"oneOf":1,"items":[]},"b":{"type":1,"anyOf":{}},"c":{"allOf":[{"type":"\""},2]}}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, parameters string) {
		var root struct{ Type string }
		if got := Schema(&llm.ToolSpec{Parameters: json.RawMessage(parameters)}); json.Unmarshal(got, &root) != nil || root.Type == "" {
			t.Errorf("%s gives %s", parameters, got)
		}
	})
}
