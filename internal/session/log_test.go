package session_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/mutants"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func say(l *session.Log, text string) *session.Entry {
	return must(l.Append(session.MessageRecord(llm.NewUser(llm.Text(text)))))
}

func texts(l *session.Log) []string {
	var out []string
	for _, m := range session.Conversation(l.Context()) {
		out = append(out, m.Content.Text()+m.Summary)
	}
	return out
}

func wantTexts(t *testing.T, l *session.Log, want ...string) {
	t.Helper()
	if got := texts(l); !slices.Equal(got, want) {
		t.Fatalf("context = %q, want %q", got, want)
	}
}

func saved(t *testing.T, messages ...string) string {
	t.Helper()
	l := session.New(session.Options{Cwd: "/w", Dir: t.TempDir()})
	for _, text := range messages {
		say(l, text)
	}
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return l.Path()
}

func open(t *testing.T, path string) *session.Log {
	t.Helper()
	l, err := session.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func write(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.jsonl")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryCutOfTheLastRecordCostsOnlyThatRecord(t *testing.T) {
	whole := must(os.ReadFile(saved(t, "one", `two {"a":{}}`)))
	last := bytes.LastIndexByte(whole[:len(whole)-1], '\n') + 1
	for cut := last + 1; cut < len(whole)-1; cut++ {
		path := write(t, whole[:cut])
		l := open(t, path)
		if len(l.TakeDamage()) != 1 {
			t.Fatalf("a cut at %d was not reported once", cut)
		}
		say(l, "three")
		_ = l.Close()
		wantTexts(t, open(t, path), "one", "three")
		if after := must(os.ReadFile(path)); !bytes.HasPrefix(after, whole[:cut]) {
			t.Fatalf("the damaged bytes at %d were overwritten", cut)
		}
	}
}

func TestDamageInTheMiddleKeepsTheRest(t *testing.T) {
	for name, spoil := range map[string]func(string) string{
		"garbage":     func(string) string { return "%%%" },
		"zeros":       func(line string) string { return strings.Repeat("\x00", len(line)) },
		"wrong shape": func(line string) string { return strings.Replace(line, `"content":[`, `"content":[7,`, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			lines := strings.Split(string(must(os.ReadFile(saved(t, "one", "two", "three")))), "\n")
			lines[2] = spoil(lines[2])
			l := open(t, write(t, []byte(strings.Join(lines, "\n"))))
			wantTexts(t, l, "one", "three")
			if len(l.TakeDamage()) == 0 {
				t.Error("the damage was not reported")
			}
		})
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := string(must(os.ReadFile(saved(t, "one", "two"))))
	l := open(t, write(t, []byte("\uFEFF"+strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\r\n\r\n")))))
	say(l, "three")
	_ = l.Close()
	l = open(t, l.Path())
	wantTexts(t, l, "one", "two", "three")
	if damage := l.TakeDamage(); len(damage) > 0 {
		t.Errorf("damage = %q", damage)
	}
}

func TestWhatIsNoSessionIsRefusedAndLeftAlone(t *testing.T) {
	for content, want := range map[string]string{
		"notes\n": "not a session header",
		`{"type":"session","version":4,"id":"a"}`: "update pi-dsh",
	} {
		path := write(t, []byte(content))
		if _, err := session.Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q) = %v, want %q", content, err, want)
		}
		if got := string(must(os.ReadFile(path))); got != content {
			t.Errorf("the file became %q", got)
		}
	}
}

func TestOneWriterAtATime(t *testing.T) {
	path := saved(t, "one")
	first := open(t, path)
	if _, err := session.Open(path); !errors.Is(err, session.ErrLocked) {
		t.Fatalf("second Open = %v, want ErrLocked", err)
	}
	file := must(os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0))
	must(file.WriteString(`{"type":"label","id":"x","parentId":null}` + "\n"))
	_ = file.Close()
	if _, err := first.Append(session.MessageRecord(llm.NewUser(llm.Text("two")))); err == nil {
		t.Error("a write after another program's was accepted")
	}
}

func TestScopesAcrossRewindAndFork(t *testing.T) {
	sum := func(total, n int) int { return total + n }
	onBranch, inSession := session.NewFold("pi-dsh/a", session.OnBranch, sum), session.NewFold("pi-dsh/b", session.InSession, sum)
	add := func(l *session.Log, n int) {
		if err := errors.Join(onBranch.Append(l, n), inSession.Append(l, n)); err != nil {
			t.Fatal(err)
		}
	}
	want := func(l *session.Log, branch, whole int) {
		t.Helper()
		if a, b := onBranch.Get(l), inSession.Get(l); a != branch || b != whole {
			t.Fatalf("branch, session = %d, %d; want %d, %d", a, b, branch, whole)
		}
	}
	l := session.New(session.Options{Dir: t.TempDir()})
	defer l.Close()
	add(l, 1)
	mark := say(l, "mark")
	add(l, 10)
	want(l, 11, 11)
	l.MoveTo(mark)
	add(l, 100)
	want(l, 101, 111)

	fork := must(l.Fork(l.Leaf(), session.Options{Dir: t.TempDir()}))
	add(fork, 1000)
	want(fork, 1101, 1000)
	_ = fork.Close()
	want(open(t, fork.Path()), 1101, 1000)
}

func TestUpdateIsAtomic(t *testing.T) {
	counter := session.NewSnapshot[int]("pi-dsh/n", session.OnBranch)
	l := session.New(session.Options{})
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() { must(counter.Update(l, func(n int) (int, error) { return n + 1, nil })) })
	}
	wg.Wait()
	if got := counter.Get(l); got != 200 {
		t.Errorf("200 increments gave %d", got)
	}
}

