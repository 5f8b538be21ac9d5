package paint

import "testing"

// The expected values are what Pi 1.10.0 makes of each.
func TestColoursAreReadAsPiReadsThem(t *testing.T) {
	for written, want := range map[string]string{
		"#0af":                    "#00aaff",
		"okhsl(234 3% 89%)":       "#dee0e1",
		"okhsl(295 50% 67%)":      "#a798d7",
		"okhsl(83 88% 67%)":       "#cd9a22",
		"okhsl(233 41% 24%)":      "#213b49",
		"okhsl(20 99% 63%)":       "#fe5462",
		"okhsl(159deg 0.59 0.67)": "#68b78d",
		"okhsl(0 50% 100%)":       "#ffffff",
		"oklch(62% 0.1 200)":      "#1c989e",
		"OKLCH(0.7 0.4 140deg)":   "#3abd00",
	} {
		got, err := parseColour(written)
		wanted, _ := parseColour(want)
		if err != nil || got.DistanceRgb(wanted) > 0.015 {
			t.Errorf("%s is %s (%v), want %s", written, got.Hex(), err, want)
		}
	}
}
