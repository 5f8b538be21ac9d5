package keys

import (
	"fmt"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"
)

// Bytes is what an xterm sends for a key, with its cursor keys in application mode or not.
func Bytes(press tea.KeyPressMsg, application bool) string {
	held := 1 + int(press.Mod&(tea.ModShift|tea.ModAlt|tea.ModCtrl))
	if final, found := map[rune]byte{
		tea.KeyUp: 'A', tea.KeyDown: 'B', tea.KeyRight: 'C', tea.KeyLeft: 'D', tea.KeyHome: 'H', tea.KeyEnd: 'F',
		tea.KeyF1: 'P', tea.KeyF2: 'Q', tea.KeyF3: 'R', tea.KeyF4: 'S',
	}[press.Code]; found {
		switch {
		case held > 1:
			return fmt.Sprintf("\x1b[1;%d%c", held, final)
		case application || final >= 'P':
			return "\x1bO" + string(final)
		}
		return "\x1b[" + string(final)
	}
	if number, found := map[rune]int{
		tea.KeyInsert: 2, tea.KeyDelete: 3, tea.KeyPgUp: 5, tea.KeyPgDown: 6,
		tea.KeyF5: 15, tea.KeyF6: 17, tea.KeyF7: 18, tea.KeyF8: 19, tea.KeyF9: 20, tea.KeyF10: 21, tea.KeyF11: 23, tea.KeyF12: 24,
	}[press.Code]; found {
		return fmt.Sprintf("\x1b[%d%s~", number, strings.TrimSuffix(fmt.Sprintf(";%d", held), ";1"))
	}
	if press.Mod.Contains(tea.ModAlt) {
		press.Mod &^= tea.ModAlt
		return "\x1b" + Bytes(press, application)
	}
	if press.Mod.Contains(tea.ModCtrl) && press.Code > unicode.MaxASCII && press.BaseCode != 0 {
		press.Code = press.BaseCode // the Latin letter on that key
	}
	switch code := press.Code; {
	case press.Text != "":
		return press.Text
	case code == tea.KeyTab && press.Mod.Contains(tea.ModShift):
		return "\x1b[Z"
	case code == tea.KeyKpEnter:
		return "\r"
	case code > unicode.MaxRune:
		return ""
	case press.Mod.Contains(tea.ModCtrl) && (code == ' ' || code >= '@' && code <= 'z'):
		return string(code & 0x1f)
	case press.Mod.Contains(tea.ModShift):
		return string(unicode.ToUpper(code))
	}
	return string(press.Code)
}
