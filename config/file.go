package config

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/google/renameio/v2"
	"github.com/tidwall/jsonc"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes limits every settings, instruction, skill and template file.
const MaxFileBytes = 16 << 20

// ReadText reads a file that a person wrote, as UTF-8 with LF line ends,
// whichever byte order mark and line ends their editor gave it.
func ReadText(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("%s has %d bytes; the limit is %d MiB", path, info.Size(), MaxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), nil
}

// CheckText fails if text, which [ReadText] gave for path, has a character that could not be decoded.
func CheckText(path string, text []byte) error {
	at := bytes.IndexAny(text, "\uFFFD\x00")
	if at < 0 {
		return nil
	}
	line := bytes.Count(text[:at], []byte("\n")) + 1
	if text[at] == 0 {
		return fmt.Errorf("%s:%d: has a NUL character, as UTF-16 without a byte order mark does; remove it, or save the file as UTF-8", path, line)
	}
	if stored, _ := os.ReadFile(path); utf8.Valid(stored) {
		return nil // the file itself has a replacement character
	}
	return fmt.Errorf("%s:%d: not valid UTF-8; save the file in that encoding", path, line)
}

// ReadJSON reads a file that holds one JSON object, and drops its comments and
// trailing commas. A missing or blank file is an empty object. An error names the place.
func ReadJSON(path string) ([]byte, error) {
	data, err := ReadText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return checkObject(path, jsonc.ToJSON(data))
}

func checkObject(path string, data []byte) ([]byte, error) {
	trimmed := bytes.TrimSpace(data)
	if len(trimmed) == 0 {
		return []byte("{}"), nil
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(data, new(json.RawMessage)); errors.As(err, &syntax) {
		before := data[:syntax.Offset]
		line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')-1
		return nil, fmt.Errorf("%s:%d:%d: not valid JSON: %w", path, line, column, err)
	}
	if err := CheckText(path, data); err != nil { // a rule or a path with a garbled character would silently match nothing
		return nil, err
	}
	if trimmed[0] != '{' {
		return nil, fmt.Errorf("%s: must hold a JSON object, {...}", path)
	}
	return trimmed, nil
}

// UpdateJSON replaces the object in a file with what change makes of it: under
// the lock that Pi takes too, in one atomic step, and through a symbolic link.
// A file that is damaged, or whose comments would be lost, is left alone.
// A new file is private to the user; an old one keeps its mode.
func UpdateJSON(path string, change func(object []byte) ([]byte, error)) error {
	return updateLocked(context.Background(), path, 10*time.Second, change)
}

func updateLocked(ctx context.Context, path string, abandonedAfter time.Duration, change func(object []byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	unlock, err := LockBeside(ctx, path, abandonedAfter)
	if err != nil {
		return err
	}
	defer unlock()

	data, err := ReadText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !json.Valid(data) && json.Valid(jsonc.ToJSON(data)) {
		return fmt.Errorf("%s has comments or trailing commas, which saving would lose, so it was left as it is; remove them, or edit it by hand", path)
	}
	if data, err = checkObject(path, data); err != nil {
		return fmt.Errorf("%w; the file was left as it is", err)
	}
	before := bytes.Clone(data)
	if data, err = change(data); err != nil || bytes.Equal(data, before) {
		return err
	}
	var out bytes.Buffer
	if err := json.Indent(&out, data, "", "  "); err != nil {
		return err
	}
	out.WriteByte('\n')
	target := canonical(path)
	return renameio.WriteFile(target, out.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(target)))
}

// mergeJSON lays over on base: objects merge key by key, anything else replaces.
func mergeJSON(base, over json.RawMessage) json.RawMessage {
	if len(over) == 0 {
		return base
	}
	var into, from map[string]json.RawMessage
	if json.Unmarshal(base, &into) != nil || json.Unmarshal(over, &from) != nil || into == nil || from == nil {
		return over
	}
	for key, value := range from {
		into[key] = mergeJSON(into[key], value)
	}
	merged, _ := json.Marshal(into) // its parts were just parsed
	return merged
}
