package control_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/tools/budget"
)

// At this price, each reply of spender costs 1,000 tokens and ten cents.
func priced(m *config.Model) { m.Cost = &config.Price{Input: 100, Output: 100} }

func spender(r *Request) Reply {
	return Call("ls", args{"limit": r.N}).WithUsage(Usage{Input: 900, Output: 100})
}

func TestABudgetStopsTheRunAndSurvivesRestart(t *testing.T) {
	t.Parallel()
	w := harness.New(t, spender, priced)
	exit := w.Expect(4, "-p", "--budget-usd", "0.25", "go")
	harness.Contains(t, exit.Stderr, "$0.30 of $0.25", "--budget-usd")
	equal(t, "stdout", exit.Stdout, "")
	w.Expect(4, "-c", "-p", "go on")
	equal(t, "requests", w.Model.Count(), 3)
	harness.Contains(t, w.Expect(4, "-c", "-p", "--budget-usd", "9", "--budget-tokens", "5000", "go on").Stderr, "5000 of 5000 tokens")
	equal(t, "requests", w.Model.Count(), 5)
}

func TestTheBudgetCoversTheAuditor(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil, priced)
	w.Model.SetScript(func(r *Request) Reply {
		if isAudit(r) {
			return spender(r)
		}
		return update(w, "complete").WithUsage(Usage{Input: 1})
	})
	w.Configure(`{"budgetTokens": 2500}`)
	w.Expect(4, "-p", "--goal", "finish")
	equal(t, "requests", w.Model.Count(), 4)
	equal(t, "status", lastState(w, "pi-dsh/goal").Get("status").Str, "active")
	harness.Contains(t, w.Expect(3, "-c", "-p", "--check", "true", "/goal").Stderr, "the goal is paused")
}

func TestAMoneyCapNeedsAPrice(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(), func(m *config.Model) { m.Cost = nil })
	harness.Contains(t, w.Expect(2, "-p", "--budget-usd", "1", "go").Stderr, "known price")
	w.Configure(`{"budgetUsd": 1}`)
	harness.Contains(t, w.Expect(2, "-p", "go").Stderr, "known price")
}

func TestACapThatANewSessionRefusesStillBinds(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")), priced)
	live := w.Open(roster.Options{BudgetUSD: 1})
	unpriced := *live.Session().Model()
	unpriced.Cost = nil
	w.Must(live.Session().SetModel(&unpriced))
	harness.Contains(t, fmt.Sprint(live.NewSession(t.Context(), "")), "known price")
	live.Type("go")
	harness.Contains(t, fmt.Sprint(live.Settle().Err), "known price")
	live.Type("/budget off")
	live.Prompt("go on")
}

func TestAServerThatReportsNoUsageCannotLiftACap(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply { return spender(r).WithUsage(Usage{}) })
	w.Expect(4, "-p", "--budget-tokens", "10000", "go")
}

func TestTheUserIsOfferedARaise(t *testing.T) {
	t.Parallel()
	w := harness.New(t, spender, priced)
	live := w.Open(roster.Options{})
	ask, asked := answering(api.Answer{OK: true, Text: "3000"}, api.Answer{})
	live.Session().SetAsker(ask)
	live.Type("/budget tokens 1000")
	live.Type("go")
	if outcome := live.Settle(); !errors.Is(outcome.Err, budget.ErrSpent) {
		t.Fatalf("outcome = %+v", outcome)
	}
	equal(t, "requests", w.Model.Count(), 3)
	equal(t, "suggestion", (*asked)[0].Default, "2000")
	harness.Contains(t, live.Type("/budget"), "$0.30", "3000 of 3000 tokens", "cache hit rate")
}

func TestADeclinedRaiseIsNotOfferedAgainUntilACapChanges(t *testing.T) {
	t.Parallel()
	w := harness.New(t, spender, priced)
	live := w.Open(roster.Options{Goal: "finish", BudgetTokens: 1000})
	ask, asked := answering(api.Answer{}, api.Answer{})
	live.Session().SetAsker(ask)
	for _, step := range []struct {
		command string
		offers  int
	}{{"/budget", 1}, {"/budget", 1}, {"/budget tokens 2000", 2}} {
		live.Type(step.command)
		live.Type("/goal resume")
		live.Settle()
		equal(t, "offers", len(*asked), step.offers)
	}
}
