package subagent

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// What a notice carries of a result.
const (
	noticeTextChars = 8000
	noticeDataChars = 4000
)

func notice(report subagents.Report) string {
	return fmt.Sprintf("Agent %s (%s) ended %s", report.Address(), report.Label, outcome(report, noticeTextChars, noticeDataChars))
}

// outcome tells how an activation ended and what it left, starting with its state in brackets.
func outcome(report subagents.Report, textChars, dataChars int) string {
	lines := []string{"[" + report.State() + "]"}
	add := func(when bool, line string) {
		if when {
			lines = append(lines, line)
		}
	}
	finished := report.Status == subagents.Completed
	add(report.Error != "", report.Error)
	add(report.StopReason == subagents.HostExit, "pi-dsh exited while it was working, so its task may be half done.")
	add(len(report.Stopped) > 0, "Its own children were stopped with it: "+strings.Join(report.Stopped, ", "))
	add(len(report.Unfinished) > 0, "It ended before its commands did, so their work may be missing: "+strings.Join(report.Unfinished, ", ")+".")
	add(report.Unread > 0, "It had not read "+text.Count(report.Unread, "message")+".")
	add(report.SteeredByUser, "The user sent it instructions of their own.")
	add(report.StoppedByUser, "The user stopped it; do not start it again unless they ask.")
	add(!finished && !report.StoppedByUser && report.Resumable(), "send_message resumes it where it stopped.")
	add(!finished && report.Text != "", "What it last said, which is not a final answer:")
	add(report.Text != "", clipped(report.Text, textChars, report.ResultFile))
	add(report.Data != nil, "Structured result: "+clipped(string(report.Data), dataChars, report.DataFile))
	add(finished && report.Text == "" && report.Data == nil, "It gave no answer.")
	add(report.Worktree != nil || report.Changes != nil, placeNote(report.Record))
	return strings.Join(lines, "\n")
}

func wholeOutcome(report subagents.Report) string { return outcome(report, math.MaxInt, math.MaxInt) }

func clipped(s string, chars int, file string) string {
	short := text.Clip(s, chars)
	if short == s {
		return s
	}
	if file != "" {
		return short + "\n[cut short; all of it is in " + file + "]"
	}
	return short + "\n[cut short; wait_agent gives all of it]"
}

func listLine(r subagents.Record, withParent bool) string {
	line := fmt.Sprintf("%s [%s] %s depth=%d", r.ID, r.Provider, r.State(), r.Depth)
	add := func(key, value string) {
		if value != "" {
			line += " " + key + "=" + value
		}
	}
	if withParent {
		add("parent", r.ParentID)
	}
	add("name", r.Name)
	add("role", string(r.Role))
	add("model", r.Model)
	add("runner", r.Runner)
	if r.Worktree != nil && !r.Worktree.Removed {
		add("branch", r.Worktree.Branch)
	}
	if line += " — " + r.Label; r.Description != "" {
		line += ": " + r.Description
	}
	return line
}

func status(r subagents.Record) string {
	lines := []string{listLine(r, false)}
	add := func(name, value string) {
		if value != "" {
			lines = append(lines, name+": "+value)
		}
	}
	add("parent", r.ParentID)
	add("elapsed", fmt.Sprintf("%ds", (cmp.Or(r.SettledAt, time.Now().UnixMilli())-cmp.Or(r.ActivatedAt, r.CreatedAt))/1000))
	add("turns", fmt.Sprint(r.Turns))
	add("tool calls", fmt.Sprint(r.ToolCalls))
	add("spent", spent(r))
	add("folder", r.Cwd)
	add("session file", r.SessionFile)
	add("error", r.Error)
	if len(r.Activities) > 0 {
		lines = append(lines, "recent activity:\n  "+strings.Join(r.Activities, "\n  "))
	}
	add("structured result", cmp.Or(string(r.ResultData), r.DataFile))
	add("latest text", clipped(cmp.Or(r.LatestText, r.ResultText), noticeTextChars, ""))
	add("whole text", r.ResultFile)
	return strings.Join(lines, "\n")
}

// spent gives tokens where the price is unknown, which is not the same as free.
func spent(r subagents.Record) string {
	switch {
	case r.Cost > 0:
		return fmt.Sprintf("$%.4f", r.Cost)
	case r.Tokens > 0:
		return text.Count(r.Tokens, "token")
	}
	return ""
}
