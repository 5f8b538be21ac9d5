package extension

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

// laggingContext ends without running what [context.AfterFunc] has left with it, as if that goroutine had yet to get its turn.
type laggingContext struct{ context.Context }

func (laggingContext) AfterFunc(func()) (stop func() bool) { return func() bool { return true } }

// Value hides the context within, which AfterFunc would otherwise use directly.
func (laggingContext) Value(any) any { return nil }

func TestNodeHearsOfAnAbortBeforeTheRunsEnd(t *testing.T) {
	var sent bytes.Buffer
	silence, _ := io.Pipe()
	b := &Binding{node: &process{conn: jsonrpc.New(t.Context(), silence, &sent, jsonrpc.Options{})}}
	defer b.node.conn.Close()
	ctx, abort := context.WithCancel(t.Context())
	unwatch := b.watchAbort(laggingContext{ctx})
	abort()
	unwatch()
	b.node.tell("run", "ended")
	if told := gjson.Get(sent.String(), "..#.params").Raw; told != `["aborted","ended"]` {
		t.Errorf("Node was told %s", told)
	}
}
