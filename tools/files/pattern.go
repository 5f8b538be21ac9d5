package files

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern matches lines. Go's regular expressions are far slower than a search
// for plain bytes, so only lines that hold one of the literals are tried.
type pattern struct {
	*regexp.Regexp
	literals [][]byte // every match contains one; nil if there is no such set
	folded   bool     // the literals are to be sought in lower-cased text
}

const maxLiterals = 32

func compilePattern(source string, literal, ignoreCase bool) (*pattern, error) {
	expr, flags := regexp.QuoteMeta(source), syntax.Perl
	if !literal {
		// Parsed as given first, so that an error quotes what the model wrote.
		if _, err := syntax.Parse(source, flags); err != nil {
			return nil, fmt.Errorf("%w; escape special characters or set literal (there is no look-around or back-reference)", err)
		}
		expr = unicodeWords(source)
	}
	if ignoreCase {
		expr = "(?i)" + expr
	}
	expr = inEitherForm(expr)
	compiled, err := regexp.Compile(expr)
	if err != nil {
		return nil, err
	}
	tree, _ := syntax.Parse(expr, flags) // it has just compiled
	p := &pattern{Regexp: compiled}
	required := requiredLiterals(tree)
	p.folded = slices.ContainsFunc(required, func(l requiredText) bool { return l.anyCase })
	for _, l := range required {
		if strings.Contains(l.text, "\n") {
			return nil, fmt.Errorf("the pattern %q spans lines, but each line is matched alone; search for one line and set context", source)
		}
		needle := []byte(l.text)
		if p.folded {
			needle = lowerASCII(nil, needle)
		}
		p.literals = append(p.literals, needle)
	}
	return p, nil
}

// unicodeWords gives \w, and \b beside a letter, ripgrep's meaning; Go's know only ASCII.
func unicodeWords(expr string) string {
	const word = `\pL\pM\p{Nd}_`
	foreign := func(r rune, _ int) bool { return r >= utf8.RuneSelf && unicode.IsLetter(r) }
	var out strings.Builder
	inClass := false
	for i := 0; i < len(expr); i++ {
		token := expr[i : i+1]
		if token == `\` && i+1 < len(expr) {
			token = expr[i : i+2]
			i++
		} else if name, _, ok := strings.Cut(expr[i:], ":]"); ok && inClass && strings.HasPrefix(name, "[:") {
			token = name + ":]"
			i += len(token) - 1
		}
		switch {
		case token == "[" || token == "]":
			inClass = token == "["
		case token == `\w` && inClass:
			token = `\w` + word[:len(word)-1] // ends in a class, so that a following dash stays a dash
		case inClass:
		case token == `\w`:
			token = `[` + word + `]`
		case token == `\W`:
			token = `[^` + word + `]`
		case token == `\b` && foreign(utf8.DecodeRuneInString(expr[i+1:])):
			token = `(?:^|[^` + word + `])`
		case token == `\b` && foreign(utf8.DecodeLastRuneInString(expr[:i-1])):
			token = `(?:$|[^` + word + `])`
		}
		out.WriteString(token)
	}
	return out.String()
}

type requiredText struct {
	text    string
	anyCase bool
}

// requiredLiterals returns texts of which every match of re contains one, or nil.
func requiredLiterals(re *syntax.Regexp) (best []requiredText) {
	switch re.Op {
	case syntax.OpLiteral:
		anyCase := re.Flags&syntax.FoldCase != 0
		// Text is lower-cased only in ASCII, and U+FFFD also matches invalid bytes.
		for run := range strings.FieldsFuncSeq(string(re.Rune), func(r rune) bool {
			return r == utf8.RuneError || anyCase && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
		}) {
			best = moreSelective(best, []requiredText{{run, anyCase}})
		}
	case syntax.OpCharClass: // a small one, such as the digits, is as good as an alternation
		for span := range slices.Chunk(re.Rune, 2) {
			if span[1] >= utf8.RuneSelf || span[0] <= ' ' || len(best)+int(span[1]-span[0]) >= maxLiterals {
				return nil
			}
			for r := span[0]; r <= span[1]; r++ {
				best = append(best, requiredText{text: string(r)})
			}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat, syntax.OpRepeat:
		if re.Op != syntax.OpRepeat || re.Min > 0 {
			for _, sub := range re.Sub {
				best = moreSelective(best, requiredLiterals(sub))
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			some := requiredLiterals(sub)
			if best = append(best, some...); some == nil || len(best) > maxLiterals {
				return nil
			}
		}
	default:
	}
	return best
}

// moreSelective picks the set whose shortest text is longer, or else the smaller set.
func moreSelective(a, b []requiredText) []requiredText {
	shortest := func(set []requiredText) int {
		n := math.MaxInt
		for _, l := range set {
			n = min(n, len(l.text))
		}
		return n
	}
	if a == nil || b != nil && cmp.Or(shortest(b)-shortest(a), len(a)-len(b)) > 0 {
		return b
	}
	return a
}

// lowerASCII keeps every offset, which bytes.ToLower does not.
func lowerASCII(into, data []byte) []byte {
	into = slices.Grow(into[:0], len(data))[:len(data)]
	for i, c := range data {
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		into[i] = c
	}
	return into
}

// matcher is one goroutine's working memory for a pattern.
type matcher struct {
	*pattern
	lowered []byte
	next    [maxLiterals]int // where each literal next occurs
}

// eachLine calls found with the offset and content of every matching line in
// data, until it returns false.
func (m *matcher) eachLine(data []byte, found func(offset int, line []byte) bool) {
	haystack := data
	if m.folded {
		m.lowered = lowerASCII(m.lowered, data)
		haystack = m.lowered
	}
	for from := 0; from < len(data); {
		at := m.candidate(haystack, from)
		if at == len(data) {
			return
		}
		start := from + bytes.LastIndexByte(data[from:at], '\n') + 1
		line, _, _ := bytes.Cut(data[start:], []byte("\n"))
		from = start + len(line) + 1
		if line = bytes.TrimSuffix(line, []byte("\r")); m.Match(line) && !found(start, line) {
			return
		}
	}
}

// candidate returns the first offset since from that may be in a match, or the haystack's length.
func (m *matcher) candidate(haystack []byte, from int) int {
	if m.literals == nil {
		return from
	}
	first := len(haystack)
	for i, literal := range m.literals {
		if from == 0 || m.next[i] < from {
			m.next[i] = len(haystack)
			if at := bytes.Index(haystack[from:], literal); at >= 0 {
				m.next[i] = from + at
			}
		}
		first = min(first, m.next[i])
	}
	return first
}
