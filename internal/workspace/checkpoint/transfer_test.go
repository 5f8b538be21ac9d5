package checkpoint

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func exportOf(entries ...exported) *bytes.Reader {
	var out bytes.Buffer
	for _, e := range entries {
		// These tests put the content where its id would be.
		content := e.After.Content
		e.After.Content, e.Size = "", max(e.Size, len(content))
		_ = json.NewEncoder(&out).Encode(e)
		out.WriteString(content)
	}
	return bytes.NewReader(out.Bytes())
}

func sent(path string, kind Kind, content string) exported {
	return exported{Path: []byte(path), After: State{Kind: kind, Perm: 0o755, Content: content}}
}

func TestImportRefusesWhatIsNoChangeToTheWorkspace(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	store := Open(t.TempDir(), "")
	bad := []exported{sent("a", "../files/b", ""), {Path: []byte("a"), Size: MaxFileBytes + 1}, {Path: []byte("a"), Size: 9}}
	for _, path := range []string{"", ".", "../a", "a/../../b", "/etc/a", "a//b", "a\x00b", ".git/hooks/pre-commit", "sub/.GIT/config", "sub/.git"} {
		bad = append(bad, sent(path, File, "x"))
	}
	for _, e := range bad {
		if tree, err := store.Import(t.Context(), Empty, exportOf(sent("fine", File, "x"), e)); err == nil {
			t.Errorf("%q as %q gave %s", e.Path, e.After.Kind, tree)
		}
	}
}

func TestImportedLinksLeadNoWriteOutOfTheWorkspace(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	store, root, outside := Open(t.TempDir(), ""), t.TempDir(), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	from := Empty
	for _, e := range []exported{sent("out", Link, outside), sent("out/file", File, "x"), sent("hooks", Link, ".git/hooks"), sent("line\nbreak\"", File, "y")} {
		to, err := store.Import(t.Context(), from, exportOf(e))
		must(err)
		now, merged, err := store.Workspace(root).Plan(t.Context(), Span{from, to})
		must(err)
		must(store.Restore(t.Context(), root, now, merged.Tree))
		from = to
	}
	var names []string
	for _, pattern := range []string{root + "/*", root + "/out/*", outside + "/*"} {
		found, _ := filepath.Glob(pattern)
		names = append(names, found...)
	}
	if got := strings.ReplaceAll(strings.Join(names, " "), root+string(os.PathSeparator), ""); got != "line\nbreak\" out out/file" {
		t.Errorf("there are %q", got)
	}
}
