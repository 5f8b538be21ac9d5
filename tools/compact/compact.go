// Package compact is the pack that keeps the context within the model's window:
// first by pruning old tool results, then by summarising the oldest part.
package compact

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	maxPasses = 2
	// batchPercent of the window is the growth that justifies breaking the
	// provider's cache again, or trying a failed compaction again.
	batchPercent = 5
)

var (
	errTooShort  = errors.New("there is too little to compact")
	errCancelled = errors.New("an extension cancelled it")
)

// Options say when to make room.
type Options struct {
	PruneAtPercent float64
	// PruneAtChars stands in when the provider reports no usage.
	PruneAtChars int
	// Manual reports whether automatic compaction is off. Pruning goes on regardless.
	Manual func() bool
	// Settings is asked each time, since /reload may change them.
	Settings func() config.CompactionSettings
}

// compactor is used only by whoever has the agent's loop.
type compactor struct {
	agent *agent.Agent
	opts  Options
	// gaveUp is the usage at which a compaction last failed or fell short.
	gaveUp agent.ContextUsage
	// warnedWindow is the last window that was too small for the user's reserve.
	warnedWindow int
}

// Pack checks the context before every request, and gives the user /compact.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	c := &compactor{agent: a, opts: opts}
	return &agent.Pack{
		Name:  "compact",
		Hooks: agent.Hooks{BeforeStep: c.beforeStep, Overflow: c.overflow, Rewound: c.forget},
		Commands: []agent.Command{{
			Name: "compact", Description: "Summarise the older part of the conversation", Usage: "[instructions]",
			Run: func(ctx context.Context, instructions string) (string, error) {
				done, err := Now(ctx, a, opts.Settings(), instructions)
				if err != nil {
					return "", fmt.Errorf("not compacted: %w", err)
				}
				return fmt.Sprintf("Compacted from about %d to %d tokens.", done.TokensBefore, done.TokensAfter), nil
			},
		}},
		Widgets: func() []agent.Widget {
			usage := a.ContextUsage()
			if usage.Window == 0 {
				return nil
			}
			return []agent.Widget{{ID: "context", Rank: agent.RankOther + 1, Footer: fmt.Sprintf("context %.0f%% of %dk", usage.Percent(), usage.Window/1000)}}
		},
	}
}

// Now compacts an idle agent's context, at the user's request.
func Now(ctx context.Context, a *agent.Agent, settings config.CompactionSettings, instructions string) (done *agent.Compaction, err error) {
	err = a.Exclusive(ctx, func(ctx context.Context) error {
		done, err = compact(ctx, a, limitsOf(a, settings), "manual", instructions, "")
		return err
	})
	return done, err
}

func (c *compactor) forget() { c.gaveUp = agent.ContextUsage{} }

func (c *compactor) beforeStep(ctx context.Context, step *agent.Step) error {
	if !step.Agent.AwaitsReply() {
		return nil // no request follows
	}
	if err := c.fitImages(); err != nil {
		return err
	}
	usage, limits := c.agent.ContextUsage(), c.currentLimits()
	if usage.Percent() < limits.compactAt() || usage.Window != c.gaveUp.Window {
		c.forget() // room was made some other way, or the model has changed
	}
	crowded := func() bool {
		return !c.opts.Manual() && usage.Percent() >= limits.compactAt() && usage.Percent() >= c.gaveUp.Percent()+batchPercent
	}
	// Pruning that cannot spare the summary would only cost it the provider's cache.
	summaryDue := crowded() && usage.Tokens < usage.Window && !c.pruningSuffices(usage, limits)
	if !summaryDue && (crowded() || c.wantsPruning(usage)) {
		saved, err := c.prune(usage, crowded())
		if err != nil {
			return err
		}
		usage.Tokens -= saved // the provider's count, less the cuts, beats a fresh estimate
	}
	for pass := 0; pass < maxPasses && crowded(); pass++ {
		_, err := compact(ctx, c.agent, limits, "threshold", "", step.Run.System)
		if ctx.Err() != nil || agent.IsFinal(err) {
			return err
		}
		if err != nil {
			if !errors.Is(err, errTooShort) && !errors.Is(err, errCancelled) {
				c.agent.Warn("compaction failed and changed nothing: %v", err)
			}
			break
		}
		usage = c.agent.ContextUsage()
		c.forget()
	}
	if crowded() {
		c.gaveUp = usage
	}
	return nil
}

