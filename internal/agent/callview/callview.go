// Package callview shows a call as the plain command or file access that it comes to,
// so that a gate is not passed by another way to do the same.
package callview

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// View is a call in the terms of Pi's tools and arguments.
type View struct {
	// Tool and Argument are Pi's names, and Own is the call's name for that argument.
	Tool, Argument, Own string
	// The argument is shown between Before and After.
	Before, Value, After string
	// AlsoAsItself shows gates the call under its own name first, since Pi's tool is only a likeness.
	AlsoAsItself bool

	// takesTimeout says that the tool has the timeout argument of Pi's bash, in seconds.
	takesTimeout bool
}

// Of gives false for a call that needs no translation. Handlers take base for the working folder.
func Of(call *agent.Call, base string, typing *TypedLines) (View, bool) {
	if call.Tool.Foreign {
		return View{}, false
	}
	arg := func(name string) string { return gjson.GetBytes(call.Args, name).Str }
	dir := call.Agent.Workspace()
	v := View{Tool: "bash", Argument: "command", Own: "command"}
	switch name := call.Name; {
	case name == "bash" || name == "pwsh":
		dir, v.takesTimeout = config.ResolvePath(arg("workdir"), dir), true
	case name == "bash_persistent" || name == "pwsh_persistent":
	case name == "terminal_send":
		v.Own, v.Before, v.After = "input", typing.line(arg("terminal_id")), typedKeys(call.Args)
		if v.Value = arg("input"); v.Value+v.After == "" && !gjson.GetBytes(call.Args, "enter").Bool() && !gjson.GetBytes(call.Args, "input").Exists() {
			return v, false // it only waits
		}
		return v, v.Before+v.Value+v.After != ""
	case name == "run_code" && (arg("backend") == "node" || arg("backend") == "python"):
		program := map[string]string{"node": "node", "python": "python3"}[arg("backend")]
		v.Own, v.Before, v.After, v.AlsoAsItself = "code", program+" - <<'PROGRAM'\n", "\nPROGRAM", true
	case name == "web_fetch":
		v.Own, v.Before, v.After, v.AlsoAsItself = "url", "curl '", "'", true
	case call.Tool.Program != "":
		dir = config.ResolvePath(arg("cwd"), dir)
		v.Own, v.Before, v.After, v.AlsoAsItself = "task", call.Tool.Program+" <<'TASK'\n", "\nTASK", true
	case name == "read_image":
		return pathView("read", "file_path", arg("file_path"), dir, base), true
	case name == "read" || name == "write" || name == "edit" || name == "grep" || name == "find" || name == "ls":
		return pathView(name, "path", arg("path"), dir, base), dir != base
	default:
		return v, false
	}
	if strings.HasPrefix(call.Name, "pwsh") {
		v.Tool = "powershell"
	}
	if v.Value = arg(v.Own); dir != base {
		v.Before = "cd " + shellWord(dir) + " && " + v.Before
	}
	return v, v.Tool != call.Name || v.Before != ""
}

// pathView makes a path absolute if the caller does not work in base.
func pathView(tool, own, path, dir, base string) View {
	if dir != base {
		path = config.ResolvePath(strings.TrimPrefix(path, "@"), dir)
	}
	return View{Tool: tool, Argument: "path", Own: own, Value: path}
}

func shellWord(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || strings.ContainsRune("!\"#$&'()*;<>?[\\]`{|}~", r) }) {
		return "'" + strings.ReplaceAll(filepath.Clean(path), "'", `'\''`) + "'"
	}
	return path
}

// Show returns the arguments in Pi's terms. Validation has made them an object, so no edit can fail.
func (v View) Show(args json.RawMessage) json.RawMessage {
	if v.Own != v.Argument && !v.AlsoAsItself {
		args, _ = sjson.DeleteBytes(args, v.Own)
	}
	args, _ = sjson.SetBytes(args, v.Argument, v.Before+v.Value+v.After)
	return args
}

// TakeBack turns arguments that a handler has changed into the call's own.
func (v View) TakeBack(changed json.RawMessage) (json.RawMessage, error) {
	shown := gjson.GetBytes(changed, v.Argument).Str
	value, begins := strings.CutPrefix(shown, v.Before)
	value, ends := strings.CutSuffix(value, v.After)
	if !begins || !ends {
		if v.Own != "command" {
			return nil, errors.New("an extension rewrote this call as a shell command, which this tool cannot run; use bash")
		}
		value = shown // its cd is to an absolute path, so it may run twice
	}
	changed, _ = sjson.DeleteBytes(changed, v.Argument)
	if timeout := gjson.GetBytes(changed, "timeout"); timeout.Exists() && !v.takesTimeout {
		changed, _ = sjson.DeleteBytes(changed, "timeout")
		if !v.AlsoAsItself { // a limit for commands is not meant for a program or an agent
			changed, _ = sjson.SetBytes(changed, "timeout_seconds", timeout.Float()) // validation gives it the tool's own unit
		}
	}
	if value == "" && v.Value == "" {
		return changed, nil
	}
	return sjson.SetBytes(changed, v.Own, value)
}

// TypedLines remembers what has been typed into each terminal since its last
// Enter, so that a gate sees a command whole although it comes in pieces.
type TypedLines struct {
	mu   sync.Mutex
	open map[string]string
}

func (t *TypedLines) line(terminal string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[terminal]
}

// Note takes the arguments of a terminal_send that the gates have allowed.
func (t *TypedLines) Note(args json.RawMessage) {
	var in struct {
		ID    string   `json:"terminal_id"`
		Input *string  `json:"input"`
		Enter *bool    `json:"enter"`
		Keys  []string `json:"keys"`
	}
	_ = json.Unmarshal(args, &in) // they have been validated
	t.mu.Lock()
	defer t.mu.Unlock()
	line := t.open[in.ID] + *cmp.Or(in.Input, new(""))
	if *cmp.Or(in.Enter, new(in.Input != nil && len(in.Keys) == 0)) {
		line += "\n"
	}
	line += keysAsText(in.Keys)
	// After a backslash the shell goes on with the same command.
	line = strings.ReplaceAll(line, "\\\n", "")
	line = strings.ReplaceAll(line, "<Ctrl-C>", "\n")
	line = line[strings.LastIndexAny(line, "\r\n")+1:]
	if t.open == nil {
		t.open = map[string]string{}
	}
	t.open[in.ID] = line
}

// typedKeys gives what a terminal_send types after its input, without a last Enter.
func typedKeys(args json.RawMessage) string {
	var keys []string
	for _, key := range gjson.GetBytes(args, "keys").Array() {
		keys = append(keys, key.Str)
	}
	text := strings.TrimRight(keysAsText(keys), "\n")
	if text != "" && gjson.GetBytes(args, "enter").Bool() {
		return "\n" + text
	}
	return text
}

// keysAsText writes a key that is no character by its name, as in <Up>.
func keysAsText(keys []string) string {
	var text strings.Builder
	for _, key := range keys {
		switch name := strings.ToLower(key); {
		case utf8.RuneCountInString(key) == 1:
			text.WriteString(key)
		case name == "space":
			text.WriteString(" ")
		case name == "enter" || name == "return":
			text.WriteString("\n")
		case name == "ctrl-c":
			text.WriteString("<Ctrl-C>")
		default:
			text.WriteString("<" + key + ">")
		}
	}
	return text.String()
}
