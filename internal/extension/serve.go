package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// methods are what Node may call, by name.
type methods map[string]jsonrpc.Handler

// slow serves a call that may take long, and may need Node meanwhile.
func slow[In, Out any](serve func(context.Context, In) (Out, error)) jsonrpc.Handler {
	return func(ctx context.Context, req *jsonrpc.Request) (any, error) {
		var in In
		if err := req.Bind(&in); err != nil {
			return nil, err
		}
		req.Release()
		return serve(ctx, in)
	}
}

// quick serves a call in order. Node may be blocked on it, so it never waits for Node.
func quick[In, Out any](serve func(In) (Out, error)) jsonrpc.Handler {
	return func(_ context.Context, req *jsonrpc.Request) (any, error) {
		var in In
		if err := req.Bind(&in); err != nil {
			return nil, err
		}
		return serve(in)
	}
}

func action[In any](serve func(In) error) jsonrpc.Handler {
	return quick(func(in In) (any, error) { return nil, serve(in) })
}

func getter[Out any](get func() Out) jsonrpc.Handler {
	return quick(func(struct{}) (Out, error) { return get(), nil })
}

func trigger(do func()) jsonrpc.Handler {
	return action(func(struct{}) error { do(); return nil })
}

func (h *Host) handler(setup hostSetup) jsonrpc.Handler {
	own := h.methods(setup)
	return func(ctx context.Context, req *jsonrpc.Request) (any, error) {
		switch b := h.binding(); {
		case own[req.Method] != nil:
			return own[req.Method](ctx, req)
		case b == nil:
			return nil, errors.New(req.Method + " needs a session, and there is none while extensions load; call it from session_start or later")
		case b.methods[req.Method] != nil:
			return b.methods[req.Method](ctx, req)
		}
		return nil, req.NotFound()
	}
}

// methods lists what needs no session.
func (h *Host) methods(setup hostSetup) methods {
	app := h.opts.App
	return methods{
		"setup":     getter(func() hostSetup { return setup }),
		"entered":   action(func(name string) error { h.node.entered.Store(&name); return nil }),
		"bundle":    quick(h.compiler.bundle),
		"transpile": quick(h.compiler.transpile),

		"notify":     action(h.notify),
		"relaysUi":   getter(app.RelaysUI),
		"relay":      action(h.relay),
		"registry":   action(h.setRegistry),
		"quarantine": action(h.quarantine),
		"settings":   getter(func() json.RawMessage { return app.Settings().JSON }),
		"themeFiles": getter(app.ThemeFiles),
		"isTrusted":  getter(app.Trusted),
		"canAsk":     getter(func() bool { return h.asker() != nil }),
		"ask":        slow(h.ask),
		"surface":    action(h.drive),
		"view": getter(func() *api.View {
			if surface := app.Surface(); surface != nil {
				return new(surface.View())
			}
			return nil
		}),

		"isUnattended":  getter(app.Unattended),
		"awaitsErrands": getter(h.awaitsErrands),
		"agentsRun":     action(h.setAgentsRun),
		"listens":       quick(listens),
		"lose":          action(func(why string) error { h.lose(errors.New(why)); return nil }),

		"screenCall": slow(h.screenCall),
		"finishCall": slow(h.finishCall),
		"confine":    quick(h.confine),
		"checkWrite": action(h.checkWrite),

		"valuesOfMasks": quick(valuesOfMasks),

		"models":       quick(h.listModels),
		"scopedModels": getter(h.scopedModels),
		"findModel":    quick(func(ref modelRef) (*config.Model, error) { return h.catalog().Find(ref.Provider, ref.ID).Priced(), nil }),
		"hasAuth":      quick(h.hasAuth),
		"hasAccount":   quick(h.hasAccount),
		"runKey":       quick(func(provider string) (string, error) { return h.catalog().RunKey(provider), nil }),
		"credentials":  slow(h.credentials),

		"registerProvider":   action(h.registerProvider),
		"unregisterProvider": action(h.unregisterProvider),
		"signInPrompt":       slow(h.askForSignIn),
		"signInEvent":        action(h.tellOfSignIn),
		"secret":             action(addSecret),
		"virtualModels":      action(h.setVirtualModels),
		"delta":              action(h.takeDelta),
		"mcpServers":         action(h.setMCPServers),
	}
}

func (b *Binding) sessionMethods() methods {
	a := b.agent
	return methods{
		"session":     getter(b.facts),
		"entries":     quick(b.entriesFrom),
		"append":      quick(func(r session.Record) (string, error) { return b.append(r) }),
		"appendUsage": action(b.appendUsage),
		"setName":     action(a.SetName),

		"sendMessage":     action(b.sendMessage),
		"sendUserMessage": action(b.sendUserMessage),
		"pendingMessages": getter(b.pendingMessages),
		"hasPending":      getter(func() bool { return len(a.Queued()) > 0 }),
		"isIdle":          getter(func() bool { return !a.Busy() }),
		"waitForIdle":     slow(b.waitForIdle),
		"abort":           trigger(a.Abort),
		"shutdown":        trigger(b.quit),

		"model":            getter(func() *config.Model { return a.Model().Priced() }),
		"setModel":         quick(b.setModel),
		"thinkingLevel":    getter(func() config.ThinkingLevel { return cmp.Or(a.Thinking(), config.ThinkingOff) }),
		"setThinkingLevel": action(b.chooseThinking),
		"complete":         slow(b.completeFor),

		"activeTools":    getter(b.activeTools),
		"callableTools":  getter(b.callableTools),
		"allTools":       getter(b.allTools),
		"setActiveTools": action(b.setActiveTools),
		"executeTool":    slow(b.executeTool),
		"progress":       action(b.progress),

		"contextUsage":  getter(b.contextUsage),
		"systemPrompt":  getter(a.SystemPrompt),
		"promptOptions": getter(b.promptOptions),
		"buildPrompt":   quick(b.buildPrompt),
		"templates":     getter(b.templates),
		"slashCommands": getter(b.slashCommands),

		"compact":       slow(b.compact),
		"newSession":    slow(b.newSession),
		"fork":          slow(b.fork),
		"switchSession": slow(b.switchSession),
		"navigate":      slow(b.navigate),
		"reload":        slow(b.reload),

		"scene":   action(b.show),
		"suspend": action(b.suspend),
	}
}
