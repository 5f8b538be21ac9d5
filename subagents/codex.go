package subagents

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/sandbox"
)

func (p *product) runCodex(ctx context.Context, task string) (string, error) {
	if err := p.checkSelfConfined(); err != nil {
		return "", err
	}
	argv := slices.Concat([]string{cmp.Or(p.entry.Command, "codex")}, p.entry.Args, []string{"exec", "--json", "--ephemeral", "--skip-git-repo-check"})
	switch permission := cmp.Or(p.entry.Permission, "never"); {
	case permission == "never":
		argv = append(argv, "--sandbox="+string(p.mode), `--config=approval_policy="never"`)
	case p.mode == sandbox.FullAccess && (permission == "approve-for-me" || permission == "dangerously-bypass-approvals-and-sandbox"):
		// Each of these can leave any sandbox, and Codex takes neither together with --sandbox.
		argv = append(argv, "--"+permission)
	default:
		return "", p.refuse("permission=" + permission)
	}
	if p.entry.Model != "" {
		argv = append(argv, "--model="+p.entry.Model)
	}
	return p.runOnce(ctx, append(argv, "-"), task, p.readCodex)
}

// readCodex passes over error events and items, which also announce retries and warnings.
func (p *product) readCodex(event gjson.Result, v *verdict) {
	switch item := event.Get("item.type").Str; event.Get("type").Str {
	case "item.started":
		if item == "command_execution" {
			v.running[event.Get("item.id").Str] = event.Get("item.command").Str
		}
		// What it said before a call is no answer. The call's start counts, since it may end after the answer.
		if item != "todo_list" && item != "reasoning" {
			v.answer = ""
		}
	case "item.completed":
		delete(v.running, event.Get("item.id").Str)
		if item == "file_change" { // some versions report no start for it
			v.answer = ""
		}
		if item == "agent_message" {
			v.answer = event.Get("item.text").Str
			p.noteText(v.answer)
		} else if item != "reasoning" && item != "error" {
			p.noteCall(item)
		}
	case "turn.completed":
		v.finished, v.cut = true, v.running
		p.note(func(progress *Progress) {
			progress.Tokens += int(event.Get("usage.input_tokens").Int() + event.Get("usage.output_tokens").Int())
		})
	case "turn.failed":
		v.category = categoryProductError
	}
}
