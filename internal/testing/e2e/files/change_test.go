package files

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/tools/files"
)

func change(path, old, updated string) args {
	return args{"path": path, "edits": []args{{"oldText": old, "newText": updated}}}
}

func TestReadBeforeEdit(t *testing.T) {
	w, live := open(t)
	refused := func(live *harness.Live, code string) {
		t.Helper()
		live.ToolFails("edit", change("f", "one", "1"), code)
		live.ToolFails("write", args{"path": "f", "content": ""}, code)
	}
	live.ToolFails("edit", change("f", "one", "1"), "FS_NOT_FOUND")
	w.Write("f", "one\ntwo\n")
	refused(live, "FS_NOT_OBSERVED")

	live.ToolOK("read", args{"path": "f", "limit": 1})
	w.Sh("cp -p f then; printf 'one\\nTWO\\n' >f; touch -r then f")
	refused(live, "FS_STALE_VERSION")

	live.ToolOK("read", args{"path": "f"})
	live.ToolFails("read", args{"path": "f", "offset": 9})
	refused(live, "FS_NOT_OBSERVED")

	live.ToolOK("read", args{"path": "f"})
	live.Prompt("hello")
	w.Must(live.Session().Navigate(t.Context(), &roster.Navigation{Target: live.Events(agent.MessageEnd)[0].Entry}))
	refused(live, "FS_NOT_OBSERVED")

	live.ToolOK("read", args{"path": "f"})
	live = live.Reopen()
	refused(live, "FS_NOT_OBSERVED")
	equal(t, w.Read("f"), "one\nTWO\n")

	w.Sh("ln -s f link")
	live.ToolOK("read", args{"path": "link"})
	w.Sh("touch f")
	live.ToolOK("edit", change("./f", "one", "1"))
	live.ToolOK("write", args{"path": "f", "content": "a"})
	live.ToolOK("edit", change("f", "a", "b"))
	equal(t, w.Read("f"), "b")
}

func TestReplacedReadCounts(t *testing.T) {
	w, live := open(t)
	w.Write("f", "a")
	read := agent.NewTool("read", "An extension's own.", agent.Harmless, func(context.Context, *agent.Call, args) (string, error) { return "a", nil })
	read.Foreign = true
	live.Session().Install(&agent.Pack{Name: "replacement", Tools: []*agent.Tool{read}})
	live.ToolOK("read", args{"path": "f"})
	live.ToolOK("edit", change("f", "a", "b"))
	equal(t, w.Read("f"), "b")
}

func TestEditsAreAllOrNothingInAnyShape(t *testing.T) {
	w, live := open(t)
	live.ToolOK("write", args{"path": "new/deep/f", "content": "a b c d e"})
	live.ToolFails("edit", args{"path": "new/deep/f", "edits": []args{{"oldText": "a", "newText": "A"}, {"oldText": "z", "newText": "Z"}}}, "unchanged", "edits[1]")
	live.ToolFails("edit", args{"path": "new/deep/f", "edits": []args{{"oldText": "a"}}}, "newText")
	const twoInOne = `{"oldText":"a","newText":"A","oldText":"b","newText":"B"}`
	for _, edits := range []any{json.RawMessage(twoInOne), twoInOne} {
		live.ToolFails("edit", args{"path": "new/deep/f", "edits": edits}, `"oldText" only once`)
	}
	for _, shape := range []args{
		{"edits": `[{"oldText":"a","newText":"1"}]`},
		{"edits": args{"oldText": "b", "newText": "2"}},
		{"oldText": "c", "newText": "3"},
		{"oldText": "d", "newText": "4", "edits": `{"oldText":"e","newText":"5"}`},
	} {
		shape["path"] = "new/deep/f"
		live.ToolOK("edit", shape)
	}
	equal(t, w.Read("new/deep/f"), "1 2 3 4 5")
}

func TestFileKeepsItsIdentity(t *testing.T) {
	w, live := open(t)
	w.Sh("for f in target twin script tagged; do echo old >$f; done; ln -s target link; ln twin hard; ln -s made/later dangling; chmod 2751 script")
	if os.Getuid() == 0 {
		w.Sh("chown 1234:5678 script; chmod 2751 script")
	}
	canTag := unix.Setxattr(w.Path("tagged"), "user.note", []byte("kept"), 0) == nil
	const describe = "ls -lnA | awk 'NR > 1 && $9 != \"made\" { print $1, $2, $3, $4, $9 }'"
	before := w.Sh(describe)
	for _, name := range []string{"link", "hard", "script", "tagged"} {
		live.ToolOK("read", args{"path": name})
		live.ToolOK("write", args{"path": name, "content": "something longer\n"})
		live.ToolOK("edit", change(name, "something longer", "new"))
	}
	live.ToolOK("write", args{"path": "dangling", "content": "new\n"})
	equal(t, w.Sh(describe), before)
	equal(t, w.Sh("cat target twin script tagged made/later"), "new\nnew\nnew\nnew\nnew")
	if size, err := unix.Getxattr(w.Path("tagged"), "user.note", nil); canTag && size != len("kept") {
		t.Errorf("the extended attribute is gone: %v", err)
	}
}

