// Package spill moves what is too large for the model's context into files.
package spill

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Folder is where one session's files go. It is made on first use.
type Folder string

// For returns a session's folder.
func For(stateDir string, owner session.Header) Folder {
	return Folder(owner.StatePath(filepath.Join(stateDir, "spill"), ""))
}

func safeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-') {
			return r
		}
		return '_'
	}, text.Head(name, 64))
}

// Create makes a new private file whose name starts with name and cannot be guessed.
func (f Folder) Create(name, extension string) (*os.File, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	secret.KeepMasked(string(f) + "/")
	return os.CreateTemp(string(f), safeName(name)+"-*."+safeName(extension))
}

func (f Folder) save(name, extension string, data []byte) (string, error) {
	file, err := f.Create(name, extension)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// Save stores text in a new file, with its secrets masked, and returns the path.
func (f Folder) Save(name, whole string) (string, error) {
	return f.save(name, "txt", []byte(secret.Mask(whole)))
}

// Text saves whole and returns its head and tail around a note of where it is,
// in limit bytes. headPercent is the head's share of what is kept.
func (f Folder) Text(name, whole string, limit, headPercent int) (string, error) {
	whole = secret.Mask(whole)
	path, err := f.save(name, "txt", []byte(whole))
	if err != nil {
		return "", err
	}
	note := fmt.Sprintf("\n[… cut; all %d bytes are in %s …]\n", len(whole), path)
	room := max(limit-len(note), 0)
	head := room * headPercent / 100
	return text.Head(whole, head) + note + text.Tail(whole, room-head), nil
}

// Content returns content as text of about limit bytes at most, having saved its images and any text that does not fit.
func (f Folder) Content(name string, content llm.Content, limit, headPercent int) (string, error) {
	images, err := f.images(name, content)
	body := content.Text()
	if err == nil && len(body)+len(images) > limit {
		body, err = f.Text(name, body, limit-len(images), headPercent)
	}
	return body + images, err
}

// images saves the images in content and returns a line for each that says where it is.
func (f Folder) images(name string, content llm.Content) (string, error) {
	var notes strings.Builder
	for _, image := range content.Only(llm.BlockImage) {
		data, err := base64.StdEncoding.DecodeString(image.Data)
		if err != nil {
			return "", err
		}
		path, err := f.save(name, strings.TrimPrefix(image.MimeType, "image/"), data)
		if err != nil {
			return "", err
		}
		notes.WriteString("\n[an image was moved to " + path + "; read_image shows it]")
	}
	return notes.String(), nil
}
