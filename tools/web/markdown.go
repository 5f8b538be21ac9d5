package web

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/marker"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// Markdown repeats a prefix on each line for each level, and fills each row to the
// widest. Past these limits the text is kept without its layout, so that a small page cannot become a huge one.
const (
	maxIndent = 12
	maxCells  = 100_000
)

// mayEscape is what the converter puts before each character that it may give a backslash.
const mayEscape = string(marker.MarkerEscaping)

// withoutEscapes keeps only the escapes that a table needs. One as in api\_key would hide a key or its name from masking.
var withoutEscapes = strings.NewReplacer(mayEscape+"|", mayEscape+"|", mayEscape, "")

func markdown(ctx context.Context, page []byte, from *url.URL) (string, error) {
	doc, err := html.Parse(bytes.NewReader(page))
	if err != nil {
		return "", err
	}
	simplify(doc, 0)
	conv := converter.NewConverter(converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve))))
	conv.Register.TagType("svg", converter.TagTypeRemove, converter.PriorityStandard)
	conv.Register.TextTransformer(func(_ converter.Context, text string) string { return withoutEscapes.Replace(text) }, converter.PriorityLate)
	conv.Register.Renderer(func(converter.Context, converter.Writer, *html.Node) converter.RenderStatus {
		if ctx.Err() != nil {
			return converter.RenderSuccess // skips what is left
		}
		return converter.RenderTryNext
	}, converter.PriorityEarly)
	public := *from
	public.User = nil
	converted, err := conv.ConvertNode(doc, converter.WithDomain(public.String()))
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return string(converted), err
}

// simplify enforces the limits, and drops images that are written into the page.
// It masks known secrets before a "<" in one is rewritten.
func simplify(n *html.Node, indent int) {
	if n.Type == html.TextNode {
		n.Data = secret.Mask(n.Data)
	}
	switch n.DataAtom {
	case atom.Blockquote, atom.Ul, atom.Ol:
		if indent++; indent > maxIndent {
			makePlain(n)
		}
	case atom.Table:
		if cellsOf(n) > maxCells {
			for part := range n.Descendants() {
				if part.DataAtom == atom.Td || part.DataAtom == atom.Th || part.DataAtom == atom.Table {
					makePlain(part)
				}
			}
			makePlain(n)
		}
	case atom.Img:
		n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "src" && strings.HasPrefix(a.Val, "data:") })
	}
	for child := range n.ChildNodes() {
		simplify(child, indent)
	}
}

func makePlain(n *html.Node) { n.DataAtom, n.Data = atom.Div, "div" }

// cellsOf estimates the size of a table once its spans and short rows are filled in.
func cellsOf(t *html.Node) int {
	var rows, widest int
	for section := range t.ChildNodes() { // the parser puts every row in one
		for row := range section.ChildNodes() {
			width := 0
			for cell := range row.ChildNodes() {
				if cell.Type == html.ElementNode {
					width = min(width+span(cell, "colspan")*span(cell, "rowspan"), maxCells)
				}
			}
			if width > 0 {
				rows, widest = rows+1, max(widest, width)
			}
		}
	}
	return widest * (rows + widest)
}

func span(cell *html.Node, attribute string) int {
	size, _ := strconv.Atoi(dom.GetAttributeOr(cell, attribute, "")) // what is no number spans one
	return min(max(size, 1), maxCells)
}
