package goal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

const (
	maxStalledRounds = 3
	rememberedRounds = 8
	// longWait is how long a call must take for its repeats to count as waiting for something.
	longWait = 10 * time.Second
)

// tally is what one round's calls came to.
type tally struct {
	// calls has the signature of each call and, if it succeeded, a digest of its result.
	calls     map[string]bool
	succeeded bool
	waited    bool
}

func (t *tally) add(call *agent.Call, result *agent.Result) {
	signature := call.Signature()
	switch {
	case slices.Contains([]string{createTool, getTool, updateTool}, call.Name):
		// Talking about the goal is not work on it, and a new revision is not a new call.
		signature = call.Name + gjson.GetBytes(call.Args, "action").Str
	case !result.IsError && !result.SharedDetails().CommandFailed():
		t.succeeded = true
		t.waited = t.waited || result.Duration >= longWait
		signature += digest(result.Content.Text())
	}
	if t.calls == nil {
		t.calls = map[string]bool{}
	}
	t.calls[digest(signature)] = true
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:6])
}

// stall counts the latest rounds without progress.
type stall struct {
	Rounds int `json:"rounds"`
	// Recent has a digest for each of the latest rounds that differed from those before.
	Recent string `json:"failures,omitempty"`
}

// after counts in a round that left the workspace as tree. A round that repeats a recent
// one is no progress. Failing in a new way is a new attempt, and starts the count afresh.
func (s stall) after(round *tally, tree checkpoint.Tree) stall {
	switch {
	case round == nil:
		return s
	case round.waited:
		return stall{}
	case len(round.calls) == 0:
		return stall{s.Rounds + 1, s.Recent}
	}
	this := digest(fmt.Sprint(slices.Sorted(maps.Keys(round.calls)), tree))
	recent := strings.Fields(s.Recent)
	switch {
	case s.Rounds == 0 && len(recent) > 0 && recent[len(recent)-1] == this:
		return stall{2, s.Recent} // the round before was the first of these
	case slices.Contains(recent, this):
		return stall{s.Rounds + 1, s.Recent}
	}
	next := stall{1, strings.Join(append(recent[max(len(recent)+1-rememberedRounds, 0):], this), " ")}
	if round.succeeded {
		next.Rounds = 0
	} else if len(recent) == 0 {
		next.Rounds = s.Rounds + 1
	}
	return next
}
