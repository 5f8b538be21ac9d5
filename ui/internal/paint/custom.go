package paint

import (
	"errors"
	"fmt"
	"image/color"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/lucasb-eyer/go-colorful"
	"github.com/tidwall/gjson"
)

// Palette is one of Pi's theme files. A colour is nil where the theme wants the terminal's own.
type Palette struct {
	background Background
	colours    map[string]color.Color
}

// ParsePalette reads a theme file.
func ParsePalette(data []byte) (*Palette, error) {
	file := gjson.ParseBytes(data)
	if !file.Get("colors").IsObject() {
		return nil, errors.New(`it has no "colors" object`)
	}
	p, vars := &Palette{colours: map[string]color.Color{}}, file.Get("vars").Map()
	for role, value := range file.Get("colors").ForEach {
		colour, err := resolveColour(value, vars)
		if err != nil {
			return nil, fmt.Errorf("colors.%s: %w", role.Str, err)
		}
		p.colours[role.Str] = colour
	}
	p.background = map[string]Background{"dark": Dark, "light": Light}[file.Get("appearance").Str]
	if panel := p.colours["userMessageBg"]; p.background == Unknown && panel != nil {
		p.background = Dark
		if color.GrayModel.Convert(panel).(color.Gray).Y > 127 {
			p.background = Light
		}
	}
	return p, nil
}

func resolveColour(value gjson.Result, vars map[string]gjson.Result) (color.Color, error) {
	for range len(vars) + 1 {
		next, isVariable := vars[value.Str]
		switch {
		case value.Type == gjson.Number && value.Num >= 0 && value.Num <= 255:
			return ansi.IndexedColor(value.Int()), nil
		case value.Type != gjson.String:
			return nil, fmt.Errorf("%s is not a colour, or a number from 0 to 255", value.Raw)
		case value.Str == "":
			return nil, nil
		case !isVariable:
			return parseColour(value.Str)
		}
		value = next
	}
	return nil, errors.New("its variables refer to each other in a circle")
}

// Theme lays the palette over the built-in theme for its background, which supplies what the file leaves out.
func (p *Palette) Theme(terminal Background, profile colorprofile.Profile) *Theme {
	if p.background != Unknown {
		terminal = p.background
	}
	t := NewTheme(terminal, profile)
	for role, ink := range map[string]*Ink{
		"accent": &t.Accent, "muted": &t.Muted, "borderMuted": &t.Border, "success": &t.Good, "warning": &t.Warn, "error": &t.Bad,
		"syntaxKeyword": &t.Keyword, "syntaxString": &t.Literal, "syntaxNumber": &t.Number, "syntaxFunction": &t.Function, "syntaxType": &t.Type,
	} {
		if colour, given := p.colours[role]; given {
			*ink = inkFor(38, colour)
		}
	}
	for role, ink := range map[string]*Ink{"userMessageBg": &t.Panel, "toolSuccessBg": &t.Added, "toolErrorBg": &t.Removed} {
		if colour, given := p.colours[role]; given && profile >= colorprofile.ANSI256 {
			*ink = inkFor(48, colour)
		}
	}
	return t
}

// inkFor gives a colour as the foreground, with 38, or the background, with 48.
func inkFor(layer int, colour color.Color) Ink {
	switch c := colour.(type) {
	case ansi.IndexedColor:
		return Ink(fmt.Sprintf("%d;5;%d", layer, c))
	case colorful.Color:
		r, g, b := c.RGB255()
		return Ink(fmt.Sprintf("%d;2;%d;%d;%d", layer, r, g, b))
	}
	return ""
}
