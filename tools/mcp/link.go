package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	ownName = "pi-dsh"
	// Older servers hang on any request before initialize, so the stateless revision is tried second.
	handshakeProtocol = "2025-11-25"
	statelessProtocol = "2026-07-28"

	maxMessageBytes = 32 << 20
	// shortestSecret keeps values such as "1" from being blanked wherever they occur.
	shortestSecret = 8
)

// wire carries messages to one server.
type wire interface {
	transport() sdk.Transport
	// explain gives a better cause for a lost connection than err, if it knows one.
	explain(err error) error
	// cut ends all that the wire started. It may be called again.
	cut()
}

// link is one connection to a server.
type link struct {
	session *sdk.ClientSession
	wire    wire
	secrets *strings.Replacer
	output  *output
	life    context.Context
	end     context.CancelFunc
	stale   chan struct{} // one of the server's lists has changed
	// waiting holds a *waiting for each request under way, by its progress token.
	waiting sync.Map
	// questions counts the server's questions that are before the user.
	questions atomic.Int32
}

// dial connects and lists what the server offers, within the server's timeout.
func (s *server) dial(ctx context.Context) (*link, offer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout(), s.errSilent())
	defer cancel()
	values, err := s.resolve(ctx)
	if err != nil {
		return nil, offer{}, err
	}
	for name, value := range values {
		secret.AddSetting(name, value) // no file has what a command, an editor or an extension gave
	}
	if s.Protocol != statelessProtocol {
		l, found, err := s.dialWith(ctx, values, handshakeProtocol)
		if !errors.Is(err, errHandshakeRefused) {
			return l, found, err
		}
	}
	return s.dialWith(ctx, values, statelessProtocol)
}

var errHandshakeRefused = errors.New("it refused the handshake")

func (s *server) dialWith(ctx context.Context, values map[string]string, protocol string) (_ *link, found offer, err error) {
	l := &link{secrets: s.hiding(values), output: &s.output, stale: make(chan struct{}, 1)}
	s.output.hide(l.secrets)
	if s.URL != "" {
		l.wire = newHTTPWire(s.URL, values, s.access())
	} else if l.wire, err = s.spawn(values); err != nil {
		return nil, found, err
	}
	l.life, l.end = context.WithCancel(context.Background())
	// A server that neither reads nor answers would hold the handshake past its context.
	stop := context.AfterFunc(ctx, l.wire.cut)
	defer stop()
	greeting := (&delivery{repeatable: true}).in(ctx)
	l.session, err = s.sdkClient(l).Connect(greeting, keepingText(l.wire.transport()), &sdk.ClientSessionOptions{ProtocolVersion: protocol})
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if refused && protocol == handshakeProtocol && (refusal.Code == jsonrpc.CodeMethodNotFound || refusal.Code == sdk.CodeUnsupportedProtocolVersion) {
		l.close()
		return nil, found, errHandshakeRefused
	}
	if err == nil {
		found, err = l.list(ctx)
	}
	if err != nil {
		err = l.explain(ctx, err)
		l.close()
		return nil, found, err
	}
	return l, found, nil
}

//nolint:staticcheck // roots and logging are deprecated, but servers still use them
func (s *server) sdkClient(l *link) *sdk.Client {
	changed := func() {
		select {
		case l.stale <- struct{}{}:
		default:
		}
	}
	client := sdk.NewClient(&sdk.Implementation{Name: ownName, Version: s.client.opts.Version}, &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{
			RootsV2:     &sdk.RootCapabilities{},
			Elicitation: &sdk.ElicitationCapabilities{Form: &sdk.FormElicitationCapabilities{}, URL: &sdk.URLElicitationCapabilities{}},
		},
		ToolListChangedHandler:     func(context.Context, *sdk.ToolListChangedRequest) { changed() },
		PromptListChangedHandler:   func(context.Context, *sdk.PromptListChangedRequest) { changed() },
		ResourceListChangedHandler: func(context.Context, *sdk.ResourceListChangedRequest) { changed() },
		ProgressNotificationHandler: func(_ context.Context, note *sdk.ProgressNotificationClientRequest) {
			token, _ := note.Params.ProgressToken.(string)
			if pending, found := l.waiting.Load(token); found {
				pending.(*waiting).report(note.Params.Message)
			}
		},
		LoggingMessageHandler: func(_ context.Context, note *sdk.LoggingMessageRequest) {
			fmt.Fprintf(l.output, "%s: %v\n", note.Params.Level, note.Params.Data)
		},
		ElicitationHandler: func(ctx context.Context, asked *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return s.elicit(ctx, l, asked.Params)
		},
	})
	client.AddRoots(&sdk.Root{URI: fileURL(s.client.opts.Workspace)})
	return client
}

func (l *link) eachWaiting(visit func(*waiting)) {
	for _, pending := range l.waiting.Range {
		visit(pending.(*waiting))
	}
}

// unlessUnknownMethod drops the error of a server that lacks an optional method.
func unlessUnknownMethod(err error) error {
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused && refusal.Code == jsonrpc.CodeMethodNotFound {
		return nil
	}
	return err
}

// explain words a failure for a person, without secrets.
func (l *link) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, refused := errors.AsType[*signInError](err); refused {
		return refusal
	}
	return errors.New(text.Clip(text.OneLine(l.secrets.Replace(l.wire.explain(err).Error())), 2000))
}

func (l *link) close() {
	l.end()
	l.wire.cut()
	if l.session != nil {
		_ = l.session.Close() // it reports only that the wire was cut
	}
}

// silenceError is how long a server has been waited for in vain.
type silenceError time.Duration

func (e silenceError) Error() string {
	return fmt.Sprintf(`it gave no answer within %v; "timeout" in its entry allows more seconds`, time.Duration(e))
}

func (e Entry) errSilent() error { return silenceError(e.timeout()) }

// resolve fills in the variables and commands of its env or headers.
func (e Entry) resolve(ctx context.Context) (map[string]string, error) {
	names, given := e.settings()
	if e.Literal {
		return given, nil
	}
	values := map[string]string{}
	for _, name := range names {
		var err error
		if values[name], err = config.ResolveValue(ctx, given[name]); err != nil {
			return nil, fmt.Errorf("its %s %w", name, err)
		}
	}
	return values, nil
}

// hiding blanks what may be secret: the values given to the server, and its address, which may hold a key.
func (e Entry) hiding(values map[string]string) *strings.Replacer {
	var pairs []string
	if e.URL != "" {
		pairs = append(pairs, e.URL, e.address())
	}
	for _, value := range values {
		if value = strings.TrimPrefix(value, "Bearer "); len(value) >= shortestSecret {
			pairs = append(pairs, value, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}
