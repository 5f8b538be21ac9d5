package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// validators holds each schema's compiled form, made when a tool is first called.
var validators sync.Map // string → *jsonschema.Resolved

// ResolveSchema compiles a schema. One that names no draft is read as draft-07 if its rules need that.
func ResolveSchema(raw json.RawMessage) (*jsonschema.Resolved, error) {
	if known, ok := validators.Load(string(raw)); ok {
		return known.(*jsonschema.Resolved), nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(raw, &schema); err != nil {
		return nil, err
	}
	if schema.Schema == "" && needsDraft7(gjson.ParseBytes(raw)) {
		schema.Schema = "http://json-schema.org/draft-07/schema#"
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		validators.Store(string(raw), resolved)
	}
	return resolved, err
}

// needsDraft7 reports whether a schema, or a list of them, has a rule that 2020-12 would ignore.
func needsDraft7(schema gjson.Result) bool {
	found := schema.Get("items").IsArray() || schema.Get("dependencies").IsObject()
	for key, value := range schema.ForEach {
		switch key.Str {
		case "const", "default", "enum", "examples": // these hold data
		case "properties", "patternProperties", "definitions", "$defs":
			found = found || needsDraft7(value.Get("@values"))
		default:
			found = found || value.Type == gjson.JSON && needsDraft7(value)
		}
	}
	return found
}

var validatorPreamble = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(validating [^ ]+: )*validating |/properties`) })

// validate checks a call's arguments, after mending the slips that models often make.
func validate(call *Call) error {
	if err := refuseRepeatedKey(call); err != nil {
		return err
	}
	if !call.Tool.Foreign && json.Valid(call.Args) {
		if err := mendTimeout(call); err != nil {
			return err
		}
	}
	var args any
	if err := json.Unmarshal(call.Args, &args); err != nil {
		return fmt.Errorf("the arguments for %s are not JSON: %w", call.Name, err)
	}
	validator, err := ResolveSchema(call.Tool.Schema)
	if err != nil {
		if call.Tool.Foreign {
			return nil // its dialect may be beyond ours, and its owner checks for itself
		}
		return fmt.Errorf("the schema of %s cannot be used: %w", call.Name, err)
	}
	if !call.Tool.Foreign {
		if err := checkCase(args, validator.Schema()); err != nil {
			return fmt.Errorf("invalid arguments for %s: %w", call.Name, err)
		}
	}
	if validator.Validate(args) == nil {
		return nil
	}
	// The validator needs float64, which rounds, so the arguments are mended in an exact copy.
	exact, _ := llm.DecodeExactly(call.Args)
	mended, err := llm.Marshal(coerce(exact, validator.Schema()))
	args = nil
	if err == nil {
		err = json.Unmarshal(mended, &args)
	}
	if err != nil {
		return fmt.Errorf("invalid arguments for %s: %w", call.Name, err)
	}
	if err := validator.Validate(args); err != nil {
		return errors.New("invalid arguments for " + call.Name + ": " + validatorPreamble().ReplaceAllString(err.Error(), ""))
	}
	call.Args = mended
	return nil
}

// refuseRepeatedKey stops a call of which the tool would drop a part, or that a gate could read differently.
func refuseRepeatedKey(call *Call) error {
	if key, repeated := llm.RepeatedKey(call.Args); repeated {
		return fmt.Errorf("invalid arguments for %s: give %q only once in an object", call.Name, key)
	}
	return nil
}

// checkCase refuses a name in the wrong case. Go's decoder would take it for the
// argument, though neither the schema nor a gate has looked at it.
func checkCase(args any, schema *jsonschema.Schema) error {
	fields, _ := args.(map[string]any)
	for given := range fields {
		for name := range schema.Properties {
			if given != name && strings.EqualFold(given, name) {
				return fmt.Errorf("write %q, not %q", name, given)
			}
		}
	}
	return nil
}

// coerce drops nulls given for optional fields that take none, and unquotes numbers, booleans,
// arrays and objects that came as strings.
func coerce(value any, schema *jsonschema.Schema) any {
	if schema == nil {
		return value
	}
	if quoted, ok := value.(string); ok && schema.Type != "" && schema.Type != "string" {
		if inner, ok := llm.DecodeExactly([]byte(quoted)); ok {
			value = inner
		}
	}
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = coerce(value[i], schema.Items)
		}
	case map[string]any:
		for key, field := range value {
			if field == nil && !slices.Contains(schema.Required, key) && !takesNull(schema.Properties[key]) {
				delete(value, key)
			} else {
				value[key] = coerce(field, schema.Properties[key])
			}
		}
	}
	return value
}

// takesNull reports whether a schema names null as a value, which then means something, such as "clear this".
func takesNull(schema *jsonschema.Schema) bool {
	return schema != nil && (schema.Type == "null" || slices.Contains(schema.Types, "null") ||
		slices.ContainsFunc(slices.Concat(schema.AnyOf, schema.OneOf), takesNull))
}
