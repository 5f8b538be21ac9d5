package runners_test

import (
	"context"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestGrepOnARunnerPassesOverDeniedFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), object{"permissions": object{"deny": []string{"read(private/keys)", "read(*.pem)"}}})
	w.Write("private/keys", "word hidden\n")
	w.Write("deep/a.pem", "word hidden\n")
	w.Write("private/notes", "word shown\n")
	out := w.Expect(0, "-p", oneChild(nil, model.Call("grep", object{"pattern": "word"}), model.Call("grep", object{"pattern": "word", "path": "private"}))).Stdout
	harness.Contains(t, out, "private/notes:1: word shown", "permission rules: deep/a.pem, private/keys")
	harness.Lacks(t, out, "hidden")
}

func TestAnEditOnARunnerIsApprovedByItsOwnDiff(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), object{"permissions": object{"ask": []string{"edit"}}})
	live, diffs := w.Open(roster.Options{}), make(chan string, 10)
	live.Session().SetAsker(harness.AskFunc(func(_ context.Context, q api.Question) (api.Answer, error) {
		diffs <- q.Diff
		return api.Answer{OK: true, Text: q.Options[0]}, nil
	}))
	live.Prompt(oneChild(nil,
		bash("sed -i s/hello/there/ README"),
		model.Call("read", object{"path": "README"}),
		model.Call("edit", object{"path": "README", "edits": []object{{"oldText": "there", "newText": "edited"}}}),
	))
	if got := w.Read("README"); got != "edited\ndirty\n" {
		t.Fatalf("the file has %q, after: %s", got, w.Model.Last().Text())
	}
	var shown string
	for len(diffs) > 0 {
		shown += <-diffs
	}
	harness.Contains(t, shown, "-1 there\n+1 edited")
}

func TestAPrunedReadAllowsNoWriteOnARunner(t *testing.T) {
	t.Parallel()
	read := func(path string) model.Reply { return model.Call("read", object{"path": path}) }
	write := func(path string) model.Reply { return model.Call("write", object{"path": path, "content": "x"}) }
	w := newWorld(t, func(r *model.Request) model.Reply {
		if r.Step() == 7 {
			return obey(r).WithUsage(model.Usage{Input: 700_000}) // which crowds the context
		}
		return obey(r)
	}, nearby(t), nil)
	long, ls := strings.Repeat("a line of some length\n", 1900), model.Call("ls", object{})
	w.Write("pruned", long)
	w.Write("read again", long)
	w.Write("short", "a\n")
	w.Expect(0, "-p", oneChild(nil, read("pruned"), read("read again"), ls, ls, ls, ls, ls, read("short"),
		write("pruned"), write("short"), read("read again"), write("read again")))
	if w.Read("pruned") != long || w.Read("short")+w.Read("read again") != "xx" {
		t.Errorf("the files have %d, %d and %d bytes", len(w.Read("pruned")), len(w.Read("short")), len(w.Read("read again")))
	}
}

func TestAReadInTheSameReplyAllowsNoWriteOnARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	w.Write("seen", "old\n")
	read := func(path string) model.ToolCall { return model.Call("read", object{"path": path}).Calls[0] }
	write := func(path string) model.ToolCall {
		return model.Call("write", object{"path": path, "content": "new\n"}).Calls[0]
	}
	blind := model.Reply{Calls: []model.ToolCall{read("README"), write("README"), read("seen"), write("seen")}}
	out := w.Expect(0, "-p", oneChild(nil, model.Call("read", object{"path": "seen"}), blind)).Stdout
	harness.Contains(t, out, "you wrote this before you saw what README holds")
	if got := w.Read("README") + w.Read("seen"); got != "hello\ndirty\nnew\n" {
		t.Errorf("the files have %q", got)
	}
}
