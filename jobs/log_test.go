package jobs

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func diskUse(dir, pattern string) (total int64) {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestLogKeepsHeadAndTailWithinItsCap(t *testing.T) {
	dir := t.TempDir()
	stem := filepath.Join(dir, "job")
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		_, _ = os.Remove(stem+logSuffix), os.Remove(stem+tailSuffix)
		stream := strings.Repeat(rapid.SampledFrom([]string{"a\n", "é世😀"}).Draw(t, "unit"), rapid.IntRange(0, 2000).Draw(t, "count"))
		w := newLogWriter(stem, minLogCap)
		if err := w.create(); err != nil {
			t.Fatal(err)
		}
		for rest := stream; rest != ""; {
			n := min(rapid.IntRange(1, 3000).Draw(t, "chunk"), len(rest))
			_, _ = w.Write([]byte(rest[:n]))
			if rest = rest[n:]; rapid.IntRange(0, 9).Draw(t, "hand over") == 9 {
				w.suspend()
				w = newLogWriter(stem, minLogCap)
				w.resume()
			}
		}
		w.live = true
		dropped, err := w.close()
		file, _ := os.ReadFile(stem + logSuffix)
		if err != nil || !utf8.Valid(file) || diskUse(dir, "job.*") > minLogCap {
			t.Fatalf("error %v, valid text %t, %d bytes on disk", err, utf8.Valid(file), diskUse(dir, "job.*"))
		}
		head, rest, _ := strings.Cut(string(file), "\n[… ")
		_, tail, _ := strings.Cut(rest, "…]\n")
		if !strings.HasPrefix(stream, head) || !strings.HasSuffix(stream, tail) || len(head)+len(tail)+int(dropped) != len(stream) {
			t.Fatalf("head %d + tail %d + dropped %d are not the stream's %d", len(head), len(tail), dropped, len(stream))
		}
		newest, size, err := readLog(stem, 0, 100)
		if err != nil || size != int64(len(stream)) || string(newest) != stream[max(len(stream)-100, 0):] {
			t.Fatalf("read %q of %d bytes, error %v", newest, size, err)
		}
	})
}

func TestMatcherSeesThroughChunksAndColours(t *testing.T) {
	pattern, _ := compilePattern(`^listening on \d+$`)
	var found []string
	m := matcher{pattern: pattern, found: func(line string) { found = append(found, line) }}
	for _, chunk := range []string{"not listening on 1\n\x1b[3", "2mlisten", "ing\x1b[0m on 80\r\n", "listening on 81\n"} {
		_, _ = m.Write([]byte(chunk))
	}
	if len(found) != 1 || found[0] != "listening on 80" {
		t.Errorf("found %q", found)
	}
}