func TestEachCallGetsOneResultDirectlyAfterIt(t *testing.T) {
	l := session.New(session.Options{})
	call := func(id string) llm.Block { return llm.Block{Type: llm.BlockToolCall, ID: id, Name: "bash"} }
	for _, m := range []*llm.Message{
		{Role: llm.RoleToolResult, ToolCallID: "lost", Content: llm.Text("no call")},
		{Role: llm.RoleAssistant, Content: llm.Content{call("a"), call("b")}},
		llm.NewCustom("x", "between", false),
		{Role: llm.RoleToolResult, ToolCallID: "b", Content: llm.Text("b done")},
		{Role: llm.RoleAssistant, Content: llm.Text("half an ans"), StopReason: llm.StopError},
		{Role: llm.RoleAssistant, Content: llm.Content{call("a")}},
		{Role: llm.RoleToolResult, ToolCallID: "a", Content: llm.Text("second a")},
	} {
		must(l.Append(session.MessageRecord(m)))
	}
	wantTexts(t, l, "", session.InterruptedResult, "b done", "between", "", "second a")
}

// The fixture holds one of every entry of the format, and some that it does not define.
func TestVersion3Fixture(t *testing.T) {
	l := open(t, write(t, must(os.ReadFile("testdata/v3.jsonl"))))
	wantTexts(t, l, "the summary", "edited", "", "output", "the other branch", "injected", "")
	got := fmt.Sprint(l.Name(), " ", l.Model(), " ", l.ThinkingLevel(), " ", l.Labels(), " ", l.Usage().Tokens())
	if want := "Fixture {openai gpt} high map[u1:start] 45"; got != want {
		t.Errorf("state = %s, want %s", got, want)
	}
	if damage := l.TakeDamage(); len(damage) > 0 {
		t.Errorf("damage = %q", damage)
	}
	fork := must(l.Fork(l.Leaf(), session.Options{Dir: t.TempDir()}))
	defer fork.Close()
	if copied := string(must(os.ReadFile(fork.Path()))); !strings.Contains(copied, `"type":"from_the_future"`) || !strings.Contains(copied, `"unknownField":7`) {
		t.Error("a fork lost what it does not understand")
	}
}

// Whatever the bytes, opening neither panics nor spoils the next entry.
func FuzzOpen(f *testing.F) {
	fixture := must(os.ReadFile("testdata/v3.jsonl"))
	f.Add(fixture)
	for at := 97; at < len(fixture); at += 97 {
		f.Add(fixture[:at])
		f.Add(slices.Concat(fixture[:at], fixture[min(at+40, len(fixture)):]))
	}
	for _, parts := range mutants.Of(200, string(fixture)) {
		f.Add([]byte(parts[0]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := session.Open(write(t, data))
		if err != nil {
			return
		}
		l.Usage()
		texts(l)
		say(l, "the new turn")
		_ = l.Close()
		if got := texts(open(t, l.Path())); !slices.Contains(got, "the new turn") {
			t.Fatalf("the new turn was lost: %q", got)
		}
	})
}
