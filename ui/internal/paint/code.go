package paint

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/chroma/v3"
	"github.com/alecthomas/chroma/v3/lexers"
)

// Lexers backtrack, so some text takes them very long. What is past either limit stays plain.
const (
	maxHighlightBytes = 128 << 10
	maxHighlightTime  = 300 * time.Millisecond
)

// LanguageOf names a file's language for [Theme.Code].
func LanguageOf(path string) string {
	if ext := filepath.Ext(path); ext != "" {
		return ext[1:]
	}
	return strings.ToLower(filepath.Base(path))
}

// Code highlights clean source text, and returns as many lines as it has.
func (t *Theme) Code(source, language string) []string {
	plain := strings.Split(source, "\n")
	if language == "" || len(source) > maxHighlightBytes {
		return plain
	}
	lexer := lexers.Get(language)
	if lexer == nil {
		return plain
	}
	tokens, err := lexer.Tokenise(nil, source+"\n")
	if err != nil {
		return plain
	}
	var line strings.Builder
	row, deadline := 0, time.Now().Add(maxHighlightTime)
	for token := range tokens {
		for part := range strings.Lines(token.Value) {
			part, ends := strings.CutSuffix(part, "\n")
			line.WriteString(t.inkOf(token.Type).On(part))
			if ends && row < len(plain) {
				plain[row] = line.String()
				line.Reset()
				row++
			}
		}
		if time.Now().After(deadline) {
			break
		}
	}
	return plain
}

func (t *Theme) inkOf(kind chroma.TokenType) Ink {
	switch {
	case kind == chroma.KeywordType, kind == chroma.NameClass, kind == chroma.NameAttribute, kind.InSubCategory(chroma.NameBuiltin):
		return t.Type
	case kind.InCategory(chroma.Keyword), kind == chroma.CommentPreproc, kind == chroma.OperatorWord:
		return t.Keyword
	case kind.InCategory(chroma.Comment):
		return t.Muted
	case kind.InSubCategory(chroma.LiteralString):
		return t.Literal
	case kind.InCategory(chroma.Literal), kind == chroma.NameConstant:
		return t.Number
	case kind.InSubCategory(chroma.NameFunction), kind == chroma.NameTag, kind == chroma.NameDecorator, kind == chroma.GenericHeading, kind == chroma.GenericSubheading:
		return t.Function
	case kind == chroma.GenericInserted:
		return t.Good
	case kind == chroma.GenericDeleted:
		return t.Bad
	}
	return ""
}
