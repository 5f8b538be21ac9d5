package markdown

import (
	"strings"

	"github.com/yuin/goldmark/v2/ast"
)

// CodeBlock is a block's text as it was written, without its fence.
type CodeBlock struct{ Language, Code string }

// CodeBlocks lists the code in a text, also that in lists and quotes.
func CodeBlocks(source string) (blocks []CodeBlock) {
	if len(source) > maxSource {
		return nil
	}
	data := []byte(source)
	var collect func(ast.Node)
	collect = func(parent ast.Node) {
		for node := range parent.Children() {
			if block, isCode := node.(*ast.CodeBlock); isCode {
				language, _ := block.Language(data)
				blocks = append(blocks, CodeBlock{language, strings.TrimSuffix(block.Value.Str(data), "\n")})
			} else {
				collect(node)
			}
		}
	}
	collect(sharedParser().Parse(data))
	return blocks
}
