package acp

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// readPrompt makes one text, in which a mention keeps its place, followed by the images.
func readPrompt(prompt []block) (api.Prompt, error) {
	var said, attached strings.Builder
	var pictures api.Content
	for i, b := range prompt {
		switch {
		case b.Type == "text":
			if i > 0 && prompt[i-1].Type == "text" {
				said.WriteString("\n")
			}
			said.WriteString(b.Text)
		case b.Type == "resource_link":
			said.WriteString(" " + localName(b.URI) + " ")
		case b.Type == "resource" && b.Resource.Blob == "":
			name := localName(b.Resource.URI)
			said.WriteString(" " + name + " ")
			fmt.Fprintf(&attached, "\n\n<file name=%q>\n%s\n</file>", name, b.Resource.Text)
		case b.Type == "image", b.Type == "resource":
			pictures = append(pictures, api.Block{Type: api.BlockImage, Data: b.Data + b.Resource.Blob})
		default:
			return api.Prompt{}, invalid("a prompt can hold text, images and resources, but not %q", b.Type)
		}
	}
	text := said.String() + attached.String()
	if strings.TrimSpace(text) != "" {
		return api.Prompt{Content: append(api.Text(text), pictures...), Attached: attached.Len() > 0}, nil
	}
	if len(pictures) == 0 {
		return api.Prompt{}, invalid("the prompt is empty")
	}
	return api.Prompt{Content: pictures}, nil
}

// fitImages replaces each image by one that a model takes.
func (s *hosted) fitImages(content api.Content) error {
	for i, b := range content {
		if b.Type != api.BlockImage {
			continue
		}
		var fitted api.Reply
		data, err := base64.StdEncoding.DecodeString(b.Data)
		if err == nil {
			fitted, err = s.do(api.LoadImage{Data: data})
		}
		if err != nil {
			return invalid("an image of the prompt cannot be attached: %v", err)
		}
		if len(fitted.Draft) == 0 {
			return invalid("an attachment of the prompt is neither text nor an image in a known format")
		}
		content[i] = fitted.Draft[0]
	}
	return nil
}

// localName turns a file URI into the path that tools take, and keeps a fragment such as #L10.
func localName(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" {
		return uri
	}
	return strings.TrimSuffix(u.Path+"#"+u.Fragment, "#")
}

// fenced keeps text exact, since clients render it as Markdown.
func fenced(code string) string {
	if code == "" {
		return ""
	}
	longest, run := 2, 0
	for _, c := range code {
		if run++; c != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + strings.TrimSuffix(code, "\n") + "\n" + fence
}

func textBlock(text string) block { return block{Type: "text", Text: text} }

// blocks returns what a client can show of some content. It is never nil.
func blocks(content api.Content) []block {
	shown := []block{}
	for _, b := range content {
		switch {
		case b.Type == api.BlockText && b.Text != "":
			shown = append(shown, textBlock(b.Text))
		case b.Type == api.BlockImage && b.Data != "":
			shown = append(shown, block{Type: "image", Data: b.Data, MimeType: b.MimeType})
		}
	}
	return shown
}
