package files

import (
	"regexp/syntax"

	"golang.org/x/text/unicode/norm"
)

// inEitherForm lets a pattern's plain text match whether its accents are stored
// as part of their letters or after them, which looks the same to a reader.
func inEitherForm(expr string) string {
	if norm.NFC.String(expr) == norm.NFD.String(expr) {
		return expr
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return expr // compiling it will say why
	}
	addOtherForms(tree)
	return tree.String()
}

func addOtherForms(node *syntax.Regexp) {
	for _, sub := range node.Sub {
		addOtherForms(sub)
	}
	if node.Op != syntax.OpLiteral {
		return
	}
	given := string(node.Rune)
	var forms []*syntax.Regexp
	for _, form := range []string{norm.NFC.String(given), norm.NFD.String(given)} {
		if form != given {
			forms = append(forms, &syntax.Regexp{Op: syntax.OpLiteral, Flags: node.Flags, Rune: []rune(form)})
		}
	}
	if len(forms) > 0 {
		asGiven := &syntax.Regexp{Op: syntax.OpLiteral, Flags: node.Flags, Rune: []rune(given)}
		*node = syntax.Regexp{Op: syntax.OpAlternate, Sub: append(forms, asGiven)}
	}
}
