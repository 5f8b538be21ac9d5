package extension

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

// view is a call as a handler written for Pi understands it. Such a gate checks
// Pi's tools and arguments, and must not be passed by another way to do the same.
type view struct {
	// tool and argument are Pi's names, and own is the call's name for that argument.
	tool, argument, own string
	// The argument is shown between before and after.
	before, value, after string
	// alsoAsItself shows gates the call under its own name first, since Pi's tool is only a likeness.
	alsoAsItself bool
}

// viewOf gives false for a call that needs no translation. Handlers take base for the working folder.
func (b *Binding) viewOf(call *agent.Call, base string) (view, bool) {
	if call.Tool.Foreign {
		return view{}, false
	}
	arg := func(name string) string { return gjson.GetBytes(call.Args, name).Str }
	dir := call.Agent.Workspace()
	v := view{tool: "bash", argument: "command", own: "command"}
	switch name := call.Name; {
	case name == "bash" || name == "pwsh":
		dir = config.ResolvePath(arg("workdir"), dir)
	case name == "bash_persistent" || name == "pwsh_persistent":
	case name == "terminal_send":
		v.own, v.before, v.after = "input", b.typing.line(arg("terminal_id")), typedKeys(call.Args)
		if v.value = arg("input"); v.value+v.after == "" && !gjson.GetBytes(call.Args, "enter").Bool() && !gjson.GetBytes(call.Args, "input").Exists() {
			return v, false // it only waits
		}
		return v, v.before+v.value+v.after != ""
	case name == "run_code" && (arg("backend") == "node" || arg("backend") == "python"):
		program := map[string]string{"node": "node", "python": "python3"}[arg("backend")]
		v.own, v.before, v.after, v.alsoAsItself = "code", program+" - <<'PROGRAM'\n", "\nPROGRAM", true
	case name == "web_fetch":
		v.own, v.before, v.after, v.alsoAsItself = "url", "curl '", "'", true
	case call.Tool.Program != "":
		dir = config.ResolvePath(arg("cwd"), dir)
		v.own, v.before, v.after, v.alsoAsItself = "task", call.Tool.Program+" <<'TASK'\n", "\nTASK", true
	case name == "read_image":
		return pathView("read", "file_path", arg("file_path"), dir, base), true
	case name == "read" || name == "write" || name == "edit" || name == "grep" || name == "find" || name == "ls":
		return pathView(name, "path", arg("path"), dir, base), dir != base
	default:
		return v, false
	}
	if strings.HasPrefix(call.Name, "pwsh") {
		v.tool = "powershell"
	}
	if v.value = arg(v.own); dir != base {
		v.before = "cd " + shellWord(dir) + " && " + v.before
	}
	return v, v.tool != call.Name || v.before != ""
}

// pathView makes a path absolute if the caller does not work in base.
func pathView(tool, own, path, dir, base string) view {
	if dir != base {
		path = config.ResolvePath(strings.TrimPrefix(path, "@"), dir)
	}
	return view{tool: tool, argument: "path", own: own, value: path}
}

func shellWord(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || strings.ContainsRune("!\"#$&'()*;<>?[\\]`{|}~", r) }) {
		return "'" + strings.ReplaceAll(filepath.Clean(path), "'", `'\''`) + "'"
	}
	return path
}

// show returns the arguments in Pi's terms. Validation has made them an object, so no edit can fail.
func (v view) show(args json.RawMessage) json.RawMessage {
	if v.own != v.argument && !v.alsoAsItself {
		args, _ = sjson.DeleteBytes(args, v.own)
	}
	args, _ = sjson.SetBytes(args, v.argument, v.before+v.value+v.after)
	return args
}

// takeBack turns arguments that a handler has changed into the call's own.
func (v view) takeBack(changed json.RawMessage) (json.RawMessage, error) {
	shown := gjson.GetBytes(changed, v.argument).Str
	value, begins := strings.CutPrefix(shown, v.before)
	value, ends := strings.CutSuffix(value, v.after)
	if !begins || !ends {
		if v.own != "command" {
			return nil, errors.New("an extension rewrote this call as a shell command, which this tool cannot run; use bash")
		}
		value = shown // its cd is to an absolute path, so it may run twice
	}
	changed, _ = sjson.DeleteBytes(changed, v.argument)
	if value == "" && v.value == "" {
		return changed, nil
	}
	return sjson.SetBytes(changed, v.own, value)
}

// typedLines remembers what has been typed into each terminal since its last
// Enter, so that a gate sees a command whole although it comes in pieces.
type typedLines struct {
	mu   sync.Mutex
	open map[string]string
}

func (t *typedLines) line(terminal string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[terminal]
}

// note takes the arguments of a terminal_send that the gates have allowed.
func (t *typedLines) note(args json.RawMessage) {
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
	line = line[strings.LastIndexAny(line, "\r\n")+1:]
	if _, rest, interrupted := strings.Cut(line, "<Ctrl-C>"); interrupted {
		line = rest
	}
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
