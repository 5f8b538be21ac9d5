package acp

import (
	"context"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

const longestKey = 255

// attempt is a keyed prompt of this process, whose answer its retries share.
type attempt struct {
	done chan struct{}
	id   string
	err  error
}

// insertOnce answers the retry of a prompt with the message that it became.
func (s *hosted) insertOnce(ctx context.Context, req *jsonrpc.Request, prompt api.Prompt, key *string) (string, error) {
	if key == nil {
		return s.insertKeyed(ctx, req, prompt, "")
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
	if a.id, a.err = s.insertKeyed(ctx, req, prompt, *key); a.err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.attempts, *key)
	}
	return a.id, a.err
}

func (s *hosted) insertKeyed(ctx context.Context, req *jsonrpc.Request, prompt api.Prompt, key string) (string, error) {
	a, err := s.arrive(prompt)
	if err != nil {
		return "", err
	}
	// The session must stay open for the key, which is written after the prompt has left the line.
	s.requests.Add(1)
	defer s.requests.Done()
	req.Release()
	if key != "" && a.wait(a.ctx) == nil {
		if known, err := s.do(api.FindKey{Key: key}); err != nil || known.Entry != "" {
			a.end()
			return known.Entry, err
		}
	}
	id, stored, err := a.insert(ctx)
	if !stored {
		return id, err
	}
	if key != "" {
		_, err = s.do(api.RecordKey{Key: key, Entry: id})
	}
	if err == nil {
		_, err = s.do(api.Sync{})
	}
	if err != nil {
		s.feed.warn(err.Error()) // the message is in the conversation, so the answer stays a success
	}
	return id, nil
}
