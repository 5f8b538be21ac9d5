package files

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestGrep(t *testing.T) {
	w, live := open(t)
	w.Write(".gitignore", "ignored/\n")
	w.Write(".hidden", "hit\n")
	w.Write(".git/config", "hit\n")
	w.Write("ignored/x", "hit\n")
	w.Write("src/a.go", "1\n2\nhit\n4\nhit a.b\n6\n7\n8\nHIT")
	w.Write("src/deep/dos.txt", "\uFEFFhit\r\nnext\r\n")
	for _, tt := range []struct {
		in   args
		want string
	}{
		{args{"pattern": "^hit$"}, ".hidden:1: hit\nsrc/a.go:3: hit\nsrc/deep/dos.txt:1: hit"},
		{args{"pattern": "hit", "path": "ignored"}, "ignored/x:1: hit"},
		{args{"pattern": "^hit$", "ignoreCase": true, "glob": "*.{go,c}"}, "src/a.go:3: hit\nsrc/a.go:9: HIT"},
		{args{"pattern": "hit", "path": "src", "glob": "!*.go"}, "src/deep/dos.txt:1: hit"},
		{args{"pattern": "hit", "path": "src", "glob": "src/deep/*", "context": 3}, "src/deep/dos.txt:1: hit\nsrc/deep/dos.txt-2- next"},
		{args{"pattern": ".", "literal": true, "path": "src/a.go"}, "src/a.go:5: hit a.b"},
		{args{"pattern": "hit", "path": "src/a.go", "context": 1, "limit": 2}, "src/a.go-2- 2\nsrc/a.go:3: hit\nsrc/a.go-4- 4\nsrc/a.go:5: hit a.b\nsrc/a.go-6- 6"},
		{args{"pattern": "hit", "limit": 1}, ".hidden:1: hit\n\n[Stopped at the limit of 1 matches; there are more. Raise limit or ask for less.]"},
		{args{"pattern": "absent"}, "No matches.\n\n[Ignored by git, searched only if given as path: ignored.]"},
	} {
		equal(t, live.ToolOK("grep", tt.in), tt.want)
	}
	value, _ := json.Marshal(live.Tool("grep", args{"pattern": "next"}).Value)
	equal(t, string(value), `{"matches":[{"path":"src/deep/dos.txt","line":2,"text":"next"}],"truncated":false}`)
	live.ToolFails("grep", args{"pattern": "f("}, "missing closing )", "literal")
	live.ToolFails("grep", args{"pattern": `a\nb`}, "spans lines")
	live.ToolFails("grep", args{"pattern": "a", "glob": "["}, "unclosed")
	live.ToolFails("grep", args{"pattern": "a", "path": "absent"}, "FS_NOT_FOUND")
}

func TestGrepInLargeFiles(t *testing.T) {
	w, live := open(t)
	w.Write("log", strings.Repeat("filler line\n", 100_000)+strings.Repeat("é", 300_000)+" hit\nhit\n")
	equal(t, live.ToolOK("grep", args{"pattern": "hit", "context": 1}),
		"log-100000- filler line\nlog:100001: "+strings.Repeat("é", 499)+"…\nlog:100002: hit\n\n[Lines are cut at 500 characters; read shows them whole.]")
	got := live.ToolOK("grep", args{"pattern": "filler", "limit": 1_000_000})
	if harness.Contains(t, got, "Stopped at the 50 KiB limit"); len(got) > 50<<10+100 {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestGrepStopsAtTheSameMatchesEachTime(t *testing.T) {
	w, live := open(t)
	var want []string
	for i := range 400 {
		name := fmt.Sprintf("d%02d/f%d", i/10, i%10)
		w.Write(name, "hit\n")
		want = append(want, name+":1: hit")
	}
	got, _, _ := strings.Cut(live.ToolOK("grep", args{"pattern": "hit"}), "\n\n")
	equal(t, got, strings.Join(want[:100], "\n"))
}

func TestFindAndLs(t *testing.T) {
	w, live := open(t)
	for _, name := range []string{".env.ts", "B.ts", "a.js", "out/x.ts", "src/c.ts", "src/deep/d.ts", "two\nlines"} {
		w.Write(name, "")
	}
	w.Write(".gitignore", "/out\n")
	w.Sh("mkdir empty; ln -s src link")
	for pattern, want := range map[string]string{
		"*.ts": ".env.ts\nB.ts\nsrc/c.ts\nsrc/deep/d.ts", "src/*.ts": "src/c.ts", "./src/**/*.ts": "src/c.ts\nsrc/deep/d.ts",
		"dee?": "src/deep/", "*/": "empty/\nsrc/\nsrc/deep/", w.Path("src/*.ts"): "src/c.ts", "two*": `"two\nlines"`, "*.rs": "No files match.\n\n[Ignored by git, searched only if given as path: out.]",
	} {
		equal(t, live.ToolOK("find", args{"pattern": pattern}), want)
	}
	equal(t, live.ToolOK("find", args{"pattern": "*.ts", "path": "link", "limit": 2}), "link/c.ts\nlink/deep/d.ts")
	harness.Contains(t, live.ToolOK("find", args{"pattern": "*.ts", "limit": 2}), "B.ts\n\n[Stopped at the limit of 2 results")

	equal(t, live.ToolOK("ls", args{}), ".env.ts\n.gitignore\na.js\nB.ts\nempty/\nlink/\nout/\nsrc/\n\"two\\nlines\"")
	equal(t, live.ToolOK("ls", args{"path": "empty"}), "The folder is empty.")
	live.ToolFails("ls", args{"path": "a.js"}, "not a folder")
	result := live.Tool("ls", args{"path": "src", "limit": 1})
	value, _ := json.Marshal(result.Value)
	equal(t, string(value)+string(result.DetailsJSON()), `{"paths":["c.ts"],"truncated":true}{"entryLimitReached":1}`)
}
