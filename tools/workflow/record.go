package workflow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/session"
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
}

type finishedChild struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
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
	default:
		next[i].end = c.End
	}
	return next
})

// results holds finished children's values by request. Equal requests are
// different children, so each value is used once, in the order they finished.
type results map[string][]json.RawMessage

func (r results) take(key string) (json.RawMessage, bool) {
	values := r[key]
	if len(values) == 0 {
		return nil, false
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
	finished := results{}
	for _, e := range log.Entries() {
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
			latest = c.Start
		case c.Child != nil:
			finished[c.Child.Key] = append(finished[c.Child.Key], c.Child.Value)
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
