package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// AnyArgument, in [Tool.Ignores], leaves unknown arguments to the tool.
const AnyArgument = "*"

var (
	// remarks are arguments that models add by habit, and that ask for nothing.
	remarks = []string{"description", "explanation", "reason", "reasoning", "thought", "comment", "intent", "purpose", "summary", "title", "justification"}
	// offByDefault are other agents' switches that ask for nothing while false. Any other may, as overwrite and case_sensitive do.
	offByDefault = []string{
		"append", "replaceall", "merge", "recursive", "multiline", "caseinsensitive", "ignorecase", "i",
		"runinbackground", "isbackground", "background", "requiresapproval", "dangerouslydisablesandbox",
	}
)

// refuseUnknownArgument stops a call that would succeed while it ignored a part of what was asked, such as append or cwd.
func refuseUnknownArgument(call *Call) error {
	if call.Tool.Foreign || slices.Contains(call.Tool.Ignores, AnyArgument) {
		return nil
	}
	path, name := call.Tool.unknownArgument(gjson.ParseBytes(call.Args), "properties")
	if name == "" {
		return nil
	}
	where := call.Name
	if list, nested := strings.CutSuffix(strings.TrimPrefix(path, "properties."), ".items.properties"); nested {
		where = "an item of " + list
	}
	shown := gjson.GetBytes(call.Tool.Spec().Parameters, path+".@keys")
	return fmt.Errorf("nothing was run, because %s has no argument %q; it takes %s", where, name, shown.Raw)
}

// unknownArgument looks for one in an object whose properties the schema has at path, and gives the path that lacks it.
func (t *Tool) unknownArgument(object gjson.Result, path string) (lacking, name string) {
	declared := gjson.GetBytes(t.Schema, path).Map()
	if len(declared) == 0 { // some servers make the model give such a tool a dummy
		return "", ""
	}
	for key, value := range object.ForEach {
		if _, known := declared[key.Str]; !known && !t.mayIgnore(key.Str, value) {
			return path, key.Str
		}
		// An item of another tool's list, such as a todo, often has an id that does no harm.
		if t.Effect != ChangesFiles || !value.IsArray() {
			continue
		}
		for _, item := range value.Array() {
			if lacking, name = t.unknownArgument(item, path+"."+gjson.Escape(key.Str)+".items.properties"); name != "" {
				return lacking, name
			}
		}
	}
	return "", ""
}

func (t *Tool) mayIgnore(name string, value gjson.Result) bool {
	if slices.Contains(remarks, name) || slices.Contains(t.Ignores, name) {
		return true
	}
	if value.Type == gjson.False {
		return slices.Contains(offByDefault, strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name)))
	}
	return slices.Contains([]string{"null", "0", `""`, "[]", "{}"}, value.Raw)
}
