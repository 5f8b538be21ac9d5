//go:build linux

package checkpoints_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestUndoNamesTheHistoriesThatItLeaves(t *testing.T) {
	const commit = "git init -q; git commit -q --allow-empty -m "
	w := newWorld(t, "for d in . replaced moved untouched; do mkdir -p $d; (cd $d; "+commit+"old); done")
	w.turn("look", bash("git status; git -C moved log; touch a"))
	harness.Lacks(t, w.command(0, "/undo"), ".git")

	as := "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.com GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.com; "
	w.turn("go", bash(as+"rm -rf .git replaced/.git; "+commit+"new"), bash(as+"cd replaced; "+commit+"new; cd ../moved; "+commit+"new"))
	told := w.command(0, "/undo")
	harness.Contains(t, told, "not restored: .git (", "replaced/.git (", "moved/.git (")
	harness.Lacks(t, told, "untouched")
}

func TestUndoKeepsHardLinksOrNamesThem(t *testing.T) {
	w := newWorld(t, "echo old | tee a > shared; ln a b; ln shared ../elsewhere")
	w.turn("go", bash("echo new | tee -a a >> shared"))
	told := w.command(0, "/undo")
	harness.Contains(t, told, "the other hard links to shared")
	harness.Lacks(t, told, "links to a", "links to b")
	w.Sh("test a -ef b && test $(cat b) = old && test $(cat shared) = old")
}

func TestUndoRestoresModesAndLinksOrNamesThem(t *testing.T) {
	w := newWorld(t, "mkdir d e ../out; echo x | tee d/f e/f tool > ../out/f; chmod 2750 d; chmod 4711 tool; ln -s d link; ln -s ../out/f far")
	before := w.picture()
	w.turn("go", bash("chmod 777 d; chmod 600 tool; rm -r e far; ln -s ../out e; echo y > far; ln -sfn tool link; chmod 711 ."))
	harness.Contains(t, w.command(0, "/undo"), "the workspace folder's permissions")
	w.want(before, "after /undo")
	harness.Contains(t, w.Read("../out/f"), "x")
}

func TestUndoNamesAFileOutsideThatWasWrittenThroughALink(t *testing.T) {
	w := newWorld(t, "echo old | tee inside ../untouched > ../shared; ln -s ../shared config; ln -s ../untouched other; ln -s inside near")
	w.turn("go", bash("echo new | tee -a near >> config"))
	told := w.command(0, "/undo")
	harness.Contains(t, told, "restored inside", "shared (outside the workspace)")
	harness.Lacks(t, told, "untouched", "inside (")
}
