package terminals

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const escape = "\x1b"

// encodeKey returns what an xterm sends for a key such as "Escape", "Up",
// "Ctrl-X" or "q". In application mode, which editors ask for, the cursor keys differ.
func encodeKey(name string, application bool) (string, error) {
	const shift, alt, ctrl = 1, 2, 4
	key, modifiers := name, 0
	for {
		cut := strings.IndexAny(key, "-+")
		if cut < 0 || cut == len(key)-1 {
			break
		}
		bit := map[string]int{"shift": shift, "s": shift, "alt": alt, "meta": alt, "m": alt, "ctrl": ctrl, "control": ctrl, "c": ctrl}[strings.ToLower(key[:cut])]
		if bit == 0 {
			break
		}
		key, modifiers = key[cut+1:], modifiers|bit
	}
	word := strings.TrimPrefix(strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(key)), "arrow")

	if final, ok := map[string]string{"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F", "f1": "P", "f2": "Q", "f3": "R", "f4": "S"}[word]; ok {
		switch {
		case modifiers != 0:
			return fmt.Sprintf("%s[1;%d%s", escape, modifiers+1, final), nil
		case application || word[0] == 'f':
			return escape + "O" + final, nil
		}
		return escape + "[" + final, nil
	}
	if number, ok := map[string]int{
		"insert": 2, "delete": 3, "del": 3, "pageup": 5, "pgup": 5, "pagedown": 6, "pgdn": 6,
		"f5": 15, "f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24,
	}[word]; ok {
		if modifiers != 0 {
			return fmt.Sprintf("%s[%d;%d~", escape, number, modifiers+1), nil
		}
		return fmt.Sprintf("%s[%d~", escape, number), nil
	}

	if plain, ok := map[string]string{"enter": "\r", "return": "\r", "tab": "\t", "escape": escape, "esc": escape, "space": " ", "backspace": "\x7f"}[word]; ok {
		key = plain
	}
	upper := strings.ToUpper(key)
	switch {
	case utf8.RuneCountInString(key) != 1, modifiers&ctrl != 0 && key != " " && (upper[0] < '@' || upper[0] > '_'):
		return "", fmt.Errorf("unknown key %q; use one character, Enter, Tab, Escape, Space, Backspace, Delete, Up, Down, Left, Right, Home, End, PageUp, PageDown or F1 to F12, with Ctrl-, Alt- or Shift- if need be", name)
	case modifiers&ctrl != 0:
		key = string(rune(upper[0] & 0x1f))
	case modifiers&shift != 0 && key == "\t":
		key = escape + "[Z"
	case modifiers&shift != 0:
		key = upper
	}
	if modifiers&alt != 0 {
		key = escape + key
	}
	return key, nil
}
