package subagents

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// spareFile tells of a copy that was made only for a check, while that exists.
func (t *Tree) spareFile(id string) string { return t.opts.SpareStem + "." + id }

// Passes runs a check where a new child would begin: in its parent's files, or in a copy that is then removed. It starts no child.
func (t *Tree) Passes(ctx context.Context, spec Spec) bool {
	r, err := t.describe(ctx, &spec)
	if err != nil {
		return false
	}
	var place Place
	if spec.Isolated() {
		release, err := t.acquire(ctx, r, true)
		if err != nil {
			return false
		}
		defer release()
		var runner *Runner
		if named, known := t.opts.Runners[r.Runner]; known {
			runner = &named
		}
		place, err = t.places.Open(ctx, &r, runner, t.noteSpare)
		defer t.discard(ctx, &r, place)
		if err != nil {
			return false
		}
	}
	objection, err := t.runCheck(ctx, r, place, r.Check)
	return err == nil && objection == ""
}

func storeNothing(Record) error { return nil }

// discard removes the place of a record that was never stored. place is nil if it did not open.
func (t *Tree) discard(ctx context.Context, r *Record, place Place) {
	t.stopServices(*r, place)
	var err error
	if place != nil {
		err = place.Close()
	}
	_ = os.Remove(t.places.reachedFile(r.ID)) // only a runner's place has one
	if err = errors.Join(err, t.places.Drop(ctx, r, storeNothing)); err != nil {
		t.host.Warn(fmt.Errorf("the copy in which a check ran was not removed: %w", err))
		return
	}
	if t.opts.SpareStem != "" {
		_ = os.Remove(t.spareFile(r.ID)) // only a worktree has one
	}
}

// noteSpare lets the next start remove a copy that a kill has left.
func (t *Tree) noteSpare(r Record) error {
	if r.Worktree == nil || t.opts.SpareStem == "" {
		return nil
	}
	encoded, _ := json.Marshal(r.Worktree) // plain values always encode
	if err := os.MkdirAll(filepath.Dir(t.opts.SpareStem), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(t.spareFile(r.ID), encoded, 0o600)
}

func (t *Tree) discardSpares() {
	dir, prefix := filepath.Split(t.spareFile(""))
	files, _ := os.ReadDir(dir) // it is made on first use, and never without a stem
	for _, file := range files {
		id, isOwn := strings.CutPrefix(file.Name(), prefix)
		if !isOwn {
			continue
		}
		var w Worktree
		stored, err := os.ReadFile(t.spareFile(id))
		if err == nil && json.Unmarshal(stored, &w) == nil && filepath.Dir(w.Path) == filepath.Clean(t.places.Dir) {
			t.discard(context.Background(), &Record{ID: id, Worktree: &w}, nil)
		}
	}
}
