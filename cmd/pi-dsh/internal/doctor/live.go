package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// The limits of a trial. A sound model uses six requests.
const (
	stageTimeLimit = 5 * time.Minute
	mostRequests   = 16
	mostRetries    = 2
)

// trial takes a model through one short session in a scratch folder.
type trial struct {
	opts  roster.Options
	model *config.Model
	app   *roster.App
	// giveUp ends the stage that is running.
	giveUp   context.CancelCauseFunc
	requests int

	codeWord string
}

// tryLive adds a finding for each stage. The session's tools are declared as usual,
// so that the provider judges their schemas, but only the trial's own files can be read.
func (e *examination) tryLive(ctx context.Context, opts roster.Options, choice config.Choice) {
	e.add(OK, "version", "pi-dsh %s on %s/%s", opts.Version, runtime.GOOS, runtime.GOARCH)
	model := choice.Model
	e.add(OK, "live", "%s over %s, thinking %s, a window of %d tokens", model.Route(), model.API, choice.Thinking, model.ContextWindow)
	scratch, err := os.MkdirTemp("", "pi-dsh-doctor-")
	if err != nil {
		e.add(Problem, "live", "%v", err)
		return
	}
	t := &trial{model: model, opts: roster.Options{
		Mode: roster.ModePrint, Workspace: scratch, AgentDir: opts.AgentDir, Version: opts.Version, Trust: config.Untrusted, Offline: true, NoMCP: true,
		Model:        config.Selection{Model: model.Route(), Thinking: choice.Thinking},
		Session:      roster.SessionOptions{Dir: scratch},
		Context:      roster.ContextOptions{NoContextFiles: true, NoSkills: true, NoTemplates: true},
		WithoutPacks: []string{"title", "checkpoints"},
	}}
	if err := t.open(ctx); err != nil {
		e.add(Problem, "live", "%v", err)
	} else {
		t.runStages(ctx, e)
	}
	if err := errors.Join(t.close(), os.RemoveAll(scratch)); err != nil {
		e.add(Problem, "live", "%v", err)
	}
}

func (t *trial) runStages(ctx context.Context, e *examination) {
	for _, stage := range []struct {
		subject string
		run     func(context.Context) (Status, string, error)
		// needed stages are those that the later ones build on.
		needed bool
	}{{"tool", t.callTool, true}, {"image", t.seeImage, false}, {"compact", t.compact, false}, {"resume", t.resume, true}} {
		stageCtx, cancel := context.WithTimeoutCause(ctx, stageTimeLimit, fmt.Errorf("not finished in %s", stageTimeLimit))
		stageCtx, giveUp := context.WithCancelCause(stageCtx)
		t.giveUp = giveUp
		began := time.Now()
		status, outcome, err := stage.run(stageCtx)
		if err != nil {
			status, outcome = Problem, cmp.Or(context.Cause(stageCtx), err).Error()
		}
		giveUp(nil)
		cancel()
		e.add(status, stage.subject, "%s (%s)", outcome, time.Since(began).Round(100*time.Millisecond))
		if err != nil && stage.needed || ctx.Err() != nil {
			break
		}
	}
	if t.app == nil {
		return
	}
	spent := t.app.Session().Log().Usage()
	price := "its price is unknown"
	if t.model.Cost != nil {
		price = fmt.Sprintf("$%.4f", spent.Cost.Total)
	}
	e.add(OK, "cost", "%s, %d tokens of which %d cached; %s", text.Count(t.requests, "request"), spent.Tokens(), spent.CacheRead, price)
}

func (t *trial) open(ctx context.Context) error {
	app, err := roster.Open(ctx, t.opts)
	if err != nil {
		return err
	}
	t.app = app
	app.Session().Install(&agent.Pack{Name: "doctor", Hooks: agent.Hooks{Gate: t.allowOwnFiles, BeforeRequest: t.allowRequest}})
	return app.Start(ctx, roster.FrontEnd{})
}

func (t *trial) close() error {
	app := t.app
	if t.app = nil; app == nil {
		return nil
	}
	return app.Close()
}

func (t *trial) allowRequest(_ context.Context, req *agent.Request) error {
	if req.Model.Route() != t.model.Route() {
		return fmt.Errorf("the model failed, and the session fell back to %s", req.Model.Route())
	}
	if t.requests == mostRequests {
		return fmt.Errorf("stopped after %d requests", mostRequests)
	}
	t.requests++
	return nil
}

// watchRetries ends the stage when a failure does not pass at once. The caller closes it.
func (t *trial) watchRetries() *agent.Subscription {
	giveUp := t.giveUp
	return t.app.Session().Subscribe(func(event agent.Event) {
		if event.Type == agent.RetryStart && event.Retry.Attempt > mostRetries {
			giveUp(event.Retry.Err)
		}
	})
}

// ask returns the model's answer to a prompt, in lower case.
func (t *trial) ask(ctx context.Context, prompt string) (string, error) {
	s := t.app.Session()
	defer t.watchRetries().Close()
	if _, err := s.Submit(ctx, agent.Input{Content: llm.Text(prompt), Source: agent.FromUser}); err != nil {
		return "", err
	}
	outcome, err := s.Wait(ctx)
	if err != nil {
		s.Abort()
		_, _ = s.Wait(context.WithoutCancel(ctx)) // the stage has its error already
		return "", err
	}
	if outcome.Status != agent.Completed || outcome.Reply == nil {
		return "", cmp.Or(outcome.Err, errors.New("the run ended without an answer"))
	}
	return strings.ToLower(outcome.Reply.Content.Text()), nil
}

// fitToShare removes secrets and the user's name from a report.
func fitToShare(findings []Finding) {
	home, _ := os.UserHomeDir() // without one there is nothing to hide
	for i := range findings {
		findings[i].Text = secret.Mask(findings[i].Text)
		if len(home) > len("/") {
			findings[i].Text = strings.ReplaceAll(findings[i].Text, home+"/", "~/")
		}
	}
}
