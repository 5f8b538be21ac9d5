package acp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
)

// schemas holds, by version, a function that loads its schema once.
var schemas sync.Map

// loadSchema makes an object with a property for each kind of frame. The file's
// own root would let any frame pass as an extension's.
func loadSchema(path string) (*jsonschema.Resolved, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file jsonschema.Schema
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	root := &jsonschema.Schema{
		Defs: file.Defs, Properties: map[string]*jsonschema.Schema{"error": {Ref: "#/$defs/Error"}},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for name, def := range file.Defs {
		if method, ok := def.Extra["x-method"].(string); ok {
			if strings.HasSuffix(name, "Response") {
				method = "result of " + method
			}
			root.Properties[method] = &jsonschema.Schema{Ref: "#/$defs/" + name}
		}
	}
	return root.Resolve(nil)
}

func (e *editor) validate(sdk string) {
	load, _ := schemas.LoadOrStore(e.version, sync.OnceValues(func() (*jsonschema.Resolved, error) {
		return loadSchema(filepath.Join(sdk, "schema", fmt.Sprint("v", e.version), "schema.json"))
	}))
	schema, err := load.(func() (*jsonschema.Resolved, error))()
	e.Must(err)
	if schema.Validate(args{"session/update": args{"sessionId": "s", "update": args{"sessionUpdate": "usage_update"}}}) == nil {
		e.T.Fatal("the schema accepts a frame that lacks required fields")
	}
	updates := 0
	for _, line := range e.frames {
		frame := gjson.Parse(line)
		name, body := frame.Get("method").Str, frame.Get("params")
		switch {
		case !gjson.Valid(line) || frame.Get("jsonrpc").Str != "2.0":
			e.T.Errorf("not a protocol message: %s", line)
		case name == "session/update":
			updates++
		case frame.Get("error").Exists():
			name, body = "error", frame.Get("error")
		case name == "":
			name, body = "result of "+e.methods[frame.Get("id").Raw], frame.Get("result")
		}
		if err := schema.Validate(args{name: body.Value()}); err != nil {
			e.T.Errorf("%s\nbreaks the schema: %.600v", line, err)
		}
	}
	if updates != e.accepted {
		e.T.Errorf("the SDK accepted %d of %d updates", e.accepted, updates)
	}
}
