package code

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A schema may refer to itself, or to one part many times over.
const (
	maxTypeDepth = 12
	maxTypeParts = 2000
)

// typeScript writes a JSON Schema as a type, keeping the order of its properties.
func typeScript(schema json.RawMessage) string {
	t := typer{root: gjson.ParseBytes(schema)}
	return t.typeOf(t.root, 0)
}

type typer struct {
	root      gjson.Result
	following []string // the references being written out
	parts     int
}

func (t *typer) typeOf(schema gjson.Result, depth int) string {
	if t.parts++; depth > maxTypeDepth || t.parts > maxTypeParts {
		return "unknown"
	}
	keywords := schema.Map()
	switch {
	case keywords["$ref"].Str != "":
		return t.follow(keywords["$ref"].Str, depth)
	case keywords["const"].Exists():
		return keywords["const"].Raw
	case keywords["enum"].IsArray():
		return combine(keywords["enum"], " | ", func(value gjson.Result) string { return value.Raw })
	case (keywords["type"].Str == "object" || keywords["properties"].Exists()) && (keywords["anyOf"].IsArray() || keywords["oneOf"].IsArray() || keywords["allOf"].IsArray()):
		return t.object(keywords, depth) + " & " + grouped(t.branches(keywords, depth))
	case keywords["type"].Exists():
		return combine(keywords["type"], " | ", func(name gjson.Result) string { return t.named(name.Str, keywords, depth) })
	case keywords["properties"].Exists():
		return t.object(keywords, depth)
	}
	return t.branches(keywords, depth)
}

func (t *typer) branches(keywords map[string]gjson.Result, depth int) string {
	inner := func(part gjson.Result) string { return t.typeOf(part, depth+1) }
	switch {
	case keywords["anyOf"].IsArray():
		return combine(keywords["anyOf"], " | ", inner)
	case keywords["oneOf"].IsArray():
		return combine(keywords["oneOf"], " | ", inner)
	case keywords["allOf"].IsArray():
		return combine(keywords["allOf"], " & ", func(part gjson.Result) string { return grouped(inner(part)) })
	}
	return "unknown"
}

func (t *typer) follow(ref string, depth int) string {
	pointer, local := strings.CutPrefix(ref, "#/")
	if !local || slices.Contains(t.following, ref) {
		return "unknown"
	}
	target := t.root
	for key := range strings.SplitSeq(pointer, "/") {
		target = target.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(key)))
	}
	t.following = append(t.following, ref)
	defer func() { t.following = t.following[:len(t.following)-1] }()
	return t.typeOf(target, depth+1)
}

func (t *typer) named(name string, keywords map[string]gjson.Result, depth int) string {
	switch name {
	case "string", "number", "boolean", "null":
		return name
	case "integer":
		return "number"
	case "array":
		return grouped(t.typeOf(keywords["items"], depth+1)) + "[]"
	case "object":
		return t.object(keywords, depth)
	}
	return "unknown"
}

func (t *typer) object(keywords map[string]gjson.Result, depth int) string {
	if !keywords["properties"].IsObject() {
		return "Record<string, " + t.typeOf(keywords["additionalProperties"], depth+1) + ">"
	}
	required := keywords["required"].Array()
	var members []string
	for name, property := range keywords["properties"].ForEach {
		member := propertyName(name.Str)
		if !slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name.Str }) {
			member += "?"
		}
		if doc := property.Get("description").Str; doc != "" {
			member = comment(doc) + " " + member
		}
		members = append(members, member+": "+t.typeOf(property, depth+1))
	}
	return "{" + strings.Join(members, "; ") + "}"
}

// combine joins the types of a list's members; a lone value counts as a list of one.
func combine(list gjson.Result, operator string, typeOf func(gjson.Result) string) string {
	var types []string
	for _, member := range list.Array() {
		types = append(types, typeOf(member))
	}
	if types == nil {
		return "never"
	}
	return strings.Join(types, operator)
}

func grouped(expression string) string {
	if strings.Contains(expression, " | ") || strings.Contains(expression, " & ") {
		return "(" + expression + ")"
	}
	return expression
}

func propertyName(name string) string {
	plain := name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && r != '$' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	if plain {
		return name
	}
	return strconv.Quote(name)
}
