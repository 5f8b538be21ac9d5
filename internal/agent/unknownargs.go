package agent

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// AnyArgument, in [Tool.Ignores], leaves unknown arguments to the tool.
const AnyArgument = "*"

// ignoredByAll is every tool's [Tool.Ignores].
var ignoredByAll = []string{
	// Remarks, which models add by habit.
	"description", "explanation", "reason", "reasoning", "thought", "comment", "notes", "intent", "purpose", "summary", "title", "justification",
	// Other agents' switches that ask for nothing while false. Any other may, as overwrite and case_sensitive do.
	"append=false", "replace_all=false", "merge=false", "recursive=false", "multiline=false", "case_insensitive=false", "ignore_case=false", "-i=false",
	"run_in_background=false", "is_background=false", "background=false", "requires_approval=false", "dangerously_disable_sandbox=false",
	"dry_run=false", "with_escalated_permissions=false",
}

// refuseUnknownArguments stops a call that would succeed while it ignored a part of what was asked, such as append or cwd.
// It names them all, so that the next call can be right.
func refuseUnknownArguments(call *Call) error {
	tool, args := call.Tool, gjson.ParseBytes(call.Args)
	if tool.Foreign || slices.Contains(tool.Ignores, AnyArgument) {
		return nil
	}
	var faults []string
	check := func(where, schemaPath string, objects ...gjson.Result) {
		if names := tool.unknownArguments(gjson.GetBytes(tool.Schema, schemaPath), args, objects); len(names) > 0 {
			shown := gjson.GetBytes(tool.Spec().Parameters, schemaPath+".properties.@keys")
			faults = append(faults, fmt.Sprintf("%s has no argument %s; it takes %s", where, strings.Join(names, " or "), shown.Raw))
		}
	}
	check(call.Name, "@this", args)
	for key, value := range args.ForEach {
		// An item of another tool's list, such as a todo, often has an id that does no harm.
		if tool.Effect == ChangesFiles && value.IsArray() {
			check("an item of "+key.Str, "properties."+gjson.Escape(key.Str)+".items", value.Array()...)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New("nothing was run, because " + strings.Join(faults, ", and "))
}

// unknownArguments gives, in quotes, the keys of objects that their schema lacks and that may ask for something.
func (t *Tool) unknownArguments(schema, args gjson.Result, objects []gjson.Result) (names []string) {
	declared := schema.Get("properties").Map()
	if len(declared) == 0 { // some servers make the model give such a tool a dummy
		return nil
	}
	for _, object := range objects {
		if !object.IsObject() {
			continue
		}
		for key, value := range object.ForEach {
			if _, known := declared[key.Str]; known || t.mayIgnore(key.Str, value) {
				continue
			}
			repeats := repeatsRequired(value, object, schema) || repeatsRequired(value, args, gjson.ParseBytes(t.Schema))
			if name := strconv.Quote(key.Str); !repeats && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// repeatsRequired reports whether value is the text of a required argument over again, as a file_path beside the path is.
func repeatsRequired(value, object, schema gjson.Result) bool {
	return value.Type == gjson.String && slices.ContainsFunc(schema.Get("required").Array(), func(name gjson.Result) bool {
		return object.Get(gjson.Escape(name.Str)).Str == value.Str
	})
}

func (t *Tool) mayIgnore(name string, value gjson.Result) bool {
	separators := strings.NewReplacer("_", "", "-", "")
	bare, withValue := separators.Replace(name), separators.Replace(name+"="+value.String())
	return slices.Contains([]string{"null", "0", `""`, "[]", "{}"}, value.Raw) || slices.ContainsFunc(slices.Concat(ignoredByAll, t.Ignores), func(ignored string) bool {
		ignored = separators.Replace(ignored)
		return strings.EqualFold(ignored, bare) || strings.EqualFold(ignored, withValue)
	})
}
