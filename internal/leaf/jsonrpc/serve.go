package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
)

// Handler answers a request or takes a notification, whose result is dropped.
//
// Messages are handled strictly in arrival order: the next one, be it a
// response or a cancellation, waits until the handler returns or calls
// req.Release. So a handler that may take long does its ordered part, then
// releases. Calling the peer with ctx releases by itself.
//
// ctx ends when the answer has been written, the peer cancels or the connection ends.
type Handler func(ctx context.Context, req *Request) (any, error)

// Request is one incoming request or notification.
type Request struct {
	Conn   *Conn
	ID     json.RawMessage // nil for a notification
	Method string
	Params json.RawMessage

	release func()
}

type requestKey struct{ conn *Conn }

// Release lets the following messages be handled while this handler goes on.
func (r *Request) Release() { r.release() }

// Bind decodes the parameters, if there are any. Its error has CodeInvalidParams.
func (r *Request) Bind(params any) error {
	if r.Params == nil {
		return nil
	}
	if err := json.Unmarshal(r.Params, params); err != nil {
		return Errorf(CodeInvalidParams, "invalid parameters for %s: %v", r.Method, err)
	}
	return nil
}

// NotFound is the answer to a method that the handler does not know.
func (r *Request) NotFound() error {
	return Errorf(CodeMethodNotFound, "method not found: %s", r.Method)
}

// read is apart from dispatch because nothing can interrupt a read of a
// blocking descriptor such as stdin, and Close must not wait for one.
func (c *Conn) read(r io.Reader, lines chan<- []byte) {
	defer close(lines)
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, min(64<<10, c.options.MaxFrame)), c.options.MaxFrame)
	scanner.Split(splitLines())
	for scanner.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		select {
		case lines <- bytes.Clone(line):
		case <-c.ctx.Done():
			return
		}
	}
	c.readErr = scanner.Err()
	if errors.Is(c.readErr, bufio.ErrTooLong) {
		c.readErr = fmt.Errorf("%w: the limit is %d bytes", ErrFrameTooLarge, c.options.MaxFrame)
	}
}

// splitLines is bufio.ScanLines without its habit of searching a long line
// from the start after every read, which takes quadratic time on a pipe.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (c *Conn) dispatch(lines <-chan []byte) error {
	for c.ctx.Err() == nil {
		select {
		case line, ok := <-lines:
			if !ok {
				return c.readErr
			}
			c.receive(line)
		case <-c.ctx.Done():
		}
	}
	return nil
}

func (c *Conn) receive(line []byte) {
	var m incoming
	err := json.Unmarshal(line, &m)
	switch {
	case err != nil && !json.Valid(line):
		c.refuse(line, nil, Errorf(CodeParse, "parse error: %v", err))
	case err != nil || m.Method == "" && m.Result == nil && m.Error == nil:
		c.refuse(line, m.ID, Errorf(CodeInvalidRequest, "invalid request: expected an object with a method, a result or an error"))
	case m.Method == "":
		if waiting := c.takeCall(string(m.ID)); waiting != nil {
			waiting <- m
		}
	case m.Method == c.options.CancelMethod && m.ID == nil:
		c.cancelServed(m.Params)
	default:
		c.start(m)
	}
}

func (c *Conn) refuse(line []byte, id json.RawMessage, reason *Error) {
	if c.options.OnJunk != nil {
		c.options.OnJunk(line)
		return
	}
	if id == nil {
		id = json.RawMessage(null)
	}
	c.reply(id, nil, reason)
}

func (c *Conn) cancelServed(raw json.RawMessage) {
	var params cancelParams
	if json.Unmarshal(raw, &params) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.served[string(params.RequestID)]; cancel != nil {
		cancel()
	}
}

// start returns when the handler has released its turn.
func (c *Conn) start(m incoming) {
	released := make(chan struct{})
	req := &Request{Conn: c, ID: m.ID, Method: m.Method, Params: m.Params, release: sync.OnceFunc(func() { close(released) })}
	ctx, cancel := context.WithCancel(context.WithValue(c.ctx, requestKey{c}, req))
	if req.ID != nil {
		c.mu.Lock()
		c.served[string(req.ID)] = cancel
		c.mu.Unlock()
	}
	c.handlers.Go(func() {
		defer cancel()
		defer req.Release()
		result, err := c.handle(ctx, req)
		if req.ID == nil {
			return
		}
		c.mu.Lock()
		delete(c.served, string(req.ID))
		c.mu.Unlock()
		req.Release() // a slow reader of the reply must not stop us reading
		c.reply(req.ID, result, err)
	})
	<-released
}

func (c *Conn) handle(ctx context.Context, req *Request) (result any, err error) {
	if c.options.Handler == nil {
		return nil, req.NotFound()
	}
	if fault := debuglog.Guard(func() error { result, err = c.options.Handler(ctx, req); return nil }); fault != nil {
		return nil, Errorf(CodeInternal, "%s: %v", req.Method, fault)
	}
	return result, err
}

// reply outlives c.ctx, so a peer that has only closed its own output still gets its answers.
func (c *Conn) reply(id json.RawMessage, result any, err error) {
	if result == nil {
		result = json.RawMessage(null)
	}
	var line []byte
	if err == nil {
		line, err = outgoing{ID: id, Result: result}.encode(c.options.MaxFrame)
	}
	if err != nil {
		line, _ = outgoing{ID: id, Error: wireError(err)}.encode(defaultMaxFrame)
	}
	_ = c.write(context.Background(), line) // a peer that has gone needs no answer
}
