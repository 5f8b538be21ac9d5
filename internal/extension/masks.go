package extension

import (
	"bytes"
	"os"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// maskedWrite is a file that host/masks.ts is about to replace, and the masks in its new content.
type maskedWrite struct {
	Path  string
	Masks []string
}

// secretsInFile returns, by mask, the values that the file holds now.
func secretsInFile(write maskedWrite) (map[string]string, error) {
	values := map[string]string{}
	var content []byte
	if info, err := os.Stat(write.Path); err == nil && info.Mode().IsRegular() {
		content, _ = os.ReadFile(write.Path) // the masks did not come from a file that cannot be read
	}
	for _, mask := range write.Masks {
		if value, _ := secret.Restore(mask); value != mask && bytes.Contains(content, []byte(value)) {
			values[mask] = value
		}
	}
	return values, nil
}
