package print

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// storeUnsent has the session keep every prompt but the first, so that a kill loses none. Only the first can hold more than text.
func (r *run) storeUnsent(ctx context.Context) error {
	for _, prompt := range r.Prompts[min(1, len(r.Prompts)):] {
		r.unsent = append(r.unsent, prompt.Content.Text())
	}
	_, err := r.session.Do(ctx, api.SetUnsent{Prompts: r.unsent})
	return err
}

func (r *run) nextUnsent() api.Prompt {
	prompt := r.Prompts[len(r.Prompts)-len(r.unsent)]
	r.unsent, prompt.Unsent = r.unsent[1:], true
	return prompt
}

// giveUpUnsent follows a failure. Whoever is told of it at once still has the prompts, so the session need not keep them.
func (r *run) giveUpUnsent(ctx context.Context) {
	if len(r.unsent) == 0 {
		return
	}
	var kept api.SetUnsent
	if r.Accepted != nil && r.Accepted() {
		kept = api.SetUnsent{Prompts: r.unsent, Left: true}
	}
	_, _ = r.session.Do(ctx, kept) // if they stay, a later run names them
}
