package extension

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/project/packages"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// The host's objects are declared with Pi's own types, so this also shows that no member is missing.
func TestHostTypeChecks(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "tsc")
	testenv.Need(t, "pi")
	dir, pi := t.TempDir(), packages.InstalledPi()
	// A local install keeps Pi's dependencies beside it, and a global one inside it.
	libraries := filepath.Join(pi, "node_modules")
	if _, err := os.Stat(filepath.Join(libraries, "typebox")); err != nil {
		libraries = filepath.Dir(filepath.Dir(pi))
	}
	project := filepath.Join(dir, "host")
	for _, err := range []error{
		os.CopyFS(project, os.DirFS("host")),
		os.Symlink(libraries, filepath.Join(dir, "node_modules")),
		os.MkdirAll(filepath.Dir(filepath.Join(project, "node_modules", packages.PiPackage)), 0o755),
		os.Symlink(pi, filepath.Join(project, "node_modules", packages.PiPackage)),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "tsc", "-p", project).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestHostImportsHaveNoCircle(t *testing.T) {
	files, _ := filepath.Glob("host/*.ts")
	imports, from := map[string][]string{}, regexp.MustCompile(`(?:from |import\(?\s*)"\./([^"]+)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range from.FindAllSubmatch(source, -1) {
			imports[filepath.Base(file)] = append(imports[filepath.Base(file)], string(match[1]))
		}
	}
	cleared := map[string]bool{}
	var visit func(path []string, file string)
	visit = func(path []string, file string) {
		if start := slices.Index(path, file); start >= 0 {
			t.Fatalf("these import each other: %v", path[start:])
		}
		if !cleared[file] {
			for _, next := range imports[file] {
				visit(append(path, file), next)
			}
			cleared[file] = true
		}
	}
	visit(nil, "main.ts")
	visit(nil, "launcher.ts")
	if len(cleared) != len(files) {
		t.Errorf("only %d of %d files are reached", len(cleared), len(files))
	}
}

func TestOnlyColoursReachTheScreen(t *testing.T) {
	for line, want := range map[string]string{
		"plain 漢":                          "plain 漢",
		"\x1b[38;2;1;2;3mred":              "\x1b[38;2;1;2;3mred\x1b[m",
		"a\x1b[?1049hb\x1b]52;c;aGk=\ac":   "abc",
		"a\x1b[>4;2mb\x1b[2Jc\r\x07\u009b": "abc",
		"a\tb\nc\x1b[3":                    "a b c",
	} {
		if got := styled(line); got != want {
			t.Errorf("styled(%q) = %q, want %q", line, got, want)
		}
	}
}

func TestStoredAuditEntries(t *testing.T) {
	log, err := session.OpenReadOnly("testdata/audit.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	inForce := standing.Get(log)
	brief := rewrite{What: rewroteSystem, Splice: spliceOf("Act.", "Act. Be brief.")}
	if !bytes.Equal(inForce[rewroteSystem], brief.effect()) || inForce[rewroteContext] != nil {
		t.Errorf("in force: %s", inForce)
	}
	isolated := session.NewSnapshot[quarantine](typeQuarantine, session.OnBranch).Get(log)
	denied := session.NewSnapshot[gateDenial](typeGateDeny, session.OnBranch).Get(log)
	if isolated.Seam != "uncaught exception" || denied.CallID != "call_1" {
		t.Errorf("%+v, %+v", isolated, denied)
	}
	if last := log.Leaf().CustomType; last != TypeEndedByTool {
		t.Errorf("a tool's end of the run was stored as %q, and is now looked for as %q", last, TypeEndedByTool)
	}
}

func checkSeeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}

func TestASpliceRestoresTheText(t *testing.T) {
	texts := rapid.StringOf(rapid.RuneFrom([]rune("abéè漢漣")))
	checkSeeded(t, func(t *rapid.T) {
		before, after := texts.Draw(t, "before"), texts.Draw(t, "after")
		if s := spliceOf(before, after); before[:s.At]+s.Text+before[s.At+s.Removed:] != after || !utf8.ValidString(s.Text) {
			t.Fatalf("%+v", s)
		}
	})
}

func TestEditsRestoreTheContext(t *testing.T) {
	pool := make([]*llm.Message, 8)
	for i := range pool {
		pool[i] = &llm.Message{Timestamp: int64(i)}
	}
	checkSeeded(t, func(t *rapid.T) {
		before, after := pool[:5], rapid.SliceOf(rapid.SampledFrom(pool)).Draw(t, "after")
		restored := slices.Clone(before)
		for _, e := range slices.Backward(editsOf(before, after)) {
			restored = slices.Replace(restored, e.At, e.At+e.Removed, e.Messages...)
		}
		if !slices.Equal(restored, after) {
			t.Fatalf("%+v", editsOf(before, after))
		}
	})
}
