// Package jsonrpc speaks two-way JSON-RPC 2.0, one message to a line, over any
// reader and writer. Batches are not supported.
package jsonrpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
)

const defaultMaxFrame = 64 << 20

// Options configure a connection. The zero value is a client that serves nothing.
type Options struct {
	Handler Handler
	// MaxFrame bounds a line, 64 MiB by default. A longer outgoing message
	// fails alone; a longer incoming one ends the connection, since the call
	// that it answers could never be told.
	MaxFrame int
	// CancelMethod names the notification, with parameters {"requestId": id},
	// that is sent for an abandoned call and cancels a served request:
	// "$/cancel_request" in ACP, "notifications/cancelled" in MCP.
	CancelMethod string
	// OnJunk takes lines that are no message. Without it they are answered with an error.
	OnJunk func(line []byte)
}

// Conn is one end of a connection. Its methods are safe for concurrent use.
type Conn struct {
	options  Options
	closers  []io.Closer
	ctx      context.Context // ends when nothing more will be received
	stop     context.CancelCauseFunc
	closing  chan struct{} // closed when nothing more will be sent
	shut     sync.Once
	done     chan struct{}
	frames   chan frame
	handlers sync.WaitGroup
	lastID   atomic.Int64
	readErr  error // read's, handed over by closing its channel
	err      error // handed over by closing done

	mu     sync.Mutex
	calls  map[string]chan incoming
	served map[string]context.CancelFunc
}

type frame struct {
	line    []byte
	written chan error
}

// New starts serving at once. Handlers' contexts derive from ctx, and its end
// closes the connection. The caller must call Close.
func New(ctx context.Context, r io.Reader, w io.Writer, options Options) *Conn {
	options.MaxFrame = cmp.Or(options.MaxFrame, defaultMaxFrame)
	c := &Conn{
		options: options,
		closing: make(chan struct{}),
		done:    make(chan struct{}),
		frames:  make(chan frame),
		calls:   map[string]chan incoming{},
		served:  map[string]context.CancelFunc{},
	}
	for _, stream := range []any{w, r} {
		if closer, ok := stream.(io.Closer); ok {
			c.closers = append(c.closers, closer)
		}
	}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	forget := context.AfterFunc(ctx, c.shutDown)
	lines := make(chan []byte)
	go c.read(r, lines)
	go c.writeFrames(w)
	go func() {
		defer close(c.done)
		defer forget()
		if c.err = c.dispatch(lines); c.err != nil {
			c.stop(fmt.Errorf("%w: %w", ErrClosed, c.err))
		}
		c.stop(ErrClosed)
		c.handlers.Wait()
		c.shutDown()
	}()
	return c
}

// Call sends a request and decodes the answer into result, which may be nil.
// Notifications that the peer sent before answering have been handled by then.
func (c *Conn) Call(ctx context.Context, method string, params, result any) error {
	if req, ok := ctx.Value(requestKey{c}).(*Request); ok {
		req.Release()
	}
	id := strconv.AppendInt(nil, c.lastID.Add(1), 10)
	answer := make(chan incoming, 1)
	c.mu.Lock()
	c.calls[string(id)] = answer
	c.mu.Unlock()
	defer c.takeCall(string(id))

	err := c.send(ctx, outgoing{ID: id, Method: method, Params: params})
	if err == nil {
		select {
		case m := <-answer:
			return m.decode(method, result)
		case <-ctx.Done():
			err = ctx.Err()
		case <-c.ctx.Done():
			err = c.closedError()
		}
	}
	select {
	case m := <-answer: // the peer answered and left at once
		return m.decode(method, result)
	default:
	}
	if ctx.Err() != nil && c.options.CancelMethod != "" {
		// The caller must not wait on a peer that has stopped reading. The write ends with the connection.
		go func() { _ = c.Notify(c.ctx, c.options.CancelMethod, cancelParams{id}) }()
	}
	return err
}

func (m incoming) decode(method string, result any) error {
	if m.Error != nil {
		return m.Error
	}
	if result == nil {
		return nil
	}
	if err := json.Unmarshal(m.Result, result); err != nil {
		return fmt.Errorf("unexpected answer to %s: %w", method, err)
	}
	return nil
}

// Notify sends a notification and returns once it is written.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.send(ctx, outgoing{Method: method, Params: params})
}

// Done is closed when the connection has ended and every handler has returned.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Wait waits for Done and returns the read error, nil after an end of file or Close.
func (c *Conn) Wait() error {
	<-c.done
	return c.err
}

// Close fails the waiting calls, cancels the handlers, closes the reader and
// writer if they are closers, and waits. A handler must not call it.
func (c *Conn) Close() {
	c.shutDown()
	<-c.done
}

func (c *Conn) shutDown() {
	c.shut.Do(func() {
		c.stop(ErrClosed)
		close(c.closing)
		for _, closer := range c.closers {
			_ = closer.Close() // the two may be one stream, or closed by a child's exit
		}
	})
}

func (c *Conn) closedError() error {
	cause := context.Cause(c.ctx)
	if errors.Is(cause, ErrClosed) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrClosed, cause)
}

func (c *Conn) takeCall(id string) chan incoming {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.calls[id]
	delete(c.calls, id)
	return answer
}

func (c *Conn) send(ctx context.Context, m outgoing) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	line, err := m.encode(c.options.MaxFrame)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Method, err)
	}
	return c.write(ctx, line)
}

// write hands a line to writeFrames, so that giving up never leaves half a line on the wire.
func (c *Conn) write(ctx context.Context, line []byte) error {
	f := frame{line, make(chan error, 1)}
	for queue := c.frames; ; queue = nil {
		select {
		case queue <- f:
		case err := <-f.written:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-c.closing:
			return c.closedError()
		}
	}
}

func (c *Conn) writeFrames(w io.Writer) {
	for {
		select {
		case f := <-c.frames:
			_, err := w.Write(f.line)
			if err != nil {
				err = fmt.Errorf("%w: %w", ErrClosed, err)
			}
			f.written <- err
		case <-c.closing:
			return
		}
	}
}
