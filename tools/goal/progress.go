package goal

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const (
	maxStalledRounds   = 3
	rememberedFailures = 8
)

// tally is what one round's calls came to.
type tally struct {
	progress bool
	failures map[string]bool // signatures
}

func (t *tally) add(call *agent.Call, result *agent.Result) {
	signature := call.Signature()
	switch {
	case strings.HasSuffix(call.Name, "_goal"):
		// Talking about the goal is not work on it, and a new revision is not a new call.
		signature = call.Name + gjson.GetBytes(call.Args, "action").Str
	case !result.IsError && !result.SharedDetails().CommandFailed():
		t.progress = true
		return
	}
	if t.failures == nil {
		t.failures = map[string]bool{}
	}
	t.failures[signature] = true
}

// stall counts the latest rounds without progress.
type stall struct {
	Rounds int `json:"rounds"`
	// Failures has a digest, of the calls that failed, for each recent way of failing.
	Failures string `json:"failures,omitempty"`
}

// after counts a round in. Failing in a new way is a new attempt, and starts the count afresh.
func (s stall) after(round *tally) stall {
	switch {
	case round == nil:
		return s
	case round.progress:
		return stall{}
	case len(round.failures) == 0:
		return stall{s.Rounds + 1, s.Failures}
	}
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(maps.Keys(round.failures)), "\x00")))
	digest := hex.EncodeToString(sum[:6])
	seen := strings.Fields(s.Failures)
	switch {
	case len(seen) == 0:
		return stall{s.Rounds + 1, digest}
	case slices.Contains(seen, digest):
		return stall{s.Rounds + 1, s.Failures}
	}
	return stall{1, strings.Join(append(seen[max(len(seen)+1-rememberedFailures, 0):], digest), " ")}
}
