package jobs

import (
	"strings"
	"testing"
)

func TestNoCutLeavesHalfOfAKey(t *testing.T) {
	const setting = "API_TOKEN=Zq81LmVx0aPw7RtYb3Kd"
	output := []byte("PORT=3000\n" + setting + "\ndone")
	for n := range len(output) {
		for _, part := range []string{string(firstPart(output, n)), string(lastPart(output, n))} {
			if strings.ContainsAny(part, "ZK") != strings.Contains(part, setting) || n < 5 && len(part) != n {
				t.Errorf("%d bytes are %q", n, part)
			}
		}
	}
}
