package extension

import (
	"encoding/json"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// alias shows handlers a tool that Pi lacks as the one of Pi's that does the same.
// A gate written for Pi checks "bash", and must not be passed by another way to run a command.
type alias struct {
	tool string
	// own is the argument that Pi's tool calls theirs.
	own, theirs string
}

func aliasOf(call *agent.Call) (alias, bool) {
	if call.Tool.Foreign {
		return alias{}, false
	}
	var a alias
	switch call.Name {
	case "bash_persistent":
		a = alias{"bash", "command", "command"}
	case "terminal_send":
		a = alias{"bash", "input", "command"}
	case "pwsh", "pwsh_persistent":
		a = alias{"powershell", "command", "command"}
	case "read_image":
		a = alias{"read", "file_path", "path"}
	default:
		return a, false
	}
	return a, gjson.GetBytes(call.Args, a.own).Str != ""
}

func renameArgument(args json.RawMessage, from, to string) json.RawMessage {
	if from == to {
		return args
	}
	// Validation has made args an object, so neither edit can fail.
	renamed, _ := sjson.SetBytes(args, to, gjson.GetBytes(args, from).Value())
	renamed, _ = sjson.DeleteBytes(renamed, from)
	return renamed
}
