// Package modeltest is a scripted model server on the loopback interface, for
// tests, benchmarks and demonstrations. It speaks every wire protocol from
// one script and refuses the requests that a strict provider would.
package modeltest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Options tune a server. The zero value records and checks every request.
type Options struct {
	// Unrecorded keeps no requests, so memory stays flat.
	Unrecorded bool
	// Unchecked accepts requests that a strict provider would refuse.
	Unchecked bool
	// Unparsed, for benchmarks, implies both and leaves [Request.Parse] to the
	// script. Body is then valid only until the next request.
	Unparsed bool
}

// Server is a running scripted model.
type Server struct {
	// URL is the server's root, without a trailing slash.
	URL string

	opts     Options
	http     *http.Server
	stop     context.CancelFunc
	running  sync.WaitGroup // the listener and its connections
	spare    atomic.Pointer[bytes.Buffer]
	idPrefix string

	mu         sync.Mutex
	script     Script
	count      int
	requests   []*Request
	violations []error
	reasoning  map[issuedCall]string
	cache      map[cachedPrefix]bool
	arrived    chan struct{} // closed and replaced with each request
}

// Start serves a script until [Server.Close].
func Start(script Script, opts Options) (*Server, error) {
	ctx, stop := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		stop()
		return nil, err
	}
	s := &Server{
		URL: "http://" + listener.Addr().String(), opts: opts, stop: stop, script: script,
		idPrefix: rand.Text()[:10], reasoning: map[issuedCall]string{}, cache: map[cachedPrefix]bool{}, arrived: make(chan struct{}),
	}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState:         s.track,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(panicLog{s}, "", 0),
	}
	s.running.Go(func() { _ = s.http.Serve(listener) }) // always ErrServerClosed
	return s, nil
}

// TB is the part of testing.TB that [New] needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// New starts a server that ends with the test, and fails the test on any violation.
func New(t TB, script Script) *Server {
	t.Helper()
	s, err := Start(script, Options{})
	if err != nil {
		t.Fatalf("starting the scripted model: %v", err)
	}
	t.Cleanup(func() {
		s.Close()
		if err := s.Err(); err != nil {
			t.Errorf("the scripted model refused: %v", err)
		}
	})
	return s
}

// Close drops every connection and waits for running scripts to return.
func (s *Server) Close() {
	_ = s.http.Close() // nothing is lost with a listener
	s.stop()
	s.running.Wait()
}

// SetScript replaces the script for later requests.
func (s *Server) SetScript(script Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// Count is the number of requests so far.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

// Requests returns the recorded requests, oldest first.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the newest recorded request, or an empty one.
func (s *Server) Last() *Request {
	if all := s.Requests(); len(all) > 0 {
		return all[len(all)-1]
	}
	return &Request{}
}

// Wait returns the nth recorded request, counting from 1, once it has arrived.
func (s *Server) Wait(ctx context.Context, n int) (*Request, error) {
	for {
		s.mu.Lock()
		requests, arrived := s.requests, s.arrived
		s.mu.Unlock()
		if len(requests) >= n {
			return requests[n-1], nil
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for request %d after %d: %w", n, len(requests), ctx.Err())
		}
	}
}

// Err joins the violations: refused requests, and requests that the script did not expect.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.violations...)
}

func (s *Server) violate(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violations = append(s.violations, err)
}

// panicLog turns a script's panic, which net/http only logs, into a violation.
type panicLog struct{ server *Server }

func (l panicLog) Write(line []byte) (int, error) {
	l.server.violate(errors.New(string(line)))
	return len(line), nil
}

func (s *Server) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
	case http.StateClosed:
		s.running.Done()
	}
}

