package export

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	mdhtml "github.com/yuin/goldmark/v2/renderer/html"
	mdtext "github.com/yuin/goldmark/v2/text"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// pageHead forbids scripts and every outside resource, so opening a page tells nobody.
//
//go:embed head.html
var pageHead string

// page builds HTML by hand: html/template's reflection would stop the linker
// from dropping unused methods, which every start of the program would pay for.
type page struct {
	bytes.Buffer
	parser   parser.Parser
	renderer mdhtml.Renderer
	calls    map[string]json.RawMessage // the last reply's arguments, by call id
}

// HTML writes one page that needs no other file and runs no script.
func HTML(w io.Writer, log *session.Log) error {
	p := &page{
		parser:   parser.New(parser.WithExtensions(extension.NewGFMParser())),
		renderer: mdhtml.New(mdhtml.WithExtensions(extension.NewGFMHTMLRenderer())),
		calls:    map[string]json.RawMessage{},
	}
	header, usage := log.Header(), log.Usage()
	p.WriteString(pageHead)
	p.add("<title>%[1]s</title>\n<header><h1>%[1]s</h1><p>%s · %s · %s</p></header>\n", cmp.Or(log.Name(), "Session "+header.ID),
		header.Cwd, header.Timestamp, fmt.Sprintf("%d tokens · $%.4f", usage.Tokens(), usage.Cost.Total))
	for _, e := range log.Branch() {
		if m, err := log.Message(e); err != nil {
			p.add(`<p class="bad">%s</p>`, err.Error())
		} else if m != nil {
			p.message(m)
		}
		if _, err := p.WriteTo(w); err != nil {
			return err
		}
	}
	_, err := p.WriteTo(w)
	return err
}

// add is the only way in for outside text, all of which it escapes.
func (p *page) add(markup string, outside ...string) {
	escaped := make([]any, len(outside))
	for i, s := range outside {
		escaped[i] = html.EscapeString(text.Inert(s))
	}
	fmt.Fprintf(p, markup, escaped...)
}

func (p *page) message(m *llm.Message) {
	switch {
	case m.Role == llm.RoleUser:
		p.add(`<section class="user">%s`, m.Content.Text())
		p.images(m.Content)
		p.add("</section>\n")
	case m.Role == llm.RoleAssistant:
		p.reply(m)
	case m.Role == llm.RoleToolResult:
		p.result(m)
	case m.Execution != nil:
		p.add("<details open><summary><b>!</b> <code>%s</code></summary><pre>%s</pre></details>\n", m.Command, m.Output)
	case m.Summary != "":
		p.add("<details><summary>Summary</summary>")
		p.markdown(m.Summary)
		p.add("</details>\n")
	case m.Display:
		p.add("<details><summary>%s</summary><pre>%s</pre></details>\n", m.CustomType, m.Content.Text())
	}
}

func (p *page) reply(m *llm.Message) {
	clear(p.calls)
	for _, part := range m.Content {
		switch part.Type {
		case llm.BlockText:
			p.markdown(part.Text)
		case llm.BlockThinking:
			p.add("<details><summary>Reasoning</summary><pre>%s</pre></details>\n", part.Thinking)
		case llm.BlockToolCall:
			p.calls[part.ID] = part.Arguments
		}
	}
	if m.Failed() {
		p.add("<p class=\"bad\">%s</p>\n", cmp.Or(m.ErrorMessage, "Stopped"))
	}
}

func (p *page) result(m *llm.Message) {
	args, class := p.calls[m.ToolCallID], "good"
	if m.IsError {
		class = "bad"
	}
	p.add(`<details><summary><b class="%s">%s</b> <code>%s</code></summary><pre>`, class, m.ToolName, toolcall.Subject(args))
	for name, value := range gjson.ParseBytes(args).ForEach {
		p.add("<b>%s</b>: %s\n", name.Str, value.String())
	}
	p.add("</pre><pre>%s\n", m.Content.Text())
	for line := range strings.Lines(gjson.GetBytes(m.Details, "diff").Str) {
		p.add(`<span class="%s">%s</span>`, map[byte]string{'+': "good", '-': "bad"}[line[0]], line)
	}
	p.add("</pre>")
	p.images(m.Content)
	p.add("</details>\n")
}

func (p *page) images(content llm.Content) {
	for _, image := range content.Only(llm.BlockImage) {
		if slices.Contains([]string{images.PNG, images.JPEG, images.GIF, images.WebP}, image.MimeType) {
			p.add(`<img alt="" src="data:%s;base64,%s">`, image.MimeType, image.Data)
		}
	}
}

func (p *page) markdown(prose string) {
	source := []byte(text.Inert(prose))
	doc := p.parser.Parse(source)
	showHTMLAsText(doc, source)
	if err := p.renderer.Render(p, source, doc); err != nil {
		p.add("<pre>%s</pre>\n", prose)
	}
}

// showHTMLAsText keeps words such as <T> readable. The renderer would leave them out.
func showHTMLAsText(parent ast.Node, source []byte) {
	literal := func(s string) ast.Node {
		return ast.NewText(mdtext.NewSingleLineValueFromString(s, mdtext.IdentityDecoder))
	}
	for _, node := range slices.Collect(parent.Children()) {
		switch n := node.(type) {
		case *ast.RawHTML:
			parent.ReplaceChild(n, literal(n.Value.Str(source)))
		case *ast.HTMLBlock:
			paragraph := ast.NewParagraph()
			paragraph.AppendChild(literal(n.Value.Str(source)))
			parent.ReplaceChild(n, paragraph)
		default:
			showHTMLAsText(n, source)
		}
	}
}
