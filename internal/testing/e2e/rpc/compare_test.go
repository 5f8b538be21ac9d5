package rpc_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// private reports whether a message, entry or command is one that only one of the programs has.
func private(item gjson.Result) bool {
	return item.Get("role").Str == "system" || item.Get("message.role").Str == "system" || // Pi stores its system prompt
		strings.HasPrefix(item.Get("customType").Str, "pi-dsh/") ||
		item.Get("sourceInfo.source").Str == "builtin" || item.Get("sourceInfo.source").Str == "inline"
}

// normalise removes what depends on timing: how a text is cut into deltas, progress, and where
// the records that come beside a run fall among its own. Those are moved to the end, by type.
func normalise(records []gjson.Result, scenario string) (kept []gjson.Result) {
	records = slices.DeleteFunc(records, private)
	beside := map[string][]gjson.Result{}
	for i, r := range records {
		const delta = "assistantMessageEvent.delta"
		kind, last := r.Get("type").Str, len(kept)-1
		switch {
		case kind == "tool_execution_update":
		case scenario == "abort" && r.Get("assistantMessageEvent.type").Str == "text_end": // ours leaves a stopped block open
		case scenario == "retry" && !strings.HasPrefix(kind, "auto_retry"): // Pi ends a run before each retry
		case kind == "extension_error", kind == "entry_appended":
			beside[kind] = append(beside[kind], r)
		case kind == "queue_update" && records[i+1].Get("type").Str != "response":
			beside[kind] = []gjson.Result{r}
		case r.Get(delta).Exists() && kept[last].Get(delta).Exists():
			joined, _ := sjson.Set(r.Raw, delta, kept[last].Get(delta).Str+r.Get(delta).Str) // the path is well formed
			kept[last] = gjson.Parse(joined)
		default:
			kept = append(kept, r)
		}
	}
	return slices.Concat(kept, beside["extension_error"], beside["entry_appended"], beside["queue_update"])
}

// outline names each record.
func outline(records []gjson.Result) (names []string) {
	for _, r := range records {
		name := r.Get("type").Str
		for _, detail := range []string{"command", "method", "message.role", "assistantMessageEvent.type"} {
			if value := r.Get(detail).Str; value != "" {
				name += ":" + value
			}
		}
		names = append(names, name)
	}
	return names
}

// varying are the places whose values differ from run to run, or are each program's own words. Their types must agree.
var varying = regexp.MustCompile(strings.Join([]string{
	`\.(timestamp|labelTimestamp|durationMs|parentId|entryId|leafId|targetId|sessionId|sessionFile|firstKeptEntryId|baseUrl|responseId|toolCallId)$`,
	`(^extension_ui_request.*|entry|entries|toolCall|content|assistantMessageEvent)\.id$`,
	`\.(errorMessage|finalError)$`,
}, "|"))

// excused are the places where pi-dsh is known to differ. docs/rpc.md tells users of those that they may meet.
var excused = regexp.MustCompile(strings.Join([]string{
	`\.durationMs$|\.usage\.(reasoning|cost\.totalFromProvider)$|\.structuredContent$`,                                               // optional in Pi's types
	`^message_start:assistant\.message\.(errorMessage|stopReason|thinkingLevel|responseId|content|usage)$|^message_update.*\.usage$`, // Pi's reply may be further on by the time that it is written
	`^auto_retry_start\.(delayMs|maxAttempts)$`,
	`^(compaction_end\.result|response:compact\.data)\.(summary|estimatedTokensAfter|usage)$`,
	`\.(messageCount|totalMessages)$`,    // Pi counts its system prompt
	`^response:export_html\.data\.path$`, // ours is absolute
	`\.sourceInfo\.(source|origin|baseDir)$`,
}, "|"))

// differences lists what a client of Pi's would miss in ours, or find changed. It may have more fields.
func differences(place string, pi, ours gjson.Result) (found []string) {
	switch {
	case excused.MatchString(place):
	case pi.Type != ours.Type || pi.IsArray() != ours.IsArray() || pi.Exists() != ours.Exists():
		found = append(found, fmt.Sprintf("%s is %.150s, not %.150s", place, ours.Raw, pi.Raw))
	case strings.HasSuffix(place, ".tree"):
		return differences(place+"Entries", flatten(pi), flatten(ours))
	case pi.IsArray():
		want, got := slices.DeleteFunc(pi.Array(), private), slices.DeleteFunc(ours.Array(), private)
		if len(want) != len(got) {
			return []string{fmt.Sprintf("%s has %d items, not %d: %.150s and %.150s", place, len(got), len(want), ours.Raw, pi.Raw)}
		}
		for i := range want {
			found = append(found, differences(place, want[i], got[i])...)
		}
	case pi.IsObject():
		for key, value := range pi.ForEach {
			found = append(found, differences(place+"."+key.Str, value, ours.Get(gjson.Escape(key.Str)))...)
		}
	case pi.Type == gjson.Number && math.Abs(pi.Num-ours.Num) < 1e-12:
	case strings.TrimSpace(pi.String()) != strings.TrimSpace(ours.String()) && !varying.MatchString(place):
		found = append(found, fmt.Sprintf("%s is %.150s, not %.150s", place, ours.Raw, pi.Raw))
	}
	return found
}

// flatten lists a tree's nodes from the top, since private entries make one tree deeper than the other.
func flatten(tree gjson.Result) gjson.Result {
	var nodes []string
	for queue := tree.Array(); len(queue) > 0; queue = append(queue[1:], queue[0].Get("children").Array()...) {
		if !private(queue[0].Get("entry")) {
			nodes = append(nodes, queue[0].Get("{entry,label,labelTimestamp}").Raw)
		}
	}
	return gjson.Parse("[" + strings.Join(nodes, ",") + "]")
}