func (s *Server) serve(w http.ResponseWriter, hr *http.Request) {
	api := apiAt(hr.URL.Path)
	if api == "" || hr.Method != http.MethodPost {
		serveSideRoute(w, hr)
		return
	}
	body := new(bytes.Buffer)
	if s.opts.Unparsed {
		body = s.spareBody()
		defer s.spare.Store(body)
	}
	body.Grow(int(min(max(hr.ContentLength, 0), 1<<30)) + bytes.MinRead)
	if _, err := body.ReadFrom(hr.Body); err != nil {
		return // the client went away
	}
	req := &Request{Time: time.Now(), API: api, Path: hr.URL.RequestURI(), Header: hr.Header, Body: body.Bytes()}
	if route, ok := strings.CutPrefix(hr.URL.Path, hostRoute); ok {
		req.Host, _, _ = strings.Cut(route, "/")
	}
	reply := s.answer(req)
	out := &stream{ctx: hr.Context(), w: w, req: req, reply: reply, id: fmt.Sprint(s.idPrefix, req.N)}
	maps.Copy(w.Header(), reply.Header)
	out.respond(protocolOf(api))
}

// spareBody reuses one buffer, so that a benchmark does not time the server's page faults.
func (s *Server) spareBody() *bytes.Buffer {
	if body := s.spare.Swap(nil); body != nil {
		body.Reset()
		return body
	}
	return new(bytes.Buffer)
}

// answer checks and records a request, and returns the script's reply with its defaults filled in.
func (s *Server) answer(req *Request) Reply {
	checked := !s.opts.Unparsed && !s.opts.Unchecked
	if !s.opts.Unparsed {
		req.Parse()
	}
	if checked {
		s.check(req)
	}
	if checked && !s.opts.Unrecorded && len(req.problems) == 0 {
		s.useCache(req)
	}
	script := s.record(req)
	if checked && len(req.problems) > 0 {
		return s.reject(req, strings.Join(req.problems, "; "))
	}
	if req.overLimit != "" {
		return Fail(http.StatusBadRequest, req.overLimit)
	}
	reply := script(req)
	if reply.unscripted {
		return s.reject(req, fmt.Sprintf("the script has no reply left for %.200q", req.Last().Text))
	}
	size := len(reply.Text) + len(reply.Thinking)
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		call := &reply.Calls[i]
		size += len(call.Name) + len(call.Arguments)
		if call.ID == "" {
			call.ID = fmt.Sprintf("call_%s_%d_%d", s.idPrefix, req.N, i)
		}
	}
	if reply.Usage == nil {
		reply.Usage = &Usage{Input: len(req.Body) / 4, Output: size/4 + 1}
		if req.Host != "" {
			reply.Usage.CacheRead = req.cachedTokens()
			reply.Usage.Input -= reply.Usage.CacheRead
		}
	}
	if reply.Finish == 0 {
		reply.Finish = FinishStop
		if len(reply.Calls) > 0 {
			reply.Finish = FinishToolUse
		}
	}
	if checked && reply.Thinking != "" && len(reply.Calls) > 0 && req.Host != "mistral" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reasoning[issuedCall{req.API, req.Host, req.Model, reply.Calls[0].ID}] = reply.Thinking
	}
	return reply
}

func (s *Server) record(req *Request) Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	req.N = s.count
	if !s.opts.Unrecorded && !s.opts.Unparsed {
		s.requests = append(s.requests, req)
		close(s.arrived)
		s.arrived = make(chan struct{})
	}
	return s.script
}

func (s *Server) reject(req *Request, problem string) Reply {
	s.violate(fmt.Errorf("request %d (%s): %s", req.N, req.API, problem))
	return Fail(http.StatusBadRequest, problem)
}

// serveSideRoute answers what clients ask besides replies.
func serveSideRoute(w http.ResponseWriter, r *http.Request) {
	size, _ := io.Copy(io.Discard, r.Body)
	switch {
	case strings.HasSuffix(r.URL.Path, "/count_tokens"):
		writeJSON(w, http.StatusOK, fill(`{"input_tokens":%s}`, size/4))
	case strings.HasSuffix(r.URL.Path, "/models"):
		writeJSON(w, http.StatusOK, fill(`{"object":"list","data":[{"id":%s,"object":"model","created":0,"owned_by":"modeltest"}],"models":[]}`, ModelID))
	default:
		http.NotFound(w, r)
	}
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // a client may leave at any time
}
