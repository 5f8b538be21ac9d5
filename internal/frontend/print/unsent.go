package print

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// storeUnsent has the session keep every prompt but the first, and after them those that an earlier
// run left and this one does not repeat, so that a kill loses none. Only the first can hold more than text.
func (r *run) storeUnsent(ctx context.Context, earlier []string) error {
	for _, prompt := range r.Prompts {
		if i := slices.Index(earlier, prompt.Content.Text()); i >= 0 {
			earlier = slices.Delete(slices.Clone(earlier), i, i+1)
		}
	}
	r.earlier = earlier
	for _, prompt := range r.Prompts[min(1, len(r.Prompts)):] {
		r.unsent = append(r.unsent, prompt.Content.Text())
	}
	_, err := r.session.Do(ctx, api.SetUnsent{Prompts: slices.Concat(r.unsent, earlier)})
	return err
}

// nextUnsent picks the prompt to send next. Commands alone, such as /status, are no leave to go on with an earlier run's work.
func (r *run) nextUnsent() (_ api.Prompt, found bool) {
	var next string
	switch {
	case len(r.unsent) > 0:
		prompt := r.Prompts[len(r.Prompts)-len(r.unsent)]
		r.unsent, prompt.Unsent = r.unsent[1:], true
		return prompt, true
	case len(r.earlier) == 0 || r.answer == nil:
		return api.Prompt{}, false
	}
	next, r.earlier = r.earlier[0], r.earlier[1:]
	r.out.tell("Sending what an earlier run left: " + brief(next))
	return api.Prompt{Content: api.Text(next), Unsent: true}, true
}

// giveUpUnsent follows a failure. Whoever is told of it still has the prompts, and may not want them sent any more.
func (r *run) giveUpUnsent(ctx context.Context) {
	if len(r.unsent) == 0 || r.Accepted != nil && r.Accepted() {
		return
	}
	_, _ = r.session.Do(ctx, api.SetUnsent{Prompts: r.earlier}) // if they stay, a later run sends them
}
