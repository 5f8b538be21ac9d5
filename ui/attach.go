package ui

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

func namesImage(path string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp"}, strings.ToLower(filepath.Ext(path)))
}

// droppedImage returns the absolute path in a paste that is one image's path, quoted as terminals do it.
func droppedImage(pasted string) string {
	path := strings.ReplaceAll(strings.Trim(pasted, ` '"`), `\`, "")
	if link, err := url.Parse(path); err == nil && link.Scheme == "file" {
		path = link.Path
	}
	if !filepath.IsAbs(path) || !namesImage(path) || strings.ContainsAny(path, "\r\n") {
		return ""
	}
	return path
}

var mention = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|\s)@(?:"([^"\n]+)"|(\S+))`) })

// mentionedImages reads the images that a prompt names as @path.
func mentionedImages(ctx context.Context, session api.Session, prompt string) (attached api.Content, _ error) {
	for _, match := range mention().FindAllStringSubmatch(prompt, -1) {
		if path := match[1] + strings.TrimRight(match[2], ".,;:!?)"); namesImage(path) {
			loaded, err := session.Do(ctx, api.LoadImage{Path: path})
			if err != nil {
				return nil, fmt.Errorf("%w; remove the @ to send its name only", err)
			}
			attached = append(attached, loaded.Draft...)
		}
	}
	return attached, nil
}

func (m *model) pasteClipboard() {
	m.perform("Reading the clipboard", func(ctx context.Context, _ string) (func(), error) {
		data, err := screen.ReadClipboard(ctx)
		if err != nil {
			return nil, err
		}
		loaded, err := m.session.Do(ctx, api.LoadImage{Data: data})
		if len(loaded.Draft) == 0 {
			return func() { m.pasteInEditor(string(data)) }, err
		}
		return func() { m.editor.Attach("from the clipboard", loaded.Draft[0]) }, nil
	})
}
