package subagents

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Errors of the task board.
var (
	ErrStaleRevision = errors.New("TEAM_TASK_STALE_REVISION")
	ErrTaskLimit     = errors.New("TEAM_TASK_LIMIT")
)

const (
	maxSubjectChars     = 500
	maxDescriptionChars = 20000
	maxScopes           = 256
	maxScopeBytes       = 4096
)

// TaskStatus is where a task stands.
type TaskStatus string

// The statuses of a task. A deleted one stays as a tombstone, so its id is never reused.
const (
	TaskPending    TaskStatus = "pending"
	TaskInProgress TaskStatus = "in_progress"
	TaskCompleted  TaskStatus = "completed"
	TaskDeleted    TaskStatus = "deleted"
)

// Task is one piece of a team's work. Members are named by teammate name, or [Lead].
type Task struct {
	ID          string     `json:"id"`
	Subject     string     `json:"subject"`
	Description string     `json:"description"`
	Status      TaskStatus `json:"status"`
	Owner       string     `json:"owner,omitempty"`
	BlockedBy   []string   `json:"blockedBy"`
	WriteScopes []string   `json:"writeScopes"`
	Revision    int        `json:"revision"`
	CreatedBy   string     `json:"createdBy"`
	CreatedAt   int64      `json:"createdAt"`
	UpdatedAt   int64      `json:"updatedAt"`
}

// Board is a team's tasks. Its methods return a new board and leave the old one
// as it is, so a refused change leaves no trace; the caller makes each step atomic.
type Board []Task

// TaskFields are what creating or editing a task sets. A nil field is left alone.
type TaskFields struct {
	Subject, Description   *string
	BlockedBy, WriteScopes []string
}

// TaskChange is one action on a task, valid only at Revision.
type TaskChange struct {
	ID       string
	Revision int
	// Action is claim, release, complete, reopen, assign, edit or delete.
	Action string
	Owner  string
	TaskFields
}

// Find returns an undeleted task.
func (b Board) Find(id string) (Task, error) {
	switch i := b.index(id); {
	case i < 0:
		return Task{}, fmt.Errorf("there is no task %q; list the tasks to see their ids", id)
	case b[i].Status == TaskDeleted:
		return Task{}, fmt.Errorf("%s was deleted", id)
	default:
		return b[i], nil
	}
}

func (b Board) index(id string) int {
	return slices.IndexFunc(b, func(t Task) bool { return t.ID == id })
}

// Undeleted returns the tasks that are not tombstones.
func (b Board) Undeleted() []Task {
	return slices.DeleteFunc(slices.Clone(b), func(t Task) bool { return t.Status == TaskDeleted })
}

// Waiting lists the blockers of a task that are not completed.
func (b Board) Waiting(t Task) []string {
	return slices.DeleteFunc(slices.Clone(t.BlockedBy), func(id string) bool {
		blocker, _ := b.Find(id)
		return blocker.Status == TaskCompleted
	})
}

// Ready reports whether work on a task can begin.
func (b Board) Ready(t Task) bool { return t.Status == TaskPending && len(b.Waiting(t)) == 0 }

// Overlaps warns of other tasks in progress that may write the same files as t, if t is in progress.
func (b Board) Overlaps(t Task) []string {
	var warnings []string
	for _, other := range b {
		if other.ID == t.ID || t.Status != TaskInProgress || other.Status != TaskInProgress {
			continue
		}
		for _, own := range t.WriteScopes {
			if i := slices.IndexFunc(other.WriteScopes, func(s string) bool { return covers(s, own) || covers(own, s) }); i >= 0 {
				warnings = append(warnings, fmt.Sprintf("write scope %s overlaps %s of %s (@%s)", own, other.WriteScopes[i], other.ID, other.Owner))
			}
		}
	}
	return warnings
}

func covers(scope, inner string) bool {
	return scope == "." || scope == inner || strings.HasPrefix(inner, scope+"/")
}

// Create adds a task, which is then the last, if fewer than limit are undeleted.
func (b Board) Create(member string, fields TaskFields, limit int) (Board, error) {
	if len(b.Undeleted()) >= limit {
		return nil, fmt.Errorf("%w: the board holds %d tasks (maxTeamTasks); delete finished ones that block no other", ErrTaskLimit, limit)
	}
	last := 0
	for _, t := range b {
		n, _ := strconv.Atoi(strings.TrimPrefix(t.ID, "task-"))
		last = max(last, n)
	}
	at := now()
	t := Task{
		ID: "task-" + strconv.Itoa(last+1), Status: TaskPending, BlockedBy: []string{}, WriteScopes: []string{},
		Revision: 1, CreatedBy: member, CreatedAt: at, UpdatedAt: at,
	}
	if err := b.edit(&t, fields); err != nil {
		return nil, err
	}
	return append(slices.Clip(b), t), nil
}

