package socket

import (
	"errors"
	"path/filepath"
	"testing"
)

// A host announces its session again as it detaches, which is just when others look for it.
func TestASessionStaysFindableUntilItIsLeft(t *testing.T) {
	server, err := Listen(Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	file := filepath.Join(t.TempDir(), "session.jsonl")
	if err := server.Announce(file); err != nil {
		t.Fatal(err)
	}
	announced := make(chan error, 1)
	go func() {
		var err error
		for range 300 {
			err = errors.Join(err, server.Announce(file))
		}
		announced <- err
	}()
	var missed error
	for len(announced) == 0 && missed == nil {
		_, missed = Find(file)
	}
	if err := errors.Join(missed, <-announced, server.Announce(file+".next")); err != nil {
		t.Error(err)
	}
	if _, err := Find(file); !errors.Is(err, ErrNotLive) {
		t.Errorf("the session that was left: %v", err)
	}
}
