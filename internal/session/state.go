package session

import (
	"bytes"
	"cmp"
	"maps"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// ModelRef names a model that the catalog may or may not know.
type ModelRef struct{ Provider, ID string }

func ofType(kind string) func(*Entry) bool { return func(e *Entry) bool { return e.Type == kind } }

// latest folds to one string field of the last entry of a type.
func latest[T ~string](kind, field string) *Fold[T] {
	return &Fold[T]{Wants: ofType(kind), Resets: ofType(kind), Step: func(_ T, _ *Entry, line []byte) (T, error) {
		return Field[T](line, field)
	}}
}

func namesModel(e *Entry) bool { return e.Type == TypeModelChange || e.Role == llm.RoleAssistant }

var (
	thinkingFold = latest[config.ThinkingLevel](TypeThinkingLevel, "thinkingLevel")

	modelFold = &Fold[ModelRef]{Wants: namesModel, Resets: namesModel, Step: func(_ ModelRef, e *Entry, line []byte) (ModelRef, error) {
		if e.Type == TypeModelChange {
			return ModelRef{gjson.GetBytes(line, "provider").Str, gjson.GetBytes(line, "modelId").Str}, nil
		}
		return ModelRef{gjson.GetBytes(line, "message.provider").Str, gjson.GetBytes(line, "message.model").Str}, nil
	}}

	usageFold = &Fold[llm.Usage]{
		Scope: InSession,
		Wants: func(e *Entry) bool {
			return e.Role == llm.RoleAssistant || e.Role == llm.RoleToolResult || e.Type == TypeUsage || e.Type == TypeCompaction || e.Type == TypeBranchSummary
		},
		Step: func(total llm.Usage, e *Entry, line []byte) (llm.Usage, error) {
			// Most entries are tool results that spent nothing, and are long.
			if !bytes.Contains(line, []byte(`"usage"`)) {
				return total, nil
			}
			path := "usage"
			if e.Type == TypeMessage {
				path = "message.usage"
			}
			var usage llm.Usage
			err := llm.Unmarshal([]byte(cmp.Or(gjson.GetBytes(line, path).Raw, "null")), &usage)
			return total.Plus(usage), err
		},
	}

	nameFold = func() *Fold[string] {
		f := latest[string](TypeSessionInfo, "name")
		f.Scope = InFile
		return f
	}()

	labelFold = &Fold[map[string]string]{Scope: InFile, Wants: ofType(TypeLabel), Step: func(old map[string]string, _ *Entry, line []byte) (map[string]string, error) {
		labels := map[string]string{}
		maps.Copy(labels, old)
		target := gjson.GetBytes(line, "targetId").Str
		if labels[target] = gjson.GetBytes(line, "label").Str; labels[target] == "" {
			delete(labels, target)
		}
		return labels, nil
	}}
)

// Model returns the model last used or chosen on the branch, if any.
func (l *Log) Model() ModelRef { return modelFold.Get(l) }

// ThinkingLevel returns the level last chosen on the branch, if any.
func (l *Log) ThinkingLevel() config.ThinkingLevel { return thinkingFold.Get(l) }

// Usage totals what this session has spent, on every branch.
func (l *Log) Usage() llm.Usage { return usageFold.Get(l) }

// Name returns the session's display name, if it has one.
func (l *Log) Name() string { return nameFold.Get(l) }

// Labels returns the bookmarks, by entry id. Callers must not change the map.
func (l *Log) Labels() map[string]string { return labelFold.Get(l) }

// LastUserEntry returns the branch's newest user message, or nil.
func (l *Log) LastUserEntry() *Entry {
	e := l.Leaf()
	for e != nil && e.Role != llm.RoleUser {
		e = e.Parent
	}
	return e
}
