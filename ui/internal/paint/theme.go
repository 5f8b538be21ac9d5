// Package paint colours, measures and lays out lines of terminal text.
package paint

import (
	"strings"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// Ink is the parameters of one SGR sequence. The zero value is the terminal's own text style.
type Ink string

// The inks that need no colour.
const (
	Bold      Ink = "1"
	Italic    Ink = "3"
	Underline Ink = "4"
	Reverse   Ink = "7"
	Struck    Ink = "9"
)

func (i Ink) sequence() string { return "\x1b[" + string(i) + "m" }

// On styles plain text.
func (i Ink) On(s string) string {
	if i == "" || s == "" {
		return s
	}
	return i.sequence() + s + ansi.ResetStyle
}

// With lays another ink over this one.
func (i Ink) With(over Ink) Ink {
	if i == "" || over == "" {
		return i + over
	}
	return i + ";" + over
}

// Behind pads a line, which may be styled already, and gives it this background.
func (i Ink) Behind(line string, width int) string {
	if i == "" {
		return line
	}
	return i.On(strings.ReplaceAll(Pad(line, width), ansi.ResetStyle, ansi.ResetStyle+i.sequence()))
}

// Theme is the palette for one kind of terminal background.
type Theme struct {
	Light bool

	Accent, Muted, Border, Good, Warn, Bad Ink
	// Backgrounds, which a theme leaves empty unless it knows what they lie on.
	Panel, Added, Removed Ink

	Keyword, Literal, Number, Function, Type Ink
}

// Background is what is known of the terminal's.
type Background int

// A terminal need not say what its background is.
const (
	Unknown Background = iota
	Dark
	Light
)

// NewTheme picks a palette. On an unknown background it keeps to the
// terminal's own sixteen colours, which its user has chosen to be readable.
func NewTheme(background Background, profile colorprofile.Profile) *Theme {
	if background == Unknown || profile < colorprofile.ANSI256 {
		return &Theme{
			Light:  background == Light,
			Accent: "36", Muted: "2", Border: "2", Good: "32", Warn: "33", Bad: "31",
			Keyword: "35", Literal: "32", Number: "33", Function: "34", Type: "36",
		}
	}
	// Tints are too faint to survive rounding to 256 colours, so each names its own stand-in.
	tint := func(rgb, indexed Ink) Ink {
		if profile == colorprofile.TrueColor {
			return "48;2;" + rgb
		}
		return "48;5;" + indexed
	}
	const fg = "38;2;"
	if background == Light {
		return &Theme{
			Light:  true,
			Accent: fg + "36;92;200", Muted: fg + "104;110;122", Border: fg + "184;189;199",
			Good: fg + "22;122;60", Warn: fg + "160;94;0", Bad: fg + "196;40;52",
			Panel: tint("235;238;244", "255"), Added: tint("218;245;224", "194"), Removed: tint("253;226;226", "224"),
			Keyword: fg + "136;56;190", Literal: fg + "30;116;70", Number: fg + "176;80;10", Function: fg + "36;92;200", Type: fg + "0;116;132",
		}
	}
	return &Theme{
		Accent: fg + "122;170;255", Muted: fg + "140;147;162", Border: fg + "76;82;98",
		Good: fg + "126;206;140", Warn: fg + "234;188;104", Bad: fg + "246;122;130",
		Panel: tint("42;46;58", "236"), Added: tint("28;58;40", "22"), Removed: tint("72;34;40", "52"),
		Keyword: fg + "198;152;250", Literal: fg + "160;210;140", Number: fg + "244;168;116", Function: fg + "122;170;255", Type: fg + "104;208;216",
	}
}

// Mark is an item's symbol in its colour.
func (t *Theme) Mark(tone api.Tone) string {
	inks := map[api.Tone]Ink{api.Active: t.Accent, api.Done: t.Good, api.Attention: t.Warn, api.Broken: t.Bad}
	if ink, coloured := inks[tone]; coloured {
		return ink.On(tone.Mark())
	}
	return t.Muted.On(tone.Mark())
}

// Hints lists keys and what they do, given in pairs, as far as they fit. Unbound keys are left out.
func (t *Theme) Hints(width int, pairs ...string) string {
	line := ""
	for i := 0; i+1 < len(pairs); i += 2 {
		longer := Join("  ", line, pairs[i]+" "+t.Muted.On(pairs[i+1]))
		if pairs[i] != "" && Width(longer) <= width {
			line = longer
		}
	}
	return line
}