func TestEditByTheModelKeepsEndingsAndStoresADiff(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(
		modeltest.Call("read", args{"path": "~/f"}).Call("edit", change("~/f", "one\ntwo\nthree\n", "one\n2\nthree\n")), modeltest.Say("done")))
	path := filepath.Join(w.Home, "f")
	w.Write(path, "\uFEFFone\ntwo\r\nthree\n")
	w.Expect(0, "-p", "edit it")
	equal(t, w.Read(path), "\uFEFFone\n2\r\nthree\n")
	messages := w.Entries("message")
	details := messages[len(messages)-2].Get("message.details")
	equal(t, details.Get("diff").Str, " 1 \uFEFFone\n-2 two\n+2 2\n 3 three")
	equal(t, details.Get("firstChangedLine").Raw, "2")
	harness.Contains(t, details.Get("patch").Str, "@@ -1,3 +1,3 @@\n", "-two\r\n+2\r\n")
}

func TestFailedWriteKeepsTheOldContent(t *testing.T) {
	t.Parallel()
	// Past a limit on file size, a write fails halfway as it does on a full disk.
	const limit = "ulimit -f 64"
	large := strings.Repeat("0123456789\n", 10_000)
	calls := modeltest.Call("write", args{"path": "fresh", "content": large})
	for _, name := range []string{"plain", "linked"} {
		calls = calls.Call("write", args{"path": name, "content": large})
	}
	calls = calls.Call("read", args{"path": "large", "limit": 1}).Call("edit", change("large", "first\n", ""))
	reads := modeltest.Call("read", args{"path": "plain"}).Call("read", args{"path": "linked"})
	w := harness.New(t, modeltest.Replies(reads, calls, modeltest.Say("done")))
	w.Write("large", "first\n"+large)
	w.Sh("echo old >plain; echo old >linked; ln linked twin; ln large large-twin")
	if exit := w.Launch(w.Command("sh", "-c", limit+`; exec "$0" -p --no-session go`, harness.Binary(t))).Wait(); exit.Code != 0 {
		t.Fatalf("%+v", exit)
	}
	if text := w.Model.Last().Text(); strings.Count(text, "file too large; nothing was changed") != 4 {
		t.Errorf("the model was told:\n%s", text)
	}
	equal(t, w.Sh("cat plain linked; ls -A"), "old\nold\nlarge\nlarge-twin\nlinked\nplain\ntwin")
	equal(t, w.Read("large"), "first\n"+large)
}

func TestAgentsCannotOverwriteEachOtherUnseen(t *testing.T) {
	w, live := open(t)
	w.Write("a", "end\n")
	w.Sh("ln a b")
	var locks files.Locks
	var agents sync.WaitGroup
	var accepted atomic.Int64
	for i := range 4 {
		tools := files.New(w.Workspace, live.Session().Sandbox, &locks).Tools
		call := func(name string, in args) error {
			encoded, _ := json.Marshal(in)
			_, err := agent.FindTool(tools, name).Run(t.Context(), &agent.Call{Name: name, Args: encoded})
			return err
		}
		agents.Go(func() {
			for round := range 25 {
				path := []string{"a", "b"}[i%2]
				err := call("read", args{"path": path})
				if err == nil {
					err = call("edit", change(path, "end", fmt.Sprintf("%d.%d\nend", i, round)))
				}
				if err == nil {
					accepted.Add(1)
				} else if !strings.Contains(err.Error(), "FS_STALE_VERSION") {
					t.Error(err)
				}
			}
		})
	}
	agents.Wait()
	if kept := int64(strings.Count(w.Read("a"), "\n") - 1); kept != accepted.Load() || kept == 0 {
		t.Errorf("%d edits were accepted, and %d are in the file", accepted.Load(), kept)
	}
}

func TestSandboxAndPlanModeCoverWrites(t *testing.T) {
	testenv.Need(t, "git")
	w, live := open(t)
	outside := t.TempDir()
	w.Write(outside+"/f", "old")
	w.Sh(fmt.Sprintf("git init -q; ln -s %[1]s/f link; ln -s %[1]s folder; ln -s %[1]s/new dangling", outside))
	live.Type("/sandbox workspace-write")
	live.ToolOK("read", args{"path": "link"})
	live.ToolFails("edit", change("link", "old", "new"), "FS_SANDBOX_DENIED")
	for _, path := range []string{outside + "/f", "link", "folder/sub/new", "dangling", "../new", ".git/hooks/pre-commit", ".pi/settings.json"} {
		live.ToolFails("write", args{"path": path, "content": "new"}, "FS_SANDBOX_DENIED")
	}
	equal(t, w.Sh("ls "+outside+"; cat link"), "f\nold")
	live.ToolOK("write", args{"path": "in/side", "content": "a"})
	live.ToolOK("edit", change("in/side", "a", "b"))

	live.Type("/sandbox read-only")
	live.ToolFails("edit", change("in/side", "b", "c"), "FS_SANDBOX_DENIED")
	live.Type("/sandbox danger-full-access")
	live.Type("/plan")
	live.ToolFails("edit", change("in/side", "b", "c"))
	equal(t, w.Read("in/side"), "b")
}
