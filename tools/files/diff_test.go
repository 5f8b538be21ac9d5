package files

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func numberedLines(count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf("line %d\n", i+1))
	}
	return lines
}

func TestDiffIsNumberedAsPiNumbersIt(t *testing.T) {
	before := strings.Join(numberedLines(12), "")
	got := describeChange("f", before, strings.Replace(before, "line 11\n", "eleven\nmore\n", 1))
	want := "    ...\n  7 line 7\n  8 line 8\n  9 line 9\n 10 line 10\n-11 line 11\n+11 eleven\n+12 more\n 12 line 12"
	if got.Diff != want || got.FirstChangedLine != 11 {
		t.Errorf("first changed line %d, diff:\n%s", got.FirstChangedLine, got.Diff)
	}
}

func TestHugeDiffIsCut(t *testing.T) {
	got := describeChange("f", "", strings.Join(numberedLines(100_000), ""))
	if len(got.Diff) > maxDiffBytes+100 || got.Patch != "" || got.added != 100_000 {
		t.Errorf("%d bytes of diff, %d of patch, %d lines added", len(got.Diff), len(got.Patch), got.added)
	}
}

func TestGitAppliesThePatch(t *testing.T) {
	testenv.Need(t, "git")
	random, dir := rand.New(rand.NewPCG(5, 6)), t.TempDir()
	var patches strings.Builder
	wanted := map[string]string{}
	for i := range 200 {
		lines := numberedLines(1 + random.IntN(40))
		before := strings.TrimSuffix(strings.Join(lines, ""), []string{"", "\n"}[i%2])
		for range 1 + random.IntN(3) {
			at := random.IntN(len(lines))
			lines = slices.Replace(lines, at, at+random.IntN(2), []string{"new\n", "\n", "x\r\ny\r\n", ""}[random.IntN(4)])
		}
		name := fmt.Sprint("f", i)
		wanted[name] = strings.Join(lines, "")
		patches.WriteString(describeChange(name, before, wanted[name]).Patch)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(before), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	apply := exec.Command("git", "apply", "-p0", "--whitespace=nowarn")
	apply.Dir, apply.Stdin = dir, strings.NewReader(patches.String())
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, want := range wanted {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
