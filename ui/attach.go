package ui

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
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

// readImage returns no block, and no error, if there is no such file.
func readImage(path string) (name string, _ llm.Block, _ error) {
	info, _ := os.Stat(path)
	if info == nil || !info.Mode().IsRegular() {
		return "", llm.Block{}, nil
	}
	if info.Size() > images.MaxBytes {
		return "", llm.Block{}, fmt.Errorf("cannot attach %s: it is over %d MB", path, images.MaxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", llm.Block{}, fmt.Errorf("cannot attach an image: %w", err)
	}
	image, err := images.Prepare(data)
	if err != nil {
		return "", llm.Block{}, fmt.Errorf("cannot attach %s: %w; remove the @ to send its name only", path, err)
	}
	return filepath.Base(path), image.Block, nil
}

var mention = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|\s)@(?:"([^"\n]+)"|(\S+))`) })

// mentionedImages reads the images that a prompt names as @path.
func mentionedImages(prompt, workspace string) (attached llm.Content, _ error) {
	for _, match := range mention().FindAllStringSubmatch(prompt, -1) {
		if path := match[1] + strings.TrimRight(match[2], ".,;:!?)"); namesImage(path) {
			_, image, err := readImage(config.ResolvePath(path, workspace))
			if err != nil {
				return nil, err
			}
			if image.Type == llm.BlockImage {
				attached = append(attached, image)
			}
		}
	}
	return attached, nil
}

func (m *model) pasteClipboard() {
	m.perform("Reading the clipboard", func(ctx context.Context) (func(), error) {
		data, err := screen.ReadClipboard(ctx)
		if err != nil || images.Type(data) == "" {
			return func() { m.pasteInEditor(string(data)) }, err
		}
		image, err := images.Prepare(data)
		return func() { m.editor.Attach("from the clipboard", image.Block) }, err
	})
}
