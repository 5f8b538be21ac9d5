package acp

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
)

// progressBytes bounds a progress report, each of which repeats the one before.
const progressBytes = 8 << 10

func toolKind(name string) string {
	switch name {
	case "read":
		return "read"
	case "write", "edit":
		return "edit"
	case "grep", "find", "ls":
		return "search"
	case "bash", "bash_persistent", "run_code", "workflow", "terminal_open", "terminal_send":
		return "execute"
	case "web_fetch", "web_search":
		return "fetch"
	case "todo_write":
		return "think"
	case "exit_plan_mode":
		return "switch_mode"
	}
	return "other"
}

func describeCall(id, name string, args json.RawMessage) toolCall {
	call := toolCall{ToolCallID: id, Name: name, Title: strings.TrimSpace(name + " " + toolcall.Subject(args)), Kind: toolKind(name)}
	if json.Valid(args) {
		call.RawInput = args
	}
	return call
}

// startCall puts the reply's id before the call's, because some providers reuse theirs.
func (f *feed) startCall(reply, id, name string, args json.RawMessage) toolCall {
	call := describeCall(reply+"/"+id, name, args)
	call.Status = "in_progress"
	if path := gjson.GetBytes(args, "path").Str; path != "" && (call.Kind == "read" || call.Kind == "edit") {
		line := max(0, int(gjson.GetBytes(args, "offset").Int()))
		call.Locations = []location{{config.ResolvePath(path, f.workspace), line}}
	}
	if f.host.v2 {
		f.send(toolCallUpdate{kind{"tool_call_update"}, call})
	} else {
		f.send(toolCallUpdate{kind{"tool_call"}, call})
	}
	return call
}

func (f *feed) showProgress(id string, partial *api.Result) {
	if call, open := f.calls[id]; open {
		tail := api.Text(text.Tail(partial.Content.Text(), progressBytes))
		f.send(toolCallUpdate{kind{"tool_call_update"}, toolCall{ToolCallID: call.ToolCallID, Content: toolContents(tail)}})
	}
}

func (f *feed) endCall(call toolCall, content api.Content, details json.RawMessage, failed bool) {
	end := toolCall{ToolCallID: call.ToolCallID, Status: "completed", Content: toolContents(content)}
	if failed {
		end.Status = "failed"
	} else if call.Kind == "edit" && len(call.Locations) > 0 {
		shared := toolcall.ReadDetails(details)
		change := edit{path: call.Locations[0].Path, created: shared.Created}
		if _, hunks, found := strings.Cut(shared.Patch, "\n@@"); found {
			change.hunks = "@@" + hunks
		}
		end.Locations = []location{{change.path, shared.FirstChangedLine}}
		if f.host.v2 {
			end.Content = append(end.Content, change.asPatch())
		} else {
			end.Content = append(end.Content, change.asTexts()...)
		}
	}
	f.send(toolCallUpdate{kind{"tool_call_update"}, end})
}

func toolContents(content api.Content) []toolContent {
	contents := []toolContent{}
	for _, b := range blocks(content) {
		b.Text = fenced(b.Text)
		contents = append(contents, toolContent{Type: "content", Content: b})
	}
	return contents
}

// edit is a change to one file. Its hunks are empty when the patch was too large to keep.
type edit struct {
	path, hunks string
	created     bool
}

// asTexts gives version 1 the old and new text of each hunk.
func (e edit) asTexts() []toolContent {
	var diffs []toolContent
	for _, hunk := range strings.Split("\n"+e.hunks, "\n@@")[1:] {
		var before, after strings.Builder
		_, body, _ := strings.Cut(strings.TrimSuffix(hunk, "\n")+"\n", "\n")
		lines := strings.SplitAfter(body, "\n")
		for i, line := range lines[:len(lines)-1] {
			if strings.HasPrefix(lines[i+1], `\`) { // no newline at the end of the file
				line = strings.TrimSuffix(line, "\n")
			}
			if line[0] == ' ' || line[0] == '-' {
				before.WriteString(line[1:])
			}
			if line[0] == ' ' || line[0] == '+' {
				after.WriteString(line[1:])
			}
		}
		diff := toolContent{Type: "diff", Path: e.path, NewText: new(after.String())}
		if !e.created {
			diff.OldText = new(before.String())
		}
		diffs = append(diffs, diff)
	}
	return diffs
}

// asPatch gives version 2 git's format, with absolute paths and no prefixes.
func (e edit) asPatch() toolContent {
	name := gitQuote(e.path)
	operation, from := "modify", "--- "+name
	if e.created {
		operation, from = "add", "new file mode 100644\n--- /dev/null"
	}
	diff := toolContent{Type: "diff", Changes: []fileChange{{operation, e.path}}}
	if e.hunks != "" {
		diff.Patch = patch{"git_patch", fmt.Sprintf("diff --git %[1]s %[1]s\n%[2]s\n+++ %[1]s\n%[3]s", name, from, e.hunks)}
	}
	return diff
}

func gitQuote(path string) string {
	var quoted strings.Builder
	for _, c := range []byte(path) {
		switch {
		case c == '"' || c == '\\':
			quoted.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\%03o`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(path) {
		return path
	}
	return `"` + quoted.String() + `"`
}
