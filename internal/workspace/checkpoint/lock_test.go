package checkpoint

import (
	"path/filepath"
	"syscall"
	"testing"
)

func TestAGitKilledWhileCreatingTheStoreDoesNotWedgeIt(t *testing.T) {
	f := newFixture(t, "echo one > a")
	f.sh("mkdir -p " + f.dir + "/refs; cd " + f.dir + "; touch HEAD.lock config.lock")
	if owners, err := f.Owners(t.Context()); err != nil || len(owners) > 0 {
		t.Errorf("half a store has the owners %v: %v", owners, err)
	}
	if _, err := f.Snapshot(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestAGitKilledWhileMovingARefDoesNotStopCleaning(t *testing.T) {
	f := newFixture(t, "echo one > a")
	f.snapshot()
	f.sh("cd " + f.dir + "; touch packed-refs.lock fast_import_crash_1 " + f.ref + ".lock")
	if err := f.Release(t.Context(), f.owner); err != nil {
		t.Fatal(err)
	}
	owners, litter := must(f.Owners(t.Context())), must(filepath.Glob(f.dir+"/fast_import_crash_*"))
	if len(owners)+len(litter) > 0 {
		t.Errorf("left behind: %v %v", owners, litter)
	}
}

func TestAnOrphanedGitKeepsTheStoreLocked(t *testing.T) {
	f := newFixture(t, "true")
	lock := must(f.lock(t.Context(), syscall.LOCK_SH))
	git := lock.command(t.Context(), "fast-import", "--quiet")
	input := must(git.StdinPipe())
	must(0, git.Start())
	lock.file.Close() // as the end of this process would
	if other, err := f.lock(t.Context(), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		other.unlock()
		t.Error("the store could be locked for cleaning while git was writing")
	}
	input.Close()
	must(0, git.Wait())
}
