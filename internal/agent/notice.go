package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	defaultNoticeKind = "pi-dsh/notice"
	batchKind         = "pi-dsh/notices"
	maxBatchChars     = 24000
)

// Notice is news for the model from outside the loop, such as a finished job.
type Notice struct {
	// ID and At, in Unix milliseconds, are set by the inbox.
	ID string `json:"id"`
	At int64  `json:"at"`
	// Kind is the message type that it gets when delivered alone, such as "pi-dsh/job-complete".
	Kind    string `json:"kind"`
	Content string `json:"content"`
	// Gist, if set, is what a person is shown in place of Content.
	Gist string `json:"gist,omitempty"`
	// Key makes it replace a waiting notice with the same key.
	Key string `json:"key,omitempty"`
	// Once names the event behind it. A notice whose Once this session has ever
	// queued is dropped, so after a crash its sender simply sends it again.
	Once string `json:"once,omitempty"`
	// Urgent notices wake an idle agent despite quiet delivery and the wake cap.
	Urgent bool `json:"urgent,omitempty"`
}

// Headline is the notice in one line, for a person.
func (n Notice) Headline() string {
	return text.Clip(text.OneLine(text.Head(cmp.Or(n.Gist, n.Content), 400)), 100)
}

// Notifier queues a notice and decides whether it wakes the agent. The roster
// hands it to the packs that need it.
type Notifier interface {
	// Notify returns nil once the notice is on disk.
	Notify(Notice) error
}

// QueueNotice writes a notice to the inbox, and reports whether it was new.
// It neither syncs nor wakes the agent, so packs use a [Notifier].
func (a *Agent) QueueNotice(n Notice) (queued bool, err error) {
	dotenv.LearnPrinted(n.Content)
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.once[n.Once] != Unsent {
		return false, nil
	}
	var replaced []string
	if i := slices.IndexFunc(in.notices, func(old Notice) bool { return n.Key != "" && old.Key == n.Key }); i >= 0 {
		replaced = []string{in.notices[i].ID}
	} else if len(in.notices) >= maxNotices {
		return false, errInboxFull(maxNotices, "notices")
	}
	n.ID, n.At, n.Kind = in.newID("n"), time.Now().UnixMilli(), cmp.Or(n.Kind, defaultNoticeKind)
	err = a.change(inboxChange{Drop: replaced, Notice: &n})
	return err == nil, err
}

// Notices returns the notices that wait, oldest first.
func (a *Agent) Notices() []Notice {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return slices.Clone(a.inbox.notices)
}

// DropNotices removes the chosen notices and returns them. If that cannot be
// recorded, it returns them with the error and they stay. chosen must not use the agent.
func (a *Agent) DropNotices(chosen func(Notice) bool) (dropped []Notice, err error) {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	for _, n := range a.inbox.notices {
		if chosen(n) {
			dropped = append(dropped, n)
		}
	}
	if len(dropped) == 0 {
		return nil, nil
	}
	return dropped, a.change(inboxChange{Drop: noticeIDs(dropped)})
}

func noticeIDs(notices []Notice) []string {
	ids := make([]string, len(notices))
	for i, n := range notices {
		ids[i] = n.ID
	}
	return ids
}

// DeliverNotices stores, as one message, the oldest notices that fit in it.
func (s *Step) DeliverNotices(ctx context.Context) error {
	batch := nextBatch(s.Agent.Notices())
	if len(batch) == 0 {
		return nil
	}
	m, err := noticeMessage(batch)
	if err != nil {
		return err
	}
	s.announce(m)
	entry, err := s.keep(ctx, m)
	if entry != nil {
		s.tookNotices = true
		defer s.Agent.Changed()
		in := &s.Agent.inbox
		in.mu.Lock()
		defer in.mu.Unlock()
		in.remove(noticeIDs(batch), Delivered)
	}
	return err
}

// nextBatch always takes the first notice, however long it is.
func nextBatch(notices []Notice) []Notice {
	const framing = 16
	size := 3 * framing
	for i, n := range notices {
		if size += len(n.Content) + framing; size > maxBatchChars && i > 0 {
			return notices[:i]
		}
	}
	return notices
}

// HoldsNotices reports whether m is a delivery of notices.
func HoldsNotices(m *llm.Message) bool {
	return m.Role == llm.RoleCustom && gjson.GetBytes(m.Details, "notices").IsArray()
}

func noticeMessage(batch []Notice) (m *llm.Message, err error) {
	details := struct {
		Notices []string `json:"notices"`
		Gist    string   `json:"gist,omitempty"`
	}{Notices: noticeIDs(batch)}
	if len(batch) == 1 {
		m, details.Gist = llm.NewCustom(batch[0].Kind, batch[0].Content, true), batch[0].Gist
	} else {
		var content, gist strings.Builder
		for i, n := range batch {
			fmt.Fprintf(&content, "\n\n%d. %s", i+1, n.Content)
			gist.WriteString("\n" + n.Headline())
		}
		count := text.Count(len(batch), "notice")
		m = llm.NewCustom(batchKind, count+", oldest first:"+content.String(), true)
		if slices.ContainsFunc(batch, func(n Notice) bool { return n.Gist != "" }) {
			details.Gist = count + gist.String()
		}
	}
	m.Details, err = llm.Marshal(details)
	return m, err
}
