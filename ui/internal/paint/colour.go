package paint

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lucasb-eyer/go-colorful"
)

// parseColour reads "#0af", "#00aaff", "oklch(62% 0.1 200)" and "okhsl(250 60% 55%)".
func parseColour(written string) (colorful.Color, error) {
	if strings.HasPrefix(written, "#") {
		return colorful.Hex(written)
	}
	space, list, _ := strings.Cut(strings.ToLower(written), "(")
	var n []float64
	for _, field := range strings.Fields(strings.TrimSuffix(list, ")")) {
		digits, percent := strings.CutSuffix(strings.TrimSuffix(field, "deg"), "%")
		value, err := strconv.ParseFloat(digits, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return colorful.Color{}, fmt.Errorf("%q is not a number", field)
		}
		if percent {
			value /= 100
		}
		n = append(n, value)
	}
	switch {
	case len(n) == 3 && space == "oklch":
		return colorful.OkLch(n[0], min(n[1], mostChroma(n[0], n[2])), n[2]).Clamped(), nil
	case len(n) == 3 && space == "okhsl":
		return okhsl(n[0], min(max(n[1], 0), 1), min(max(n[2], 0), 1)).Clamped(), nil
	}
	return colorful.Color{}, fmt.Errorf(`%q is neither in vars nor a colour such as "#00aaff"`, written)
}

// mostChroma finds the edge of sRGB at an Oklab lightness and hue, by halving.
func mostChroma(lightness, hue float64) float64 {
	low, high := 0.0, 0.5
	for range 20 {
		if middle := (low + high) / 2; colorful.OkLch(lightness, middle, hue).IsValid() {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// okhsl converts from Björn Ottosson's Okhsl, whose definition gives every constant
// here: https://bottosson.github.io/posts/colorpicker/
func okhsl(hue, saturation, lightness float64) colorful.Color {
	l := lightness * (lightness + 0.206) / (1.206 / 1.03 * (lightness + 0.03))
	edge := mostChroma(l, hue)
	if saturation == 0 || edge == 0 || lightness == 1 {
		return colorful.OkLch(l, 0, hue)
	}
	// Below the hue's most colourful point, the edge is a straight line from black.
	const dim = 0.2
	slope := mostChroma(dim, hue) / dim
	r, g, b := colorful.OkLch(dim, slope*dim, hue).LinearRgb()
	peak := dim / math.Cbrt(max(r, g, b))
	scale := edge / min(l*slope, (1-l)*peak*slope/(1-peak))

	y, x := math.Sincos(hue * math.Pi / 180)
	rising := 0.11516993 + 1/(7.4477897+4.1590124*y+x*(-2.19557347+1.75198401*y+x*(-2.13704948-10.02301043*y+x*(-4.24894561+5.38770819*y+4.69891013*x))))
	falling := 0.11239642 + 1/(1.6132032-0.68124379*y+x*(0.40370612+0.90148123*y+x*(-0.27087943+0.6122399*y+x*(0.00299215-0.45399568*y-0.14661872*x))))
	softMin := func(a, b, power float64) float64 { return math.Pow(math.Pow(a, -power)+math.Pow(b, -power), -1/power) }
	start, middle := softMin(0.4*l, 0.8*(1-l), 2), 0.9*scale*softMin(l*rising, (1-l)*falling, 4)

	// Chroma runs on a curve from nothing to the middle, at a saturation of 0.8, and on another to the edge.
	curve := func(t, steepness, end float64) float64 { return t * steepness / (1 - (1-steepness/end)*t) }
	if saturation < 0.8 {
		return colorful.OkLch(l, curve(saturation/0.8, 0.8*start, middle), hue)
	}
	return colorful.OkLch(l, middle+curve((saturation-0.8)/0.2, 0.3125*middle*middle/start, edge-middle), hue)
}
