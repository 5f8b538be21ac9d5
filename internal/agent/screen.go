package agent

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
)

// Screen takes a call through the steps that may change or deny it, for a caller that runs the tool itself.
func (a *Agent) Screen(ctx context.Context, call *Call) error {
	a.LearnSecrets(string(call.Args), "")
	err := debuglog.Guard(func() error { return a.screen(ctx, call) })
	if err == nil && call.MayChangeThings() {
		a.NoteSideEffect()
	}
	return err
}

// MayChangeThings reports whether a call that has passed the gates can do more than look.
func (c *Call) MayChangeThings() bool {
	return c.Tool.Effect != Harmless && !c.ReadOnly
}
