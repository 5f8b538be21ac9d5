package files

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func matchingLines(p *pattern, data string) (lines []string) {
	(&matcher{pattern: p}).eachLine([]byte(data), func(_ int, line []byte) bool {
		lines = append(lines, string(line))
		return true
	})
	return lines
}

func TestLiteralsNeverHideAMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	join := func(n int, from ...string) (s string) {
		for range 1 + random.IntN(n) {
			s += from[random.IntN(len(from))]
		}
		return s
	}
	for range 3000 {
		source := join(6, "a", "b", "Ab", "é", "É", ".", "|", "*", "?", "+", "{0,2}", "{2}", "(a|bb)", "(?i:B)", "(ab|)", "[ab]", "^", "$", `\w`)
		p, err := compilePattern(source, false, random.IntN(2) == 0)
		if err != nil {
			continue
		}
		data := join(40, "a", "b", "A", "B", "é", "É", " ", "\n", "\r\n")
		var want []string
		for line := range strings.Lines(data) {
			if line = strings.TrimRight(line, "\r\n"); p.MatchString(line) {
				want = append(want, line)
			}
		}
		if got := matchingLines(p, data); !slices.Equal(got, want) {
			t.Fatalf("%s in %q: got %q, want %q", p, data, got, want)
		}
	}
}

func TestWordsAreNotOnlyASCII(t *testing.T) {
	for source, want := range map[string]string{
		`^\w+$`: "café cafés été", `^[\w-]+$`: "café cafés été a-é", `^[[:digit:]\w]+$`: "café cafés été", `\W`: `a-é \w`,
		`\bcafé\b`: "café", `\bé`: "été a-é", `\\w`: `\w`,
	} {
		p, err := compilePattern(source, false, false)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(matchingLines(p, "café\ncafés\nété\na-é\n\\w"), " "); got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}
