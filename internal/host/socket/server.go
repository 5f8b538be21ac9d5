package socket

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// closingGrace is how long a client that does not read may delay the host's exit.
const closingGrace = time.Second

// Options are what a server needs of the process that it serves.
type Options struct {
	Version string
	Session api.Session
	// Status need not fill in the version or the process's id.
	Status func() Status
	// Await returns when the present run has ended and its outcome is stored.
	Await func(context.Context)
	// Stop asks the host to end, and returns at once.
	Stop func()
	// ClientLeft is called after a client has disconnected.
	ClientLeft func()
}

// Clients counts who is connected.
type Clients struct {
	People, Programs int
	// Arrivals counts all that ever were, so that two readings differ if one came and went.
	Arrivals int
}

// Server answers clients on behalf of one host.
type Server struct {
	opts     Options
	listener net.Listener
	closed   context.Context
	close    context.CancelFunc
	serving  sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	link     string
	clients  Clients
	refusing bool
}

// Listen starts a server, which nobody can find before [Server.Announce].
func Listen(opts Options) (*Server, error) {
	if err := proc.MakeSocketDir(); err != nil {
		return nil, err
	}
	path := filepath.Join(proc.SocketDir(), "host-"+rand.Text())
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &Server{opts: opts, listener: listener}
	s.closed, s.close = context.WithCancel(context.Background())
	s.serving.Go(s.accept)
	return s, nil
}

// Announce says which session's file the host has open now; none, if file is empty.
func (s *Server) Announce(file string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	own, earlier := s.listener.Addr().String(), s.link
	if s.link = ""; file != "" {
		s.link = linkFor(file)
	}
	// A session that is announced again must stay findable throughout. One that
	// was left may have a new host already, which has taken the link over.
	if target, _ := os.Readlink(earlier); earlier != s.link && target == own {
		_ = os.Remove(earlier) // one that stays leads nowhere once the host has gone
	}
	if file == "" {
		return nil
	}
	return renameio.Symlink(own, s.link)
}

// Clients says who is connected now.
func (s *Server) Clients() Clients {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients
}

// RefuseUnlessChanged admits no more clients, provided that none has come or gone since seen
// was read. Those that come later are kept waiting until Close, when the session is free.
func (s *Server) RefuseUnlessChanged(seen Clients) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusing = s.refusing || s.clients == seen
	return s.refusing
}

// Close disconnects every client. Close the session first, so that they hear of its end.
func (s *Server) Close() error {
	err := errors.Join(s.Announce(""), s.listener.Close())
	s.close()
	s.serving.Wait()
	return err
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // out of file descriptors, which passes
		default:
			s.serving.Go(func() { s.serve(conn) })
		}
	}
}

func (s *Server) serve(conn net.Conn) {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer conn.Close()
	defer context.AfterFunc(s.closed, func() {
		_ = conn.SetReadDeadline(time.Now()) // either fails only if it is closed already
		_ = conn.SetWriteDeadline(time.Now().Add(closingGrace))
	})()
	in, out := json.NewDecoder(conn), json.NewEncoder(conn)
	out.SetEscapeHTML(false)
	var opened opening
	if in.Decode(&opened) != nil {
		return
	}
	understood := opened.Version == s.opts.Version
	if understood && (opened.Purpose == forPerson || opened.Purpose == forProgram) {
		if !s.count(opened.Purpose, 1) {
			<-s.closed.Done()
			return
		}
		defer s.opts.ClientLeft()
		defer s.count(opened.Purpose, -1)
	}
	status := s.opts.Status()
	status.Version, status.PID = s.opts.Version, os.Getpid()
	if out.Encode(status) != nil {
		return
	}
	var asked call
	if isCall := opened.Purpose == forDo || opened.Purpose == forWatch || opened.Purpose == forEntries; isCall && (!understood || in.Decode(&asked) != nil) {
		return
	}

	// When the server closes, a call ends because the session has, so a stream gets its last events.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	disconnected := make(chan struct{})
	reading.Go(func() {
		defer close(disconnected)
		if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
			cancel()
		}
	})
	switch opened.Purpose {
	case forPerson, forProgram:
		<-disconnected
	case forStop:
		s.opts.Stop()
		<-disconnected
	case forWait:
		s.opts.Await(ctx)
	case forDo, forWatch, forEntries:
		s.answer(ctx, opened.Purpose, asked, out)
	}
}

// count reports false if a client that arrives is refused.
func (s *Server) count(kind purpose, change int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change > 0 && s.refusing {
		return false
	}
	s.clients.Arrivals += max(change, 0)
	if kind == forPerson {
		s.clients.People += change
	} else {
		s.clients.Programs += change
	}
	return true
}

func (s *Server) answer(ctx context.Context, why purpose, asked call, out *json.Encoder) {
	var result answer
	var err error
	events := func(func(api.Event) bool) {}
	switch {
	case why == forWatch:
		asked.Watch.Lossless = false // no client in another process may hold the agent up
		snapshot, stream, watchErr := s.opts.Session.Watch(ctx, asked.Watch)
		if result.Snapshot, err = snapshot, watchErr; err == nil {
			events = stream
		}
	case why == forEntries:
		result.Entries, err = s.opts.Session.Entries(ctx, asked.Page)
	case asked.Request != nil:
		result.Reply, err = s.opts.Session.Do(ctx, asked.Request.Request)
		result.Reply.Goal = false // the host's own command line has started it
	}
	if err != nil {
		result.Failure = api.NewError(api.CodeOf(err), err)
	}
	if err := out.Encode(result); err != nil {
		_ = out.Encode(answer{Failure: api.NewError(api.CodeFailed, err)}) // in vain, if it is the client that has gone
		return
	}
	for e := range events {
		if out.Encode(e) != nil {
			return
		}
	}
}
