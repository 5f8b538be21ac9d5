package paint

import (
	"slices"
	"testing"
)

func TestBothFormsOfDiffReadAlike(t *testing.T) {
	want := []DiffLine{{' ', 9, 9, "kept"}, {'-', 10, 0, "-- old"}, {'+', 0, 10, "  new"}, {}, {'+', 0, 31, "more"}, {' ', 31, 32, "end"}}
	for name, diff := range map[string]string{
		"unified": "--- a/f\n+++ b/f\n@@ -9,2 +9,2 @@\n kept\n--- old\n+  new\n@@ -31 +31,2 @@\n+more\n end\n\\ No newline at end of file\n",
		"Pi's":    "    ...\n  9 kept\n-10 -- old\n+10   new\n    ...\n+31 more\n 31 end\n    ...",
	} {
		if got := ParseDiff(diff); !slices.Equal(got, want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}
