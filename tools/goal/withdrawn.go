package goal

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const withdrawnText = "<goal_round_withdrawn>This round was withdrawn; ignore it.</goal_round_withdrawn>"

type withdrawal struct {
	Key string `json:"key"` // goalId:revision:round
}

// withdrawals are written only by the pi-dsh extension for Pi, which stores a
// round before it knows whether the round will start.
var withdrawals = session.NewFold("pi-dsh/goal-withdrawn", session.OnBranch, func(keys []string, w withdrawal) []string {
	return append(slices.Clip(keys), w.Key)
})

// hideWithdrawnRounds turns each withdrawal into a context edit of the first round with its key.
func (k *Keeper) hideWithdrawnRounds() error {
	log := k.agent.Log()
	keys := slices.Clone(withdrawals.Get(log))
	if len(keys) == 0 {
		return nil
	}
	for _, item := range log.Context() {
		var t ticket
		if item.Message.CustomType != roundType || json.Unmarshal(item.Message.Details, &t) != nil {
			continue
		}
		i := slices.Index(keys, fmt.Sprintf("%s:%d:%d", t.GoalID, t.Revision, t.Round))
		if i < 0 {
			continue
		}
		if keys[i] = ""; item.Message.Content.Text() == withdrawnText {
			continue
		}
		edit, err := session.ContextEdit(item.Entry, llm.Text(withdrawnText))
		if err == nil {
			_, err = log.Append(edit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
