package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	ownName = "pi-dsh"
	// Older servers hang on any request before initialize, so the stateless revision is tried second.
	handshakeProtocol = "2025-11-25"
	statelessProtocol = "2026-07-28"

	maxMessageBytes = 32 << 20
	maxTools        = 2000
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
	stale   chan struct{} // the list of tools has changed
	// progress holds, by token, a func(string) for each call under way.
	progress sync.Map
}

// dial connects and lists the tools, within the server's timeout.
func (s *server) dial(ctx context.Context) (*link, []*sdk.Tool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout(), s.errSilent())
	defer cancel()
	values, err := s.resolve(ctx)
	if err != nil {
		return nil, nil, err
	}
	if s.Protocol != statelessProtocol {
		l, tools, err := s.dialWith(ctx, values, handshakeProtocol)
		if !errors.Is(err, errHandshakeRefused) {
			return l, tools, err
		}
	}
	return s.dialWith(ctx, values, statelessProtocol)
}

var errHandshakeRefused = errors.New("it refused the handshake")

func (s *server) dialWith(ctx context.Context, values map[string]string, protocol string) (_ *link, tools []*sdk.Tool, err error) {
	l := &link{secrets: s.hiding(values), stale: make(chan struct{}, 1)}
	s.output.hide(l.secrets)
	if s.URL != "" {
		l.wire = newHTTPWire(s.URL, values)
	} else if l.wire, err = s.spawn(values); err != nil {
		return nil, nil, err
	}
	// A server that neither reads nor answers would hold the handshake past its context.
	stop := context.AfterFunc(ctx, l.wire.cut)
	defer stop()
	l.session, err = l.client(s.client.opts).Connect(ctx, keepingNumbers(l.wire.transport()), &sdk.ClientSessionOptions{ProtocolVersion: protocol})
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if refused && protocol == handshakeProtocol && (refusal.Code == jsonrpc.CodeMethodNotFound || refusal.Code == sdk.CodeUnsupportedProtocolVersion) {
		l.close()
		return nil, nil, errHandshakeRefused
	}
	if err == nil {
		tools, err = l.listTools(ctx)
	}
	if err != nil {
		err = l.explain(ctx, err)
		l.close()
		return nil, nil, err
	}
	return l, tools, nil
}

func (l *link) client(opts Options) *sdk.Client {
	client := sdk.NewClient(&sdk.Implementation{Name: ownName, Version: opts.Version}, &sdk.ClientOptions{
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {
			select {
			case l.stale <- struct{}{}:
			default:
			}
		},
		ProgressNotificationHandler: func(_ context.Context, note *sdk.ProgressNotificationClientRequest) {
			token, _ := note.Params.ProgressToken.(string)
			if report, waiting := l.progress.Load(token); waiting {
				report.(func(string))(note.Params.Message)
			}
		},
	})
	client.AddRoots(&sdk.Root{URI: fileURL(opts.Workspace)}) //nolint:staticcheck // file servers still ask for their roots
	return client
}

func (l *link) listTools(ctx context.Context) (tools []*sdk.Tool, err error) {
	if offers := l.session.InitializeResult().Capabilities; offers == nil || offers.Tools == nil {
		return nil, nil
	}
	for tool, err := range l.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if tools = append(tools, tool); len(tools) > maxTools {
			return nil, fmt.Errorf("it has more than %d tools", maxTools)
		}
	}
	return tools, nil
}

// explain words a failure for a person, without secrets.
func (l *link) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New(text.Clip(text.OneLine(l.secrets.Replace(l.wire.explain(err).Error())), 2000))
}

func (l *link) close() {
	l.wire.cut()
	if l.session != nil {
		_ = l.session.Close() // it reports only that the wire was cut
	}
}

func (e Entry) errSilent() error {
	return fmt.Errorf(`it gave no answer within %v; "timeout" in its entry allows more seconds`, e.timeout())
}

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
