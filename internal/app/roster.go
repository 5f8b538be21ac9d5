package app

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/inbox"
)

// row is one line of the roster.
type row struct {
	name string
	// build gives the row's pack, or nil if the session has no use for it.
	build func(*Session) *agent.Pack
	// children get the row too.
	children bool
	// reloads says that /reload builds the row anew.
	reloads bool
}

// roster lists every pack in order. Hooks run, and tools are declared, in this
// order; packs close in the reverse.
func roster() []row {
	return slices.Concat([]row{
		{name: "context", build: (*Session).contextPack, children: true, reloads: true},
		// Early, so that notices go before a goal's next round, and can still be queued while others close.
		{name: "inbox", build: (*Session).inboxPack, children: true},
		{name: "sandbox", build: (*Session).sandboxPack, children: true},
		{name: "files", build: (*Session).filesPack, children: true},
		{name: "shell", build: (*Session).shellPack, children: true},
		{name: "jobs", build: (*Session).jobsPack},
	}, terminalRows(), []row{
		{name: "todo", build: (*Session).todoPack},
		{name: "plan", build: (*Session).planPack},
		{name: "rules", build: (*Session).rulesPack},
		{name: "goal", build: (*Session).goalPack},
	}, delegationRows(), programRows(), []row{
		{name: "budget", build: (*Session).budgetPack},
		{name: "session", build: (*Session).sessionPack},
		{name: "repeat-guard", build: (*Session).repeatPack, children: true},
		{name: "deadline-guard", build: (*Session).deadlinePack, children: true},
		{name: "extensions", build: (*Session).extensionPack, children: true, reloads: true},
		// After extensions, which see input as it was typed.
		{name: "prompts", build: (*Session).promptsPack, reloads: true},
		// Last, so that they measure what every other pack has added.
		{name: "spill", build: (*Session).spillPack, children: true},
		{name: "compact", build: (*Session).compactPack, children: true},
	})
}

func (s *Session) installRoster() error {
	cfg := s.Config()
	s.Inbox = inbox.New(s.Agent, inbox.Options{Quiet: cfg.CompletionDelivery == "quiet", MaxWakes: cfg.MaxConsecutiveWakes, Coalesce: cfg.NoticeCoalesce.Duration()})
	rows, err := s.chooseRows(roster())
	if err != nil {
		return err
	}
	s.rows = rows
	for _, r := range rows {
		if r.children || !s.isChild() {
			s.Install(r.pack(s))
		}
	}
	return nil
}

// pack builds the row. An empty pack holds its place, for a reload that has something to put there.
func (r row) pack(s *Session) *agent.Pack {
	pack := r.build(s)
	if pack == nil {
		pack = &agent.Pack{}
	}
	pack.Name = r.name
	return pack
}
