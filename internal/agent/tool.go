package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// Effect says what a tool can do to the world outside the session.
type Effect int

const (
	// Unknown tools are treated as changing things; plan mode refuses them.
	Unknown Effect = iota
	// Harmless tools only read, keep the session's own state, or delegate to calls that are gated in turn.
	Harmless
	// ChangesFiles tools wait for the calls before them in a reply and hold back those after.
	ChangesFiles
	// RunsCommands tools promise to honour [Call.ReadOnly].
	RunsCommands
)

// Exposure says who may call a tool.
type Exposure int

const (
	// Direct tools are declared to the model and callable from programs.
	Direct Exposure = iota
	// ModelOnly tools are out of reach of programs.
	ModelOnly
	// Undeclared tools stay out of the request unless a Declare or Defer hook adds them; programs can call them.
	Undeclared
	// Hidden tools cannot be called at all.
	Hidden
)

// Tool is something that the model, a program or a client can call.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage // of the arguments
	// Returns is the type of a result's Value, if it has one, for programs' declarations.
	Returns  reflect.Type
	Effect   Effect
	Exposure Exposure
	// Sequential calls overlap with no other call of the same reply.
	Sequential bool
	// Detached means that a timeout argument bounds work that outlasts the call, so no guard lowers it.
	Detached bool
	// Unmasks gives the tool the secrets behind the masks in its arguments, as ChangesFiles does.
	Unmasks bool
	// RunsScript says that the arguments hold a command or program, which gets the secrets behind its masks.
	RunsScript bool
	// Ignores names arguments that the schema lacks and that a call may still give, since ignoring them loses nothing.
	// "name=value" allows only that value. Case, "_" and "-" do not matter.
	Ignores []string
	// Program names the other agent product that the tool starts, if it does.
	Program string
	// Foreign marks a tool of an extension or an MCP server.
	Foreign bool
	// Source names the MCP server or the extension that the tool belongs to. A secret that it has shown may go back to it.
	Source string

	// Available, if set, turns the tool off while it is false. It is asked often, so it is cheap.
	Available func() bool
	// Describe, if set, replaces Description in each request. It must give the same text each time.
	// It may ask which tools are offered, so a Declare hook must not call it.
	Describe func() string
	// Prepare may mend arguments before they are validated.
	Prepare func(json.RawMessage) json.RawMessage
	// Destroys, if set, picks the calls that are [Tool.Sequential], because they may take away what another still needs.
	Destroys func(json.RawMessage) bool
	// Path, if set, gives the absolute path that a call is about, as the tool itself will find it.
	Path func(*Call) string
	// OtherNames, if set, gives further tool names under which the user's rules can stop a call.
	OtherNames func(*Call) []string
	// Preview, if set, gives the diff that a call would make, or the error that it would end in.
	Preview func(context.Context, *Call) (diff string, err error)
	// Approve runs after the gates and before any deadline starts, so it may
	// wait for a person. An error denies the call.
	Approve func(context.Context, *Call) error
	// Run does the work. An error becomes an error result, after any content returned with it.
	Run func(context.Context, *Call) (Result, error)

	omissions []omission
}

// omission is arguments that a tool's declaration leaves out for as long as when holds.
type omission struct {
	names []string
	when  func() bool
}

// Omit leaves optional arguments out of the tool's declaration while when holds, or always
// if it is nil. A call may still give them. Call it before the tool is installed.
func (t *Tool) Omit(when func() bool, arguments ...string) {
	names := slices.DeleteFunc(slices.Clone(arguments), func(name string) bool { return !gjson.GetBytes(t.Schema, "properties."+name).Exists() })
	if len(names) > 0 {
		t.omissions = append(t.omissions, omission{names, when})
	}
}

