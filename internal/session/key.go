package session

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Key is a file name that no other session has. It is the id, unless that was
// chosen, as with --session-id, and so may be in use in another folder too.
func (h Header) Key() string {
	if !h.ChosenID && uuid.Validate(h.ID) == nil {
		return h.ID
	}
	plain := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.", r) {
			return r
		}
		return '_'
	}, text.Head(strings.TrimLeft(h.ID, "."), 128))
	return plain + "@" + h.digest()[:8]
}

func (h Header) digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(h.ID+"\x00"+h.Cwd+"\x00"+h.Timestamp)))
}

// StatePath returns the session's own folder in parent or, given an extension,
// its own file. State that an earlier version stored under another name is used
// where it is, because running jobs still write there.
func (h Header) StatePath(parent, extension string) string {
	if !h.ChosenID && h.Key() != h.ID {
		for _, name := range []string{h.digest(), h.ID} {
			path := filepath.Join(parent, name+extension)
			if _, err := os.Lstat(path); err == nil && filepath.Dir(path) == filepath.Clean(parent) {
				return path
			}
		}
	}
	return filepath.Join(parent, h.Key()+extension)
}
