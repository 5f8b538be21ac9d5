package workflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/subagents"
)

const entryType = "pi-dsh/workflow"

// The ways a run ends.
const (
	completed = "completed"
	failed    = "failed"
	stopped   = "stopped"
)

// change is one stored step of a run: a start or restart, a finished child, or its end.
type change struct {
	Run   string         `json:"run"`
	Start *definition    `json:"start,omitempty"`
	Child *finishedChild `json:"child,omitempty"`
	End   string         `json:"end,omitempty"`
	// Merged is the id of a finished child whose changes are in; GivenUp, of one whose changes never will be.
	// For a child that has no merge, GivenUp is the id of its entry.
	Merged  string `json:"merged,omitempty"`
	GivenUp string `json:"givenUp,omitempty"`
	// Changes are those of the Merged child, for a fork of the session, which has no record of it.
	Changes *subagents.Changes `json:"changes,omitempty"`
}

type finishedChild struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	// Merge is its id, if its value counts only once its changes are merged.
	Merge string `json:"merge,omitempty"`
	// Unmerged is its id, if it left changes that the script did not ask to merge.
	Unmerged string `json:"unmerged,omitempty"`
	// Unfinished names the processes that it had not waited for.
	Unfinished []string `json:"unfinished,omitempty"`
	// Worked is set if it shared the user's files, and they changed while it ran.
	Worked *work `json:"worked,omitempty"`
	// Replaces names the child whose place it took, when that one's repeated check failed.
	Replaces string `json:"replaces,omitempty"`
	// replaced is set if a later child took its place. It answers no call, but that child built on its merge.
	replaced bool
	// number and entryID are those of its entry.
	number  int
	entryID string
	// mergedAt is the number of the later entry that reports the merge, or zero. changes are from that entry.
	mergedAt int
	changes  *subagents.Changes
	// execution is the number of the entry with which the execution that ran it began.
	execution int
	// restoresSince are the user's restores of files since it finished, as by /undo.
	restoresSince []checkpoint.Span
}

// name is what a later entry calls the child when it gives it up or replaces it.
func (c finishedChild) name() string { return cmp.Or(c.Merge, c.entryID) }

// work is how the workspace changed while a child ran, by its doing or that of others.
type work struct {
	From checkpoint.Tree `json:"from"`
	To   checkpoint.Tree `json:"to"`
	// Order is higher for a child of the same execution that began later.
	Order int `json:"order"`
}

func (w *work) span() checkpoint.Span { return checkpoint.Span{From: w.From, To: w.To} }

// summary is a run without its script and results, which are read only to resume it.
type summary struct {
	id, name string
	finished int
	end      string // empty while it runs, and after a crash
}

// runs reads every branch, and forks keep it: what a child cost stays paid.
var runs = session.NewFold(entryType, session.InFile, func(old []summary, c change) []summary {
	next := slices.Clone(old)
	i := slices.IndexFunc(next, func(s summary) bool { return s.id == c.Run })
	if i < 0 {
		i, next = len(next), append(next, summary{id: c.Run})
	}
	switch {
	case c.Start != nil && c.Start.Meta != nil:
		next[i].name, next[i].end = c.Start.Meta.Name, ""
	case c.Child != nil:
		next[i].finished++
	case c.GivenUp != "":
		next[i].finished--
	case c.Merged != "":
	default:
		next[i].end = c.End
	}
	return next
})

// results holds finished children's values by request. Equal requests are
// different children, so each value is used once, in the order they finished.
type results map[string][]finishedChild

func (r results) take(key string) (finishedChild, bool) {
	values := r[key]
	if len(values) == 0 {
		return finishedChild{}, false
	}
	r[key] = values[1:]
	return values[0], true
}

func (r results) count() (n int) {
	for _, values := range r {
		n += len(values)
	}
	return n
}

