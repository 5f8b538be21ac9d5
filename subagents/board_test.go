package subagents_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/subagents"
)

// play applies steps such as "ann claim 1" or "lead edit 1 task-2" to a board on
// which ann has created task-1, and the lead task-2, which task-1 blocks.
func play(t *testing.T, steps string) (subagents.Board, error) {
	board, _ := subagents.Board{}.Create("ann", subagents.TaskFields{Subject: new("first")}, 2)
	board, err := board.Create(subagents.Lead, subagents.TaskFields{Subject: new("second"), BlockedBy: []string{"task-1"}}, 2)
	for step := range strings.SplitSeq(steps, ", ") {
		if err != nil {
			t.Fatalf("before %q: %v", step, err)
		}
		words := strings.Fields(step)
		task, _ := board.Find("task-" + words[2])
		change := subagents.TaskChange{ID: "task-" + words[2], Revision: task.Revision, Action: words[1]}
		if len(words) > 3 {
			change.Owner, change.BlockedBy, change.Subject = words[3], words[3:], new("edited")
		}
		before, old := fmt.Sprint(board), board
		if board, err = board.Update(words[0], change); fmt.Sprint(old) != before {
			t.Fatalf("%q changed the old board", step)
		}
	}
	return board, err
}

func TestBoardRules(t *testing.T) {
	for steps, want := range map[string]string{
		"bob claim 1": "in_progress@bob/2 pending@/1",
		"bob claim 2": "blocked by task-1",
		"bob claim 1, bob complete 1, ann claim 2":  "completed@bob/3 in_progress@ann/2",
		"bob claim 1, ann claim 1":                  "belongs to bob",
		"bob claim 1, bob claim 1":                  "it is in_progress",
		"bob claim 1, ann release 1":                "only its owner",
		"bob claim 1, lead release 1":               "pending@/3",
		"bob complete 1":                            "only its owner",
		"lead complete 1, lead complete 1":          "completed already",
		"bob claim 1, bob complete 1, ann reopen 1": "pending@bob/4",
		"ann reopen 1":                              "not completed",
		"lead assign 1 bob, lead assign 2 ann":      "in_progress@bob/2 pending@ann/2",
		"lead assign 1":                             "give its owner",
		"ann assign 1 ann":                          "only the lead",
		"bob edit 1 task-2":                         "cycle",
		"bob edit 1 task-1":                         "cycle",
		"bob edit 1 task-9":                         "no task",
		"bob delete 1":                              "only its creator",
		"ann delete 1, bob claim 2":                 "blocked by task-1",
		"ann delete 1, bob edit 2 task-1":           "was deleted",
		"lead delete 1, ann claim 1":                "was deleted",
	} {
		board, err := play(t, steps)
		got := fmt.Sprint(err)
		for _, task := range board {
			got += fmt.Sprintf(" %s@%s/%d", task.Status, task.Owner, task.Revision)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestWriteScopes(t *testing.T) {
	inProgress := func(scopes ...string) (board subagents.Board, err error) {
		for i, scope := range scopes {
			if board, err = board.Create("ann", subagents.TaskFields{Subject: new("work"), WriteScopes: []string{scope}}, 9); err != nil {
				return nil, err
			}
			board, err = board.Update("ann", subagents.TaskChange{ID: board[i].ID, Revision: 1, Action: "claim"})
		}
		return board, err
	}
	board, err := inProgress("src/api/", "./src/api/v1", "src/apiary")
	if want := []string{"write scope src/api overlaps src/api/v1 of task-2 (@ann)"}; err != nil || !reflect.DeepEqual(board.Overlaps(board[0]), want) {
		t.Errorf("board %v, %v; want the warning %q", board, err, want)
	}
	for _, scope := range []string{"", "/etc", "../up", "a/../b"} {
		if _, err := inProgress(scope); err == nil {
			t.Errorf("the scope %q was accepted", scope)
		}
	}
}
