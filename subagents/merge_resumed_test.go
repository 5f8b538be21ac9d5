package subagents

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWorkDoneAfterAMergeWasCutShortIsMergedToo(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, saved := t.TempDir(), func(Record) error { return nil }
	must(os.WriteFile(filepath.Join(root, "kept"), nil, 0o644))
	p, r := plainPlaces(t.TempDir()), &Record{ID: "child", Cwd: root}
	must(p.Plan(t.Context(), r, ""))
	place, err := p.Open(t.Context(), r, nil, saved)
	must(err)
	must(os.WriteFile(filepath.Join(r.Cwd, "first"), []byte("1"), 0o644))
	must(p.Close(r, place))
	full := errors.New("the disk is full")
	if err := p.Merge(t.Context(), r, func(Record) error { return full }); !errors.Is(err, full) || r.Changes.Merging == nil {
		t.Fatalf("the merge was not cut short: %v", err)
	}

	must(os.WriteFile(filepath.Join(r.Cwd, "second"), []byte("2"), 0o644))
	p.Collect(r, nil) // as when the child has been resumed
	must(os.WriteFile(filepath.Join(r.Cwd, "by hand"), []byte("3"), 0o644))
	must(p.Merge(t.Context(), r, saved))
	for _, name := range []string{"first", "second", "by hand"} {
		_, err := os.Stat(filepath.Join(root, name))
		must(err)
	}
	if !r.Changes.Merged || !r.Worktree.Removed {
		t.Errorf("the child is left as %+v, %+v", r.Changes, r.Worktree)
	}
}
