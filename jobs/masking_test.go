package jobs

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestNoCutLeavesHalfOfAKey(t *testing.T) {
	key := testenv.Key("cut", 36)
	for _, setting := range []string{"API_TOKEN=" + key, `api_key": "` + key, "Authorization: Bearer " + key, "ghp_" + key} {
		output := []byte("PORT=3000\n" + setting + "\ndone")
		for n := range len(output) {
			// The last is a reading of a job that has printed n bytes so far.
			for _, part := range []string{string(firstPart(output, n)), string(lastPart(output, n)), string(firstPart(output[:n], n))} {
				if (strings.Contains(part, key[:3]) || strings.Contains(part, key[33:])) != strings.Contains(part, setting) || n < 5 && len(part) != n {
					t.Errorf("%d bytes are %q", n, part)
				}
			}
		}
	}
}
