package compact

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// What follows is copied into a summary by the program, so that it does not depend on the model.

const mostFilesListed = 200

// fileLists is Pi's details of a compaction.
type fileLists struct {
	Read     []string `json:"readFiles"`
	Modified []string `json:"modifiedFiles"`
}

// touchedFiles gathers the files that calls read or changed, with those of an earlier compaction.
func touchedFiles(log *session.Log, items []session.Item) fileLists {
	modified := map[string]bool{}
	note := func(changed bool, paths ...string) {
		for _, path := range paths {
			modified[path] = modified[path] || changed
		}
	}
	if first := items[0].Entry; first.Type == session.TypeCompaction {
		var earlier fileLists
		if record, err := log.Record(first); err == nil && json.Unmarshal(record.Details, &earlier) == nil {
			note(false, earlier.Read...)
			note(true, earlier.Modified...)
		}
	}
	paths := map[string]string{} // by call id
	for _, item := range items {
		m := item.Message
		for _, call := range m.ToolCalls() {
			paths[call.ID] = gjson.GetBytes(call.Arguments, "path").Str
		}
		if path := paths[m.ToolCallID]; path != "" && !m.IsError && slices.Contains([]string{"read", "write", "edit"}, m.ToolName) {
			note(m.ToolName != "read", path)
		}
	}
	lists := fileLists{Read: []string{}, Modified: []string{}}
	for _, path := range slices.Sorted(maps.Keys(modified)) {
		if modified[path] {
			lists.Modified = append(lists.Modified, path)
		} else {
			lists.Read = append(lists.Read, path)
		}
	}
	return lists
}

func (f fileLists) String() string {
	return listFiles("read-files", f.Read) + listFiles("modified-files", f.Modified)
}

func listFiles(tag string, paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	if more := len(paths) - mostFilesListed; more > 0 {
		paths = append(slices.Clone(paths[:mostFilesListed]), fmt.Sprintf("(and %d more)", more))
	}
	return fmt.Sprintf("\n\n<%[1]s>\n%[2]s\n</%[1]s>", tag, strings.Join(paths, "\n"))
}

// openRequests quotes the user's latest message and those that it only amends:
// the ones sent since the model last finished. It leaves out any that stay in
// the context anyway, and amended ones beyond a tenth of the window.
func openRequests(log *session.Log, firstKept *session.Entry, window int) (string, error) {
	var quoted []string
	room := cmp.Or(window, assumedWindow) / 10
	latest := log.LastUserEntry()
	finished := false // a reply here would be a final one: no tool result follows it
	for e := latest; e != nil; e = e.Parent {
		if e.Role != llm.RoleUser && (e.Role != llm.RoleAssistant || !finished) {
			finished = finished && e.Role != llm.RoleToolResult
			continue
		}
		m, err := log.Message(e)
		if err != nil {
			return "", err
		}
		if m.Role == llm.RoleAssistant {
			if m.Failed() {
				continue
			}
			break
		}
		finished = true
		if firstKept != nil && e.Seq >= firstKept.Seq {
			continue
		}
		if room -= llm.Text(m.Content.Text()).EstimateTokens(); room < 0 && e != latest {
			break
		}
		quoted = append(quoted, "\n<user-request>\n"+m.Content.Text()+"\n</user-request>")
	}
	if len(quoted) == 0 {
		return "", nil
	}
	slices.Reverse(quoted)
	return "\n\nThe user's latest request, word for word:" + strings.Join(quoted, ""), nil
}
