package workflow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/session"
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
	// mergedAt is the number of the later entry that reports the merge, or zero. changes are from that entry.
	mergedAt int
	changes  *subagents.Changes
	// execution is the number of the entry with which the execution that ran it began.
	execution int
	// restoredSince says that the user has restored files since it finished, as /undo does.
	restoredSince bool
}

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
	var execution, beforeRestore int
	merged, changes, givenUp := map[string]int{}, map[string]*subagents.Changes{}, map[string]bool{}
	for number, e := range log.Entries() {
		if len(children) > beforeRestore && restoresFiles(log, e) {
			beforeRestore = len(children)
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
			c.Child.execution = execution
			children = append(children, *c.Child)
		case c.Merged != "":
			merged[c.Merged], changes[c.Merged] = number, c.Changes
		case c.GivenUp != "":
			givenUp[c.GivenUp] = true
		}
	}
	finished := results{}
	for i, child := range children {
		child.restoredSince = i < beforeRestore
		child.mergedAt, child.changes = merged[child.Merge], changes[child.Merge]
		if !givenUp[child.Merge] {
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

func restoresFiles(log *session.Log, e *session.Entry) bool {
	if e.CustomType != toolcall.CheckpointType {
		return false
	}
	line, err := log.Raw(e)
	return err == nil && gjson.GetBytes(line, "data.restoring").Exists()
}

// Replaced returns the ids of the children that were given up, and whose work another child has since done.
func Replaced(log *session.Log) []string { return replacements.Get(log).replaced }

// replacement follows the children that have changes to merge, in the order they finished.
type replacement struct {
	finished          []change
	givenUp, replaced []string
}

var replacements = session.NewFold(entryType, session.InFile, func(r replacement, c change) replacement {
	if c.GivenUp != "" {
		r.givenUp = append(slices.Clip(r.givenUp), c.GivenUp)
	}
	if c.Child == nil || c.Child.Merge == "" {
		return r
	}
	for _, earlier := range r.finished {
		id := earlier.Child.Merge
		if earlier.Run == c.Run && earlier.Child.Key == c.Child.Key && slices.Contains(r.givenUp, id) && !slices.Contains(r.replaced, id) {
			r.replaced = append(slices.Clip(r.replaced), id)
			break
		}
	}
	r.finished = append(slices.Clip(r.finished), change{Run: c.Run, Child: &finishedChild{Key: c.Child.Key, Merge: c.Child.Merge}})
	return r
})
