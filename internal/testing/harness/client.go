package harness

import (
	"context"
	"encoding/json"
	"iter"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// Host returns a host in the world, not yet started, as a client in another process would have it.
func (w *World) Host(opts roster.Options) api.Session {
	opts.Workspace, opts.AgentDir = w.Workspace, w.AgentDir
	h := host.New(opts)
	w.T.Cleanup(func() {
		if err := h.Close(); err != nil {
			w.T.Errorf("close: %v", err)
		}
	})
	return OverJSON(w.T, h)
}

// OverJSON passes everything to and from a session through JSON.
func OverJSON(t testing.TB, s api.Session) api.Session { return overJSON{t, s} }

type overJSON struct {
	t      testing.TB
	remote api.Session
}

func throughJSON[T any](t testing.TB, sent T) (received T) {
	data, err := json.Marshal(sent)
	if err == nil {
		err = json.Unmarshal(data, &received)
	}
	if err != nil {
		t.Errorf("%T does not pass through JSON: %v", sent, err)
	}
	return received
}

func (s overJSON) failure(err error) error {
	coded, isCoded := err.(*api.Error) //nolint:errorlint // the API promises this very type
	if err != nil && !isCoded {
		s.t.Errorf("an error of type %T: %v", err, err)
	}
	return throughJSON(s.t, coded).Err()
}

func (s overJSON) Do(ctx context.Context, r api.Request) (api.Reply, error) {
	reply, err := s.remote.Do(ctx, throughJSON(s.t, api.Envelope{Request: r}).Request)
	return throughJSON(s.t, reply), s.failure(err)
}

func (s overJSON) Watch(ctx context.Context, w api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	snapshot, events, err := s.remote.Watch(ctx, throughJSON(s.t, w))
	return throughJSON(s.t, snapshot), func(yield func(api.Event) bool) {
		events(func(e api.Event) bool { return yield(throughJSON(s.t, e)) })
	}, s.failure(err)
}

func (s overJSON) Entries(ctx context.Context, p api.Page) ([]api.Entry, error) {
	entries, err := s.remote.Entries(ctx, throughJSON(s.t, p))
	return throughJSON(s.t, entries), s.failure(err)
}

func (s overJSON) Close() error { return s.failure(s.remote.Close()) }
