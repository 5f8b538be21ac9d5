package acp

import (
	"context"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const longestKey = 255

// insertion is a prompt that came with an idempotency key, linked to those before it.
type insertion struct {
	Key       string `json:"key"`
	MessageID string `json:"messageId"`

	earlier *insertion
}

var insertions = session.NewFold("pi-dsh/acp-prompt", session.InFile, func(earlier *insertion, next insertion) *insertion {
	next.earlier = earlier
	return &next
})

// attempt is a keyed prompt of this process, whose answer its retries share.
type attempt struct {
	done chan struct{}
	id   string
	err  error
}

// insertOnce answers the retry of a prompt with the message that it became.
func (s *hosted) insertOnce(ctx context.Context, req *jsonrpc.Request, content llm.Content, key *string) (string, error) {
	if key == nil {
		return s.insertKeyed(ctx, req, content, "")
	}
	if n := utf8.RuneCountInString(*key); n == 0 || n > longestKey {
		return "", invalid("idempotencyKey must have 1 to %d characters", longestKey)
	}
	s.mu.Lock()
	a, retry := s.attempts[*key]
	if !retry {
		a = &attempt{done: make(chan struct{})}
		s.attempts[*key] = a
	}
	s.mu.Unlock()
	if retry {
		req.Release()
		<-a.done
		return a.id, a.err
	}
	defer close(a.done)
	if a.id, a.err = s.insertKeyed(ctx, req, content, *key); a.err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.attempts, *key)
	}
	return a.id, a.err
}

func (s *hosted) insertKeyed(ctx context.Context, req *jsonrpc.Request, content llm.Content, key string) (string, error) {
	t, err := s.beginTurn(content)
	if err != nil {
		return "", err
	}
	// The log must stay open for the key, which is written after the turn has ended.
	s.requests.Add(1)
	defer s.requests.Done()
	req.Release()
	if key != "" && t.wait(t.ctx) == nil {
		for i := insertions.Get(s.session().Log()); i != nil; i = i.earlier {
			if i.Key == key {
				t.end()
				return i.MessageID, nil
			}
		}
	}
	id, stored, err := t.insert(ctx)
	if !stored {
		return id, err
	}
	log := s.session().Log()
	if key != "" {
		err = insertions.Append(log, insertion{Key: key, MessageID: id})
	}
	if err == nil {
		err = log.Sync()
	}
	if err != nil {
		// The message is in the conversation, so the answer stays a success.
		s.session().Warn("%v", err)
	}
	return id, nil
}
