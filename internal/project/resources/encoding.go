package resources

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/pi-dsh/pi-dsh/config"
)

// maxAccentsInARow tells a Western language from one in another alphabet, whose words have no ASCII letters.
const maxAccentsInARow = 3

// readProse is [config.ReadText] for what a model is to read. Bytes that are not UTF-8 are taken as Windows-1252.
func readProse(path string) (string, error) {
	data, err := config.ReadText(path)
	if err != nil || !bytes.Contains(data, []byte("\uFFFD")) {
		return string(data), err
	}
	stored, err := os.ReadFile(path)
	if isUTF16 := bytes.IndexByte(stored, 0) >= 0; err != nil || isUTF16 {
		return string(data), err
	}
	var prose strings.Builder
	for inARow := 0; len(stored) > 0; {
		r, size := utf8.DecodeRune(stored)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(stored[0])
			inARow++
		} else if size == 1 {
			inARow = 0
		}
		if inARow > maxAccentsInARow {
			return "", fmt.Errorf("%s is neither UTF-8 nor Windows-1252; save it as UTF-8", path)
		}
		prose.WriteRune(r)
		stored = stored[size:]
	}
	return strings.ReplaceAll(strings.TrimPrefix(prose.String(), "\uFEFF"), "\r\n", "\n"), nil
}
