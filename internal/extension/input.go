package extension

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

type inputBody struct {
	Text     string      `json:"text"`
	Images   llm.Content `json:"images,omitempty"`
	Source   string      `json:"source"`
	Behavior string      `json:"streamingBehavior,omitempty"`
}

func (b *Binding) input(ctx context.Context, in *agent.Input) error {
	if in.Source == agent.FromUser && !b.agent.Busy() && b.host.awaitsErrands() {
		b.node.tell("beginPrompt", nil)
	}
	if !b.wants("input") || in.Source == agent.FromAgent {
		return nil
	}
	event := inputBody{Text: in.Content.Text(), Images: in.Content.Only(llm.BlockImage), Source: "interactive"}
	if in.Source == agent.FromExtension {
		event.Source = "extension"
	} else if b.host.opts.Mode == "rpc" {
		event.Source = "rpc"
	}
	if b.agent.Busy() {
		event.Behavior = map[bool]string{false: "steer", true: "followUp"}[in.FollowUp]
	}
	var answer struct {
		Handled bool
		Changed *inputBody
	}
	b.raise(ctx, "input", event, &answer)
	if answer.Handled {
		b.holdForErrands()
	}
	if in.Handled = answer.Handled; answer.Handled || answer.Changed == nil {
		return ctx.Err()
	}
	in.Content = append(llm.Text(answer.Changed.Text), answer.Changed.Images...)
	return b.record(rewrite{What: rewroteInput, Typed: event.Text}, "input")
}

func (b *Binding) userCommand(ctx context.Context, e *llm.Execution) (bool, error) {
	if !b.wants("user_bash") {
		return false, nil
	}
	b.catchUp(ctx)
	var done *llm.Execution
	err := b.deliver(ctx, "user_bash", struct {
		Command string `json:"command"`
		Exclude bool   `json:"excludeFromContext"`
		Cwd     string `json:"cwd"`
	}{e.Command, e.ExcludeFromContext, b.agent.Workspace()}, &done)
	if err != nil || done == nil {
		return false, err
	}
	done.Command, done.ExcludeFromContext = e.Command, e.ExcludeFromContext
	*e = *done
	return true, nil
}