// recall reads a run's latest definition and its finished children. A damaged
// entry, which the fold reports, costs only itself.
func recall(log *session.Log, id string) (*definition, results, error) {
	var latest *definition
	var children []finishedChild
	var execution int
	var restores []checkpoint.Span
	var restoresBefore []int // for each child
	merged, changes, givenUp := map[string]int{}, map[string]*subagents.Changes{}, map[string]bool{}
	replaced := map[string]bool{}
	for number, e := range log.Entries() {
		if len(children) > 0 && e.CustomType == toolcall.CheckpointType {
			if span, isRestore := restoreIn(log, e); isRestore {
				restores = append(restores, span)
			}
		}
		if !runs.Wants(e) {
			continue
		}
		line, err := log.Raw(e)
		if err != nil {
			return nil, nil, err
		}
		switch c, err := session.Field[change](line, "data"); {
		case err != nil || c.Run != id:
		case c.Start != nil:
			latest, execution = c.Start, number
		case c.Child != nil:
			c.Child.execution, c.Child.number, c.Child.entryID = execution, number, e.ID
			children, restoresBefore = append(children, *c.Child), append(restoresBefore, len(restores))
			replaced[c.Child.Replaces] = true
		case c.Merged != "":
			merged[c.Merged], changes[c.Merged] = number, c.Changes
		case c.GivenUp != "":
			givenUp[c.GivenUp] = true
		}
	}
	finished := results{}
	for i, child := range children {
		child.restoresSince = restores[restoresBefore[i]:]
		child.mergedAt, child.changes = merged[child.Merge], changes[child.Merge]
		child.replaced = replaced[child.name()]
		if !givenUp[child.name()] && (!child.replaced || child.Merge != "") {
			finished[child.Key] = append(finished[child.Key], child)
		}
	}
	if latest != nil {
		return latest, finished, nil
	}
	var known []string
	for _, s := range runs.Get(log) {
		known = append(known, s.id)
	}
	return nil, nil, fmt.Errorf("%s: this session has no workflow run %q; its runs are: [%s]", invalidArgument, id, strings.Join(known, ", "))
}

func restoreIn(log *session.Log, checkpointEntry *session.Entry) (_ checkpoint.Span, isRestore bool) {
	line, err := log.Raw(checkpointEntry)
	from, to := gjson.GetBytes(line, "data.restoring.from"), gjson.GetBytes(line, "data.tree")
	changesAnything := from.Str != to.Str || gjson.GetBytes(line, "data.work").Exists()
	return checkpoint.Span{From: checkpoint.Tree(from.Str), To: checkpoint.Tree(to.Str)}, err == nil && changesAnything && from.Exists()
}

// Replaced returns the ids of the children that were given up, and whose work another child has since done.
func Replaced(log *session.Log) map[string]bool {
	type request struct{ run, key string }
	requests, givenUp, replaced := map[string]request{}, map[request][]string{}, map[string]bool{}
	var steps []*mergeStep
	for step := mergeSteps.Get(log); step != nil; step = step.earlier {
		steps = append(steps, step)
	}
	for _, step := range slices.Backward(steps) {
		if step.givenUp {
			if asked, known := requests[step.id]; known {
				givenUp[asked] = append(givenUp[asked], step.id)
				delete(requests, step.id)
			}
			continue
		}
		asked := request{step.run, step.key}
		if waiting := givenUp[asked]; len(waiting) > 0 {
			replaced[waiting[0]], givenUp[asked] = true, waiting[1:]
		}
		requests[step.id] = asked
	}
	return replaced
}

// mergeStep says that a child with changes to merge has finished, or is given up. As a linked list, a fold's state grows without a copy.
type mergeStep struct {
	id, run, key string
	givenUp      bool
	earlier      *mergeStep
}

var mergeSteps = session.NewFold(entryType, session.InFile, func(last *mergeStep, c change) *mergeStep {
	switch {
	case c.GivenUp != "":
		return &mergeStep{id: c.GivenUp, givenUp: true, earlier: last}
	case c.Child != nil && c.Child.Merge != "":
		return &mergeStep{id: c.Child.Merge, run: c.Run, key: c.Child.Key, earlier: last}
	}
	return last
})
