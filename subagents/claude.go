package subagents

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/sandbox"
)

func (p *product) runClaudeCode(ctx context.Context, task string) (string, error) {
	if err := p.checkSelfConfined(); err != nil {
		return "", err
	}
	permission, tools := cmp.Or(p.entry.PermissionMode, "dontAsk"), "Read,Grep,Glob"
	if p.mode != sandbox.ReadOnly {
		permission, tools = cmp.Or(p.entry.PermissionMode, "acceptEdits"), tools+",Edit,Write,NotebookEdit"
	}
	needs, known := map[string]sandbox.Mode{
		"dontAsk": sandbox.ReadOnly, "manual": sandbox.ReadOnly, "plan": sandbox.ReadOnly,
		"acceptEdits": sandbox.WorkspaceWrite, "auto": sandbox.FullAccess, "bypassPermissions": sandbox.FullAccess,
	}[permission]
	if !known || needs.Wider(p.mode) {
		return "", p.refuse("permissionMode=" + permission)
	}
	argv := slices.Concat([]string{cmp.Or(p.entry.Command, "claude")}, p.entry.Args, []string{
		"--print", "--output-format=stream-json", "--verbose", "--no-session-persistence", "--permission-prompts=none", "--permission-mode=" + permission,
	})
	if p.entry.Model != "" {
		argv = append(argv, "--model="+p.entry.Model)
	}
	if p.mode != sandbox.FullAccess {
		// --restricted keeps the file tools in the folder, and ignores settings files, whose hooks would run unconfined.
		argv = append(argv, "--restricted", "--strict-mcp-config", "--disable-slash-commands", "--tools="+tools,
			"--disallowedTools=Edit(/"+filepath.Join(p.box.Policy(p.mode).Workspace, ".pi")+"/**)")
	}
	return p.runOnce(ctx, argv, task, p.readClaudeCode)
}

func (p *product) readClaudeCode(event gjson.Result, v *verdict) {
	switch event.Get("type").Str {
	case "assistant":
		// A run that is stopped gives no result, so these stand until one comes. Each block of a reply repeats them.
		if id := event.Get("message.id").Str; id != v.counted {
			v.counted = id
			tokens := sum(event.Get("message.usage.[input_tokens,cache_creation_input_tokens,cache_read_input_tokens,output_tokens]"))
			p.note(func(progress *Progress) { progress.Tokens += tokens })
		}
		for _, block := range event.Get("message.content").Array() {
			if kind := block.Get("type").Str; kind == "tool_use" {
				p.noteCall(block.Get("name").Str)
			} else if kind == "text" && !event.Get("is_api_error_message").Bool() {
				p.noteText(block.Get("text").Str)
			}
		}
	case "system":
		if event.Get("subtype").Str == "background_tasks_changed" {
			v.running = map[string]string{}
			for _, task := range event.Get("tasks").Array() {
				v.running[task.Get("task_id").Str] = task.Get("description").Str
			}
		}
	case "result":
		p.note(func(progress *Progress) {
			progress.Turns, progress.Cost, progress.Tokens = int(event.Get("num_turns").Int()), event.Get("total_cost_usd").Float(), 0
			for _, usage := range event.Get("modelUsage").Map() { // unlike usage, it covers its children and earlier results
				progress.Tokens += sum(usage.Get("[inputTokens,cacheCreationInputTokens,cacheReadInputTokens,outputTokens]"))
			}
		})
		// It gives another result after each background task that ends by itself. That one
		// speaks of the task alone, so it neither replaces an earlier answer nor mends a failure.
		if v.answer != "" {
			v.earlier += v.answer + "\n\n"
		}
		v.answer, v.finished, v.cut = event.Get("result").Str, true, v.running
		switch subtype, stop := event.Get("subtype").Str, event.Get("stop_reason").Str; {
		case strings.HasPrefix(subtype, "error_max_"), stop == "max_tokens":
			v.category = categoryLimit
		case stop == "refusal":
			v.category = categoryRefusal
		case subtype != "success" || event.Get("is_error").Bool():
			v.category = categoryProductError
		case event.Get("num_turns").Int() == 0: // no model was asked, and the text is a hook's or its own
			v.category = categoryRefusal
		}
	}
}

func sum(counts gjson.Result) (total int) {
	for _, count := range counts.Array() {
		total += int(count.Int())
	}
	return total
}