// Update applies a change, or fails with [ErrStaleRevision] if somebody else got there first.
func (b Board) Update(member string, change TaskChange) (Board, error) {
	t, err := b.Find(change.ID)
	if err != nil {
		return nil, err
	}
	if t.Revision != change.Revision {
		return nil, fmt.Errorf("%w: %s is at revision %d, not %d; read it again before you decide", ErrStaleRevision, t.ID, t.Revision, change.Revision)
	}
	if err := b.act(&t, member, change); err != nil {
		return nil, fmt.Errorf("cannot %s %s: %w", change.Action, t.ID, err)
	}
	t.Revision, t.UpdatedAt = t.Revision+1, now()
	next := slices.Clone(b)
	next[b.index(t.ID)] = t
	return next, nil
}

func (b Board) act(t *Task, member string, change TaskChange) error {
	if err := t.permits(member, change.Action); err != nil {
		return err
	}
	switch change.Action {
	case "claim":
		if t.Status != TaskPending {
			return fmt.Errorf("it is %s", t.Status)
		}
		if waiting := b.Waiting(*t); len(waiting) > 0 {
			return fmt.Errorf("it is blocked by %s", strings.Join(waiting, ", "))
		}
		t.Status, t.Owner = TaskInProgress, member
	case "release":
		t.Status, t.Owner = TaskPending, ""
	case "complete":
		if t.Status == TaskCompleted {
			return errors.New("it is completed already")
		}
		t.Status = TaskCompleted
	case "reopen":
		if t.Status != TaskCompleted {
			return fmt.Errorf("it is %s, not completed", t.Status)
		}
		t.Status = TaskPending
	case "assign":
		if t.Owner = change.Owner; t.Owner == "" {
			return errors.New("give its owner")
		}
		if b.Ready(*t) {
			t.Status = TaskInProgress
		}
	case "edit":
		return b.edit(t, change.TaskFields)
	case "delete":
		t.Status = TaskDeleted
	default:
		return errors.New("there is no such action")
	}
	return nil
}

func (t *Task) permits(member, action string) error {
	switch {
	case action == "claim" && t.Owner != "" && t.Owner != member:
		return fmt.Errorf("it belongs to %s", t.Owner)
	case member == Lead:
	case (action == "release" || action == "complete") && t.Owner != member:
		return errors.New("only its owner or the lead may")
	case action == "delete" && t.CreatedBy != member:
		return errors.New("only its creator or the lead may")
	case action == "assign":
		return errors.New("only the lead may")
	}
	return nil
}

func (b Board) edit(t *Task, fields TaskFields) error {
	if fields.Subject != nil {
		t.Subject = strings.TrimSpace(*fields.Subject)
	}
	if fields.Description != nil {
		t.Description = *fields.Description
	}
	if t.Subject == "" || utf8.RuneCountInString(t.Subject) > maxSubjectChars {
		return fmt.Errorf("the subject must have 1 to %d characters", maxSubjectChars)
	}
	if utf8.RuneCountInString(t.Description) > maxDescriptionChars {
		return fmt.Errorf("the description may have %d characters at most", maxDescriptionChars)
	}
	var err error
	if fields.BlockedBy != nil {
		if t.BlockedBy, err = b.blockersFor(t.ID, fields.BlockedBy); err != nil {
			return err
		}
	}
	if fields.WriteScopes != nil {
		t.WriteScopes, err = cleanScopes(fields.WriteScopes)
	}
	return err
}

func (b Board) blockersFor(id string, given []string) ([]string, error) {
	blockers, seen := []string{}, map[string]bool{}
	for _, blocker := range given {
		if _, err := b.Find(blocker); err != nil {
			return nil, err
		}
		if b.leadsTo(blocker, id, seen) {
			return nil, fmt.Errorf("waiting for %s would make a cycle", blocker)
		}
		if !slices.Contains(blockers, blocker) {
			blockers = append(blockers, blocker)
		}
	}
	return blockers, nil
}

func (b Board) leadsTo(from, to string, seen map[string]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	t, _ := b.Find(from)
	return slices.ContainsFunc(t.BlockedBy, func(next string) bool { return b.leadsTo(next, to, seen) })
}

func cleanScopes(given []string) ([]string, error) {
	if len(given) > maxScopes {
		return nil, fmt.Errorf("a task may have %d write scopes at most; name their folders", maxScopes)
	}
	scopes := []string{}
	for _, scope := range given {
		scope = strings.TrimSpace(scope)
		if scope == "" || len(scope) > maxScopeBytes || path.IsAbs(scope) || slices.Contains(strings.Split(scope, "/"), "..") {
			return nil, fmt.Errorf(`the write scope %.100q must be a relative path without ".."`, scope)
		}
		if scope = path.Clean(scope); !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes, nil
}
