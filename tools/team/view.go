package team

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const widgetRows = 6

func describe(board subagents.Board, task subagents.Task) string {
	head := fmt.Sprintf("%s [%s]", task.ID, task.Status)
	if task.Owner != "" {
		head += " @" + task.Owner
	}
	if head += fmt.Sprintf(" rev=%d", task.Revision); board.Ready(task) {
		head += " READY"
	}
	lines := []string{head + " — " + text.OneLine(task.Subject)}
	add := func(name string, values ...string) {
		if joined := strings.Join(values, ", "); joined != "" {
			lines = append(lines, name+strings.ReplaceAll(joined, "\n", "\n  "))
		}
	}
	add("", task.Description)
	add("blocked by: ", task.BlockedBy...)
	add("write scopes: ", task.WriteScopes...)
	for _, overlap := range board.Overlaps(task) {
		add("warning: ", overlap)
	}
	return strings.Join(lines, "\n  ")
}

func describeAll(board subagents.Board) string {
	var parts []string
	for _, task := range board.Undeleted() {
		parts = append(parts, describe(board, task))
	}
	return cmp.Or(strings.Join(parts, "\n"), "No tasks.")
}

func (t *Team) widget() agent.Widget {
	w := agent.Widget{ID: "team", Title: "Team tasks", Rank: rank.Team, Rows: widgetRows}
	board := t.board()
	for _, task := range board.Undeleted() {
		item := agent.Item{ID: task.ID, Text: task.ID + " " + text.OneLine(task.Subject), Tone: api.Pending, Detail: func() string { return describe(board, task) }}
		if task.Owner != "" {
			item.Note = "@" + task.Owner
		}
		switch {
		case task.Status == subagents.TaskCompleted:
			item.Tone, item.Past = api.Done, true
		case task.Status == subagents.TaskInProgress:
			item.Tone = api.Active
		case !board.Ready(task):
			item.Note = strings.TrimSpace(item.Note + " after " + strings.Join(board.Waiting(task), ", "))
		}
		w.Items = append(w.Items, item)
	}
	return w
}
