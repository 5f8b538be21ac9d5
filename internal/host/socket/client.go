package socket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// greetingLimit is how long a host may take to greet a client, or to exit if it is doing so.
const greetingLimit = 10 * time.Second

var (
	// ErrNotLive means that no host serves the session.
	ErrNotLive = errors.New("the session is not running")
	// ErrSilent means that a host is there and says nothing.
	ErrSilent = errors.New("the session's process does not answer; if it was suspended with Ctrl-Z, bring it back with fg")

	errLost = errors.New("the session's process has gone; pi-dsh attach goes on from what it saved")
)

// Address is where a host listens.
type Address struct{ Socket string }

// Find returns the address of the host that last had a session's file, or [ErrNotLive].
func Find(file string) (Address, error) {
	target, err := os.Readlink(linkFor(file))
	if errors.Is(err, fs.ErrNotExist) {
		return Address{}, ErrNotLive
	}
	if unsafe := proc.CheckPrivate(proc.SocketDir()); unsafe != nil {
		return Address{}, unsafe
	}
	return Address{target}, err
}

// connection is one call in progress. The end of its context closes it.
type connection struct {
	net.Conn
	in      *json.Decoder
	status  Status
	release func() bool
}

func (c *connection) close() {
	c.release()
	_ = c.Close() // nothing is left to write
}

func (a Address) connect(ctx context.Context, opened opening) (*connection, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", a.Socket)
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotLive
	} else if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, in: json.NewDecoder(conn), release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if err = json.NewEncoder(conn).Encode(opened); err == nil {
		err = c.in.Decode(&c.status)
	}
	if err == nil {
		return c, nil
	}
	c.close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, ErrNotLive
}

// open connects to a session's host. The limit is only for the greeting.
func open(ctx context.Context, file string, opened opening, limit time.Duration) (Address, *connection, error) {
	address, err := Find(file)
	if err != nil {
		return address, nil, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer time.AfterFunc(limit, func() { giveUp(ErrSilent) }).Stop()
	c, err := address.connect(ctx, opened)
	return address, c, err
}

// Probe asks how a session's host is doing. It takes a second at most.
func Probe(ctx context.Context, file string) (Status, error) {
	_, c, err := open(ctx, file, opening{Purpose: forStatus}, time.Second)
	if err != nil {
		return Status{}, err
	}
	c.close()
	return c.status, nil
}

// Wait returns once a session's run has ended, or its host has. It first shows seen how the host is doing.
func Wait(ctx context.Context, file string, seen func(Status)) error {
	return untilClosed(ctx, file, forWait, seen)
}

// Stop ends a session's host, and returns once the session is free.
func Stop(ctx context.Context, file string) error {
	return untilClosed(ctx, file, forStop, func(Status) {})
}

func untilClosed(ctx context.Context, file string, why purpose, seen func(Status)) error {
	_, c, err := open(ctx, file, opening{Purpose: why}, greetingLimit)
	if err != nil {
		return err
	}
	defer c.close()
	seen(c.status)
	_, _ = io.Copy(io.Discard, c) // any end of the connection is the answer
	return ctx.Err()
}

// Client is a session in another process.
type Client struct {
	address Address
	version string
	// presence stays open, so that the host knows of the client between calls.
	presence *connection
}

// Dial joins a live session. A person is somebody who will see its questions.
func Dial(ctx context.Context, file, version string, person bool) (*Client, error) {
	opened := opening{version, forProgram}
	if person {
		opened.Purpose = forPerson
	}
	address, presence, err := open(ctx, file, opened, greetingLimit)
	if err != nil {
		return nil, err
	}
	if theirs := presence.status.Version; theirs != version {
		presence.close()
		return nil, fmt.Errorf("the session runs in pi-dsh %s, and this is %s; use that version, or let it end with pi-dsh sessions wait or sessions stop and then attach", theirs, version)
	}
	return &Client{address, version, presence}, nil
}

// call leaves the connection open, unless it fails.
func (c *Client) call(ctx context.Context, why purpose, asked call) (*connection, answer, error) {
	var result answer
	line, err := api.Marshal(asked)
	if err != nil {
		return nil, result, api.NewError(api.CodeUsage, err)
	}
	conn, err := c.address.connect(ctx, opening{c.version, why})
	if err == nil {
		if _, err = conn.Write(line); err == nil {
			err = conn.in.Decode(&result)
		}
		if err != nil || result.Failure != nil {
			conn.close()
		}
	}
	switch {
	case err == nil:
		return conn, result, result.Failure.Err()
	case ctx.Err() != nil:
		return nil, result, api.NewError(api.CodeInterrupted, ctx.Err())
	}
	return nil, result, api.NewError(api.CodeClosed, errLost)
}

// Do implements [api.Session].
func (c *Client) Do(ctx context.Context, request api.Request) (api.Reply, error) {
	conn, result, err := c.call(ctx, forDo, call{Request: &api.Envelope{Request: request}})
	if err == nil {
		conn.close()
	}
	return result.Reply, err
}

// Entries implements [api.Session].
func (c *Client) Entries(ctx context.Context, page api.Page) ([]api.Entry, error) {
	conn, result, err := c.call(ctx, forEntries, call{Page: page})
	if err == nil {
		conn.close()
	}
	return result.Entries, err
}

// Watch implements [api.Session]. It is never lossless.
func (c *Client) Watch(ctx context.Context, wanted api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	conn, result, err := c.call(ctx, forWatch, call{Watch: wanted})
	if err != nil {
		return api.Snapshot{}, nil, err
	}
	return result.Snapshot, func(yield func(api.Event) bool) {
		defer conn.close()
		for {
			var e api.Event
			if conn.in.Decode(&e) != nil || !yield(e) {
				return
			}
		}
	}, nil
}

// Close only disconnects. The session goes on.
func (c *Client) Close() error {
	c.presence.close()
	return nil
}
