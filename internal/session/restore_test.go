package session_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/session"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileThatGoesAwayIsWrittenAgain(t *testing.T) {
	replace := func(path string, data []byte) error {
		check(t, os.Remove(path))
		return os.WriteFile(path, data, 0o600)
	}
	for name, tt := range map[string]struct {
		harm func(path string, earlier []byte) error
		kept string
	}{
		"folder deleted":       {func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) }, ""},
		"earlier copy":         {replace, ""},
		"another file":         {func(path string, _ []byte) error { return replace(path, []byte("notes")) }, "notes"},
		"emptied in place":     {func(path string, _ []byte) error { return os.Truncate(path, 0) }, ""},
		"overwritten in place": {func(path string, _ []byte) error { return os.WriteFile(path, []byte("notes"), 0o600) }, "notes"},
	} {
		for _, more := range [][]string{nil, {"three"}} {
			t.Run(name, func(t *testing.T) {
				workspace := t.TempDir()
				l := session.New(session.Options{Cwd: workspace, Dir: filepath.Join(workspace, "sessions")})
				say(l, "one")
				earlier := must(os.ReadFile(l.Path()))
				say(l, "two")
				check(t, l.Sync())
				check(t, tt.harm(l.Path(), earlier))
				for _, text := range more {
					say(l, text)
					if _, err := session.Open(l.Path()); err == nil {
						t.Error("the new file is not locked")
					}
				}
				check(t, l.Close())
				if told := l.TakeDamage(); len(told) != 1 {
					t.Errorf("told %q", told)
				}
				wantTexts(t, open(t, l.Path()), append([]string{"one", "two"}, more...)...)
				kept := ""
				for _, path := range must(filepath.Glob(l.Path() + ".*")) {
					kept += string(must(os.ReadFile(path)))
				}
				if kept != tt.kept {
					t.Errorf("kept %q, want %q", kept, tt.kept)
				}
			})
		}
	}
}

func TestAReplacementThatIsInUseStaysWhereItIs(t *testing.T) {
	path := saved(t, "one")
	first := open(t, path)
	check(t, os.Rename(saved(t, "other"), path))
	second := open(t, path)
	say(first, "two")
	say(second, "more")
	wantTexts(t, must(session.OpenReadOnly(path)), "other", "more")
	moved := must(filepath.Glob(strings.TrimSuffix(path, ".jsonl") + "-*.jsonl"))
	wantTexts(t, must(session.OpenReadOnly(moved[0])), "one", "two")
}

func TestDamageIsToldOnce(t *testing.T) {
	for name, spoil := range map[string]func(string) string{
		"zeros for an entry":    func(line string) string { return strings.Repeat("\x00", len(line)) },
		"zeros between entries": func(line string) string { return "\x00\x00\x00\n" + line },
		"zeros before an entry": func(line string) string { return "\x00\x00\x00" + line },
		"garbage":               func(string) string { return "%%%" },
		"wrong shape":           func(line string) string { return strings.Replace(line, `"content":[`, `"content":[7,`, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			lines := strings.Split(string(must(os.ReadFile(saved(t, "one", "two", "three")))), "\n")
			lines[2] = spoil(lines[2])
			damaged := []byte(strings.Join(lines, "\n"))
			path := write(t, damaged)
			for _, want := range []int{1, 0} {
				l := open(t, path)
				texts(l)
				if told := l.TakeDamage(); len(told) != want {
					t.Errorf("told %q, want %d", told, want)
				}
				check(t, l.Close())
			}
			if !bytes.HasPrefix(must(os.ReadFile(path)), damaged) {
				t.Error("the damaged file was changed")
			}
		})
	}
	l := must(session.OpenReadOnly("testdata/damaged.jsonl"))
	defer l.Close()
	if told := l.TakeDamage(); len(told) > 0 || !strings.HasPrefix(l.Header().Key(), "ci@") {
		t.Errorf("the fixture told %q and has the key %s", told, l.Header().Key())
	}
}

func TestStatePaths(t *testing.T) {
	parent := t.TempDir()
	check(t, os.Mkdir(filepath.Join(parent, "ci"), 0o700))
	paths := map[string]bool{}
	for _, id := range []string{"ci", "0198c0de-0000-7000-8000-000000000000", "..", "../x"} {
		for _, cwd := range []string{"/a", "/b"} {
			path := session.New(session.Options{Cwd: cwd, ID: id}).Header().StatePath(parent, "")
			if paths[path] || filepath.Dir(path) != parent {
				t.Errorf("%s in %s has %s", id, cwd, path)
			}
			paths[path] = true
		}
	}
	if got := (session.Header{ID: "ci", Cwd: "/a"}).StatePath(parent, ""); got != filepath.Join(parent, "ci") {
		t.Errorf("an earlier version's session has %s", got)
	}
	if got := (session.Header{ID: ".."}).StatePath(parent, ""); filepath.Dir(got) != parent {
		t.Errorf("the id .. has %s", got)
	}
}
