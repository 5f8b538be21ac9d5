package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// A headless run sends each prompt once the work before it is over, and any may be a command.
// The inbox can do neither, so the prompts that wait for their turn are stored apart from it.
//
// Those that a run leaves are never sent unasked. Each takes the work before it for done,
// and nothing tells whether a later message has finished that work or only asked about it.

var unsentPrompts = session.NewSnapshot[[]string]("pi-dsh/unsent", session.InSession)

// unsent divides the stored list. It begins with the prompts that a client is still going to send, and earlier runs left the rest.
type unsent struct {
	mu     sync.Mutex
	coming int
	// carried are the coming prompts, on their way from one session to the next.
	carried []string
	// ranModel is set at the process's first step, in any session.
	ranModel atomic.Bool
}

// UnsentError names the prompts that a headless run has yet to send. It is nil if there are none.
func UnsentError(log *session.Log) error { return describeUnsent(unsentPrompts.Get(log)) }

func describeUnsent(prompts []string) error {
	if len(prompts) == 0 {
		return nil
	}
	return api.NewError(api.CodeUnsent, fmt.Errorf("a run ended with %s unsent, starting with %q; /unsent shows what to send again, and /unsent clear drops it",
		text.Count(len(prompts), "message"), text.Clip(text.OneLine(prompts[0]), 80)))
}

// left returns the prompts that nobody is going to send.
func (u *unsent) left(s *roster.Session) []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	all := unsentPrompts.Get(s.Log())
	return all[min(u.coming, len(all)):]
}

// change stores the two parts of the list that edit returns. It runs under the lock.
func (u *unsent) change(s *roster.Session, edit func(coming, left []string) (_, _ []string)) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	old := unsentPrompts.Get(s.Log())
	split := min(u.coming, len(old))
	coming, left := edit(slices.Clone(old[:split]), slices.Clone(old[split:]))
	u.coming = len(coming)
	all := slices.Concat(coming, left)
	if slices.Equal(all, old) {
		return nil
	}
	for _, prompt := range all {
		s.LearnSecrets(prompt, "")
		dotenv.LearnIssued(prompt)
	}
	return unsentPrompts.Append(s.Log(), all)
}

func (u *unsent) set(s *roster.Session, r api.SetUnsent) error {
	return u.change(s, func(_, left []string) (_, _ []string) {
		if r.Left {
			return nil, slices.Concat(r.Prompts, left)
		}
		return r.Prompts, left
	})
}

// noteSent takes the first of the coming prompts off the list.
func (u *unsent) noteSent(s *roster.Session) {
	warnIfStillStored(s, u.change(s, func(coming, left []string) (_, _ []string) { return coming[min(1, len(coming)):], left }))
}

// noteSentAgain takes a prompt that a run left off the list, now that the user has repeated it.
func (u *unsent) noteSentAgain(s *roster.Session, prompt string) {
	same := func(stored string) bool {
		return strings.TrimSpace(secret.Mask(stored)) == strings.TrimSpace(secret.Mask(prompt))
	}
	warnIfStillStored(s, u.change(s, func(coming, left []string) (_, _ []string) { return coming, slices.DeleteFunc(left, same) }))
}

// dropComing takes the coming prompts out of an exported copy of the session, since their client sends them elsewhere.
func (u *unsent) dropComing(s *roster.Session, copyPath string) error {
	left := u.left(s)
	if len(left) == len(unsentPrompts.Get(s.Log())) {
		return nil
	}
	copied, err := session.Open(copyPath)
	if err != nil {
		return err
	}
	return errors.Join(unsentPrompts.Append(copied, left), copied.Close())
}

func warnIfStillStored(s *roster.Session, err error) {
	if err != nil {
		s.Warn("a prompt that was sent is still stored as waiting: %v", err)
	}
}

// unsentPack takes the coming prompts along when their client changes sessions.
func (h *Host) unsentPack(s *roster.Session) *agent.Pack {
	noteStep := func(context.Context, *agent.Step) error { h.unsent.ranModel.Store(true); return nil }
	return &agent.Pack{Name: "unsent", Hooks: agent.Hooks{BeforeStep: noteStep}, Close: func() error {
		if h.life.Err() != nil {
			return nil
		}
		return h.unsent.change(s, func(coming, left []string) (_, _ []string) {
			h.unsent.carried = slices.Concat(h.unsent.carried, coming)
			return nil, left
		})
	}}
}

// takeUpUnsent is called as a session starts.
func (h *Host) takeUpUnsent(s *roster.Session) error {
	// Print mode names them in its verdict.
	if left := describeUnsent(h.unsent.left(s)); left != nil && h.opts.Mode != roster.ModePrint && h.opts.Mode != roster.ModeJSON {
		s.Warn("%v", left)
	}
	return h.unsent.change(s, func(coming, left []string) (_, _ []string) {
		coming, h.unsent.carried = slices.Concat(h.unsent.carried, coming), nil
		return coming, left
	})
}

// owed keeps a process that has run the model from passing a part of an earlier run's work off as all of it.
func (u *unsent) owed(s *roster.Session) error {
	if !u.ranModel.Load() {
		return nil
	}
	return describeUnsent(u.left(s))
}

func (b builtins) unsent(_ context.Context, args string) (api.Reply, error) {
	switch left := b.h.unsent.left(b.s); {
	case args != "" && args != "clear":
		return api.Reply{}, usagef("use /unsent or /unsent clear")
	case len(left) == 0:
		return api.Reply{Text: "No run has left a message unsent."}, nil
	case args == "":
		return api.Reply{Text: strings.Join(left, "\n\n")}, nil
	default:
		err := b.h.unsent.change(b.s, func(coming, _ []string) (_, _ []string) { return coming, nil })
		return api.Reply{Text: "Dropped " + text.Count(len(left), "message") + "."}, err
	}
}