func (c *compactor) overflow(ctx context.Context, excess llm.ErrorKind) (bool, error) {
	if excess == llm.ImagesRefused {
		return c.halveImages()
	}
	if excess == llm.SignaturesRefused {
		return c.dropSignatures()
	}
	saved, err := c.prune(c.agent.ContextUsage(), true)
	if err != nil || c.opts.Manual() {
		return saved > 0, err
	}
	if _, err = compact(ctx, c.agent, c.currentLimits(), "overflow", "", ""); err != nil && saved == 0 {
		return false, fmt.Errorf("the context could not be compacted: %w", err)
	}
	c.forget()
	return true, nil
}

// compact makes one pass. Its one write comes last, so a failure changes nothing.
// system is the run's own system prompt, if it has one.
func compact(ctx context.Context, a *agent.Agent, l limits, reason, instructions, system string) (*agent.Compaction, error) {
	usage, items := a.ContextUsage(), a.Log().Context()
	cut := cutPoint(items, l)
	if cut == 0 || cut == 1 && items[0].Message.Role == llm.RoleCompactionSummary {
		return nil, errTooShort
	}
	c := agent.Compaction{Reason: reason, Instructions: instructions, Replaced: items[:cut], TokensBefore: usage.Tokens}
	if cut < len(items) {
		c.FirstKept = items[cut].Entry
	}
	begun := c
	a.Emit(agent.Event{Type: agent.CompactionStart, Compaction: &begun})
	entry, err := summariseAndStore(ctx, a, &c, system)
	c.Err, c.TokensAfter = err, a.ContextUsage().Tokens
	a.Emit(agent.Event{Type: agent.CompactionEnd, Compaction: &c, Entry: entry})
	return &c, err
}

func summariseAndStore(ctx context.Context, a *agent.Agent, c *agent.Compaction, system string) (*session.Entry, error) {
	if err := a.PrepareCompaction(ctx, c); err != nil {
		return nil, err
	}
	if c.Cancel {
		return nil, errCancelled
	}
	fromHook := c.Summary != ""
	if !fromHook {
		var conversation *llm.Request
		if c.Reason != "overflow" {
			conversation = cachedRequest(a, c.Replaced, system)
		}
		var err error
		if c.Summary, err = summarise(ctx, a, a.Log().Context(), compactionTask+focus(c.Instructions), conversation, nil); err != nil {
			return nil, err
		}
		if c.FirstKept != nil {
			c.Summary += keptNote
		}
		files := touchedFiles(a.Log(), c.Replaced)
		if c.Details, err = llm.Marshal(files); err != nil {
			return nil, err
		}
		c.Summary += files.String()
	}
	requests, err := openRequests(a.Log(), c.FirstKept, a.ContextUsage().Window)
	if err != nil {
		return nil, err
	}
	c.Summary += requests
	if !fromHook && llm.Text(c.Summary).EstimateTokens() >= tokensOf(c.Replaced) {
		return nil, errors.New("the summary was no shorter than what it would replace")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	record := session.Record{Type: session.TypeCompaction, Summary: c.Summary, TokensBefore: c.TokensBefore, Details: c.Details, Usage: c.Usage, FromHook: fromHook}
	if c.FirstKept != nil {
		record.FirstKeptEntryID = c.FirstKept.ID
	}
	return a.Log().Append(record)
}

func tokensOf(items []session.Item) int {
	tokens := 0
	for _, item := range items {
		tokens += item.Message.UserContent().EstimateTokens()
	}
	return tokens
}

// cutPoint returns how many of the oldest items to replace. It never parts a
// call from its result, and keeps the newest exchange unless that alone is huge.
func cutPoint(items []session.Item, l limits) int {
	keep, window := l.kept(tokensOf(items)), l.window
	cut, tokens, inResults := len(items), 0, false
	for i, item := range slices.Backward(items) {
		m := item.Message
		tokens += m.UserContent().EstimateTokens()
		if inResults = m.Role == llm.RoleToolResult || inResults && m.Role != llm.RoleAssistant; inResults {
			continue
		}
		newest := cut == len(items) && (window == 0 || tokens < window/2)
		if tokens > keep && !newest {
			break
		}
		cut = i
	}
	return cut
}
