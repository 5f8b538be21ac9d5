package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// ControlType is the hidden message that carries the packs' State.
const ControlType = "pi-dsh/control"

// digests says, by pack, which state the model has last been told.
type digests map[string]string

// told forgets everything at a compaction, which may have summarised it away.
var told = &session.Fold[digests]{
	Wants:  bearsOnState,
	Resets: bearsOnState,
	Step: func(old digests, e *session.Entry, line []byte) (digests, error) {
		if e.Type == session.TypeCompaction {
			stale := digests{}
			for name := range old {
				stale[name] = "stale"
			}
			return stale, nil
		}
		return session.Field[digests](line, "details")
	},
}

func bearsOnState(e *session.Entry) bool {
	return e.Type == session.TypeCompaction || e.CustomType == ControlType
}

// storeState appends the states that changed. Appending, rather than editing the
// system prompt, leaves the provider's cached prefix intact.
func (s *Step) storeState(ctx context.Context) error {
	if s.OmitState {
		return nil
	}
	before, now := told.Get(s.Agent.Log()), digests{}
	var changes strings.Builder
	for _, p := range s.Agent.Packs() {
		if p.State == nil {
			continue
		}
		state := p.State()
		if state == "" {
			state = "None now."
		} else {
			sum := sha256.Sum256([]byte(state))
			now[p.Name] = hex.EncodeToString(sum[:6])
		}
		if now[p.Name] != before[p.Name] {
			fmt.Fprintf(&changes, "<%[1]s>\n%[2]s\n</%[1]s>\n", p.Name, state)
		}
	}
	if changes.Len() == 0 {
		return nil
	}
	m := llm.NewCustom(ControlType, "<pi_dsh>\nCurrent state, from the harness. Each part replaces its earlier version; do not reply to it.\n"+changes.String()+"</pi_dsh>", false)
	var err error
	if m.Details, err = llm.Marshal(now); err != nil {
		return err
	}
	return s.Store(ctx, m)
}
