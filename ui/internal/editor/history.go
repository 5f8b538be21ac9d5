package editor

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// The file is cut to its newer half when it passes maxHistoryBytes. A longer
// prompt than maxSavedPrompt is remembered only until the program ends.
const (
	maxHistoryBytes = 2 << 20
	maxSavedPrompt  = 128 << 10
)

// History is the prompts sent so far, shared between sessions through a file of one JSON string a line.
type History struct {
	prompts []string
	back    int // how many prompts before the draft the editor shows
	// left holds, by back, what was in the editor when browsing moved on: the draft, and prompts as amended.
	left map[int]Draft
}

// ReadPrompts returns the saved prompts, oldest first. Lines that it cannot read are skipped.
func ReadPrompts(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var prompts []string
	for line := range bytes.Lines(data) {
		var prompt string
		if json.Unmarshal(line, &prompt) == nil && prompt != "" {
			prompts = append(prompts, prompt)
		}
	}
	return slices.Compact(prompts), err
}

// SavePrompt adds a prompt to the file, which other processes may be writing too.
func SavePrompt(path, prompt string) (err error) {
	if len(prompt) > maxSavedPrompt {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Size() > maxHistoryBytes {
		if err := keepNewerHalf(file); err != nil {
			return err
		}
	}
	return json.NewEncoder(file).Encode(secret.Mask(prompt))
}

func keepNewerHalf(file *os.File) error {
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	_, newer, _ := bytes.Cut(data[len(data)/2:], []byte("\n"))
	_, err = file.Write(newer)
	return err
}

// Load puts earlier sessions' prompts before this one's.
func (h *History) Load(prompts []string) { h.prompts = append(prompts, h.prompts...) }

// Add remembers a prompt and ends any browsing.
func (h *History) Add(prompt string) {
	if n := len(h.prompts); n == 0 || h.prompts[n-1] != prompt {
		h.prompts = append(h.prompts, prompt)
	}
	h.back, h.left = 0, nil
}

// Browse shows an older prompt, or with a negative step a newer one, and at last the draft again.
func (h *History) Browse(e *Editor, older int) {
	back := h.back + older
	if back < 0 || back > len(h.prompts) {
		return
	}
	if h.left == nil {
		h.left = map[int]Draft{}
	}
	h.left[h.back] = e.Take()
	h.back = back
	if left := h.left[back]; back == 0 || !left.Empty() {
		e.Draft = left
	} else {
		e.Paste(h.prompts[len(h.prompts)-back])
	}
}
