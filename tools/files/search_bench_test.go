package files

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// BenchmarkSearch runs grep and find beside ripgrep on 100,000 files, of which one matches.
func BenchmarkSearch(b *testing.B) {
	rg, w := testenv.Need(b, "rg"), &workspace{dir: b.TempDir()}
	save := func(name, content string) {
		path := filepath.Join(w.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			b.Fatal(err)
		}
	}
	source := strings.Repeat("func handleRequest(w Writer, r *Request) error { return r.Next(w) }\n", 30)
	for i := range 100_000 {
		save(fmt.Sprintf("p%d/m%d/f%d.go", i/2000, i/20%100, i%20), source)
	}
	save("z/needle.rs", "func findNeedle42() {}\n")
	save(".gitignore", "*.log\n/build\nnode_modules/\n**/tmp/*.o\n")

	compare := func(name string, ours func() (string, error), rgArgs ...string) {
		theirs := func() (string, error) {
			out, err := exec.Command(rg, append(rgArgs, "--hidden", "--no-require-git", w.dir)...).Output()
			return string(out), err
		}
		for i, search := range []func() (string, error){ours, theirs} {
			b.Run(name+"/"+[]string{"pi-dsh", "rg"}[i], func(b *testing.B) {
				for b.Loop() {
					if out, err := search(); err != nil || !strings.Contains(out, "needle.rs") {
						b.Fatalf("got %q, %v", out, err)
					}
				}
			})
		}
	}
	grep := func(in grepArgs) func() (string, error) {
		return func() (string, error) {
			result, err := w.grep(b.Context(), nil, in)
			return result.Content.Text(), err
		}
	}
	compare("literal", grep(grepArgs{Pattern: "findNeedle"}), "findNeedle")
	compare("any-case", grep(grepArgs{Pattern: "findneedle", IgnoreCase: true}), "-i", "findneedle")
	compare("regex", grep(grepArgs{Pattern: `func \w+(Needle|Thread)\d+`}), `func \w+(Needle|Thread)\d+`)
	compare("classes", grep(grepArgs{Pattern: `[a-z]\d{2}`}), `[a-z]\d{2}`)
	compare("no-prefilter", grep(grepArgs{Pattern: `^.{22}$`}), `^.{22}$`)
	compare("find", func() (string, error) {
		result, err := w.find(b.Context(), nil, findArgs{Pattern: "*.rs"})
		return result.Content.Text(), err
	}, "--files", "-g", "*.rs")
}
