package agent

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// ErrNobodyToAsk is the answer when no person is there, which is not the same as no.
var ErrNobodyToAsk = errors.New("there is nobody to ask")

// Asker puts a question to a person. Calls may overlap; each returns when its context ends.
type Asker interface {
	Ask(context.Context, api.Question) (api.Answer, error)
}

// SetAsker connects the front end that can reach a person; nil disconnects it.
func (a *Agent) SetAsker(asker Asker) {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	a.asker = asker
}

func (a *Agent) rootAsker() Asker {
	root := a.Root()
	root.setupMu.Lock()
	defer root.setupMu.Unlock()
	return root.asker
}

// CanAsk reports whether there is a person to ask.
func (a *Agent) CanAsk() bool { return a.rootAsker() != nil }

// Ask puts a question to the user, under this agent's name.
func (a *Agent) Ask(ctx context.Context, q api.Question) (api.Answer, error) {
	asker := a.rootAsker()
	if asker == nil {
		return api.Answer{}, ErrNobodyToAsk
	}
	q.From = a.Name()
	return asker.Ask(ctx, q)
}

// Ask puts a question about this call to the user.
func (c *Call) Ask(ctx context.Context, q api.Question) (api.Answer, error) {
	q.Call = c.info()
	return c.Agent.Ask(ctx, q)
}
