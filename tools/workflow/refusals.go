package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/program"
)

// refusalPatience is how long a script may go on being refused while no child
// runs. One that catches a refusal for each item is done well within it; one that retries would never be.
const refusalPatience = 3 * time.Second

// admit answers a call of agent(), and ends a script that only asks for what it cannot have.
func (r *run) admit(ctx context.Context, _ string, args json.RawMessage) func() (any, error) {
	finish := r.start(ctx, args)
	return func() (any, error) {
		value, err := finish()
		refused, isRefusal := errors.AsType[*program.Failure](err)
		running := r.progress.total().running
		r.mu.Lock()
		defer r.mu.Unlock()
		switch {
		case !isRefusal || running > 0:
			r.refusedSince = time.Time{}
		case r.refusedSince.IsZero():
			r.refusedSince = time.Now()
		case time.Since(r.refusedSince) > refusalPatience:
			r.stop(refused)
		}
		return value, err
	}
}
