package jsonrpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

func pair(t *testing.T, client, server Options) (*Conn, *Conn) {
	t.Helper()
	near, far := net.Pipe()
	a, b := New(t.Context(), near, near, client), New(t.Context(), far, far, server)
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestNotificationsAreHandledBeforeTheAnswerReturns(t *testing.T) {
	var got []int
	client, _ := pair(t, Options{Handler: func(_ context.Context, req *Request) (any, error) {
		var n int
		err := req.Bind(&n)
		got = append(got, n)
		return nil, err
	}}, Options{Handler: func(ctx context.Context, req *Request) (any, error) {
		for n := range 5 {
			if err := req.Conn.Notify(ctx, "count", n); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}})
	if err := client.Call(t.Context(), "start", nil, nil); err != nil || !slices.Equal(got, []int{0, 1, 2, 3, 4}) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestConcurrentCallsMayCallBack(t *testing.T) {
	client, _ := pair(t, Options{Handler: func(_ context.Context, req *Request) (any, error) {
		return req.Params, nil
	}}, Options{Handler: func(ctx context.Context, req *Request) (any, error) {
		var n int
		err := req.Conn.Call(ctx, "echo", req.Params, &n)
		return n * 2, err
	}})
	var calls sync.WaitGroup
	for n := range 50 {
		calls.Go(func() {
			var got int
			if err := client.Call(t.Context(), "double", n, &got); err != nil || got != n*2 {
				t.Errorf("double(%d) = %d, %v", n, got, err)
			}
		})
	}
	calls.Wait()
}

func TestCancellingACallCancelsItsHandler(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	client, _ := pair(t, Options{CancelMethod: "cancel"}, Options{CancelMethod: "cancel", Handler: func(ctx context.Context, req *Request) (any, error) {
		req.Release()
		cancel()
		<-ctx.Done()
		close(stopped)
		return nil, ctx.Err()
	}})
	if err := client.Call(ctx, "wait", nil, nil); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-stopped
}

func TestACallFailsWhenThePeerLeaves(t *testing.T) {
	near, far := net.Pipe()
	client := New(t.Context(), near, near, Options{})
	defer client.Close()
	go func() {
		_, _ = far.Read(make([]byte, 1024))
		_ = far.Close()
	}()
	if err := client.Call(t.Context(), "wait", nil, nil); !errors.Is(err, ErrClosed) {
		t.Fatal(err)
	}
}

func TestAnswersOnTheWire(t *testing.T) {
	handler := func(_ context.Context, req *Request) (any, error) {
		switch req.Method {
		case "number":
			var n int
			return &n, req.Bind(&n)
		case "nothing":
			return nil, nil
		case "large":
			return strings.Repeat("x", 500), nil
		case "panic":
			panic("broken")
		}
		return nil, req.NotFound()
	}
	for _, tt := range []struct{ name, in, want string }{
		{"string id, BOM and CRLF", "\ufeff" + `{"id":"a","method":"number","params":3}` + "\r\n\r\n", `{"jsonrpc":"2.0","id":"a","result":3}`},
		{"no result is null", `{"id":1,"method":"nothing"}`, `"result":null`},
		{"not JSON", `{"id":`, `"id":null,"error":{"code":-32700`},
		{"batch", `[]`, `"code":-32600`},
		{"no method", `{"id":4}`, `"id":4,"error":{"code":-32600`},
		{"unknown method", `{"id":1,"method":"other"}`, `"code":-32601`},
		{"bad parameters", `{"id":1,"method":"number","params":"x"}`, `"code":-32602`},
		{"panic", `{"id":1,"method":"panic"}`, `"code":-32603`},
		{"large answer", `{"id":1,"method":"large"}`, `message too large`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var out bytes.Buffer
			err := New(t.Context(), strings.NewReader(tt.in), &out, Options{Handler: handler, MaxFrame: 200}).Wait()
			if err != nil || !strings.Contains(out.String(), tt.want) {
				t.Errorf("got %q, %v; want %s", out.String(), err, tt.want)
			}
		})
	}
}

func TestALongLineEndsTheConnection(t *testing.T) {
	err := New(t.Context(), strings.NewReader(strings.Repeat("x", 500)), io.Discard, Options{MaxFrame: 200}).Wait()
	if !errors.Is(err, ErrFrameTooLarge) {
		t.Fatal(err)
	}
}