// Spec is the tool as a request declares it.
func (t *Tool) Spec() llm.ToolSpec {
	spec := llm.ToolSpec{Name: t.Name, Description: t.Description, Parameters: t.Schema}
	if t.Describe != nil {
		spec.Description = t.Describe()
	}
	for _, o := range t.omissions {
		if o.when != nil && !o.when() {
			continue
		}
		for _, name := range o.names {
			spec.Parameters, _ = sjson.DeleteBytes(spec.Parameters, "properties."+name) // a plain path always works
		}
	}
	return spec
}

// NewTool makes a tool whose arguments are the struct In; see [SchemaOf].
// A string from run is the result's text, and a [Result] is used as it is. Any
// other value goes to programs, while the model reads its String method, or else its JSON.
// Its Details method, if it has one, gives the result's details.
func NewTool[In, Out any](name, description string, effect Effect, run func(context.Context, *Call, In) (Out, error)) *Tool {
	t := &Tool{Name: name, Description: description, Effect: effect, Schema: SchemaOf[In]()}
	if out := reflect.TypeFor[Out](); out != reflect.TypeFor[string]() && out != reflect.TypeFor[Result]() {
		t.Returns = out
	}
	t.Run = func(ctx context.Context, call *Call) (Result, error) {
		in, err := Args[In](call)
		if err != nil {
			return Result{}, err
		}
		out, err := run(ctx, call, in)
		if result, whole := any(out).(Result); whole || err != nil {
			return result, err
		}
		result, err := resultOf(out)
		if detailed, ok := any(out).(interface{ Details() toolcall.Details }); ok {
			result.Details = detailed.Details()
		}
		return result, err
	}
	return t
}

// ForModelOnly puts the tool out of reach of programs, and returns it.
func (t *Tool) ForModelOnly() *Tool {
	t.Exposure = ModelOnly
	return t
}

func resultOf(out any) (Result, error) {
	switch out := out.(type) {
	case string:
		return TextResult(out), nil
	case fmt.Stringer:
		return Result{Content: llm.Text(out.String()), Value: out}, nil
	}
	encoded, err := llm.Marshal(out)
	return Result{Content: llm.Text(string(encoded)), Value: out}, err
}

// AllTools returns every installed tool, selected or not. Of two with one name
// a foreign one wins, else the later, and it takes the earlier's place.
func (a *Agent) AllTools() []*Tool {
	const usual = 64 // it runs several times a step, so growing would show
	tools, place := make([]*Tool, 0, usual), make(map[string]int, usual)
	for _, p := range a.Packs() {
		for _, t := range p.Tools {
			if i, taken := place[t.Name]; !taken {
				place[t.Name], tools = len(tools), append(tools, t)
			} else if t.Foreign || !tools[i].Foreign {
				tools[i] = t
			}
		}
	}
	return tools
}

// SelectTools replaces the rule that says which tools are on; nil allows all.
func (a *Agent) SelectTools(allow func(*Tool) bool) {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	a.allow = allow
}

// WouldSelect reports whether a tool would be on if it were installed.
func (a *Agent) WouldSelect(t *Tool) bool {
	a.setupMu.Lock()
	allow := a.allow
	a.setupMu.Unlock()
	return allow == nil || allow(t)
}

// Tools returns the tools that are on and that somebody may call.
func (a *Agent) Tools() []*Tool {
	a.setupMu.Lock()
	allow := a.allow
	a.setupMu.Unlock()
	return slices.DeleteFunc(a.AllTools(), func(t *Tool) bool {
		return t.Exposure == Hidden || allow != nil && !allow(t) || t.Available != nil && !t.Available()
	})
}

// CallableTools returns the tools that programs, extensions and clients may call.
func (a *Agent) CallableTools() []*Tool {
	return slices.DeleteFunc(a.Tools(), func(t *Tool) bool { return t.Exposure == ModelOnly })
}

// FindTool returns the tool with a name, or nil.
func FindTool(tools []*Tool, name string) *Tool {
	if i := slices.IndexFunc(tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}
