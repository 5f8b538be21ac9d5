package agent

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// schemas remembers each type's schema: every child builds its own tools.
var schemas sync.Map // reflect.Type → json.RawMessage

// SchemaOf gives the JSON Schema of a struct. A field is required unless its
// json tag says omitempty or omitzero; a doc tag describes it, an enum tag lists
// its values with commas, and a schema tag replaces its schema with literal JSON.
// Fields of type any or json.RawMessage take any value.
func SchemaOf[T any]() json.RawMessage { return SchemaOfType(reflect.TypeFor[T]()) }

// SchemaOfType is [SchemaOf] for a type known only at run time. It is written
// out directly because a request carries it: no null unions, no filler, and
// properties in the struct's order.
func SchemaOfType(t reflect.Type) json.RawMessage {
	if known, ok := schemas.Load(t); ok {
		return known.(json.RawMessage)
	}
	schema := json.RawMessage(schemaFor(t, ""))
	schemas.Store(t, schema)
	return schema
}

func schemaFor(t reflect.Type, tag reflect.StructTag) string {
	if literal := tag.Get("schema"); literal != "" {
		return literal
	}
	parts := typeKeywords(t)
	if values := tag.Get("enum"); values != "" {
		parts = append(parts, `"enum":`+quote(strings.Split(values, ",")))
	}
	if doc := tag.Get("doc"); doc != "" {
		parts = append(parts, `"description":`+quote(doc))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func typeKeywords(t reflect.Type) []string {
	switch {
	case t == reflect.TypeFor[json.RawMessage]():
		return nil
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{`"type":"string"`}
	}
	switch t.Kind() {
	case reflect.Interface:
		return nil
	case reflect.Pointer:
		return typeKeywords(t.Elem())
	case reflect.String:
		return []string{`"type":"string"`}
	case reflect.Bool:
		return []string{`"type":"boolean"`}
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint, reflect.Uint32, reflect.Uint64:
		return []string{`"type":"integer"`}
	case reflect.Float64:
		return []string{`"type":"number"`}
	case reflect.Slice:
		return []string{`"type":"array"`, `"items":` + schemaFor(t.Elem(), "")}
	case reflect.Map:
		return []string{`"type":"object"`}
	case reflect.Struct:
		return structKeywords(t)
	}
	panic(fmt.Sprintf("agent: no JSON Schema for %s", t))
}

func structKeywords(t reflect.Type) []string {
	var properties, required []string
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		properties = append(properties, `"`+name+`":`+schemaFor(field.Type, field.Tag))
		if !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	parts := []string{`"type":"object"`, `"properties":{` + strings.Join(properties, ",") + "}"}
	if len(required) > 0 {
		parts = append(parts, `"required":`+quote(required))
	}
	return parts
}

func quote[T string | []string](value T) string {
	encoded, _ := llm.Marshal(value) // strings always encode
	return string(encoded)
}
