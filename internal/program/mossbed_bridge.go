package program

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// bridgeReplyBytes keeps a reply within mossbed's network budget.
const bridgeReplyBytes = 900_000

// bridge serves one mossbed program's calls on a loopback port. Other local
// users can reach the port, so the path is a secret.
type bridge struct {
	execution   *execution
	url, secret string
	server      *http.Server
	serving     sync.WaitGroup
	waiting     sync.Map // call id → chan replyMessage
}

func openBridge(ctx context.Context, req Request) (*bridge, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &bridge{secret: rand.Text()}
	b.url = fmt.Sprintf("http://%s/%s", listener.Addr(), b.secret)
	b.server = &http.Server{Handler: b, ReadHeaderTimeout: 10 * time.Second}
	b.execution = startExecution(ctx, req, func(reply replyMessage) {
		if answer, ok := b.waiting.LoadAndDelete(reply.ID); ok {
			answer.(chan replyMessage) <- reply
		}
	})
	b.serving.Go(func() { _ = b.server.Serve(listener) }) // ends with close
	return b, nil
}

func (b *bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte("/"+b.secret)) != 1 {
		http.NotFound(w, r)
		return
	}
	e := b.execution
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(e.req.Limits.PendingBytes)+envelopeBytes+1))
	var call message
	if err != nil || !e.fits(body) || json.Unmarshal(body, &call) != nil || call.Type != typeCall {
		http.Error(w, "expected a call", http.StatusBadRequest)
		return
	}
	answer := make(chan replyMessage, 1)
	b.waiting.Store(call.ID, answer)
	e.said(&call)
	select {
	case reply := <-answer:
		encoded, err := llm.Marshal(reply)
		if err == nil && len(encoded) > bridgeReplyBytes {
			err = fmt.Errorf("the result has %d bytes and mossbed takes %d; ask for less", len(encoded), bridgeReplyBytes)
		}
		if err != nil {
			encoded, _ = llm.Marshal(replyMessage{Type: reply.Type, ID: reply.ID, Error: &replyError{Message: err.Error()}})
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(encoded) // the guest may be gone
	case <-e.ctx.Done():
	}
}

func (b *bridge) close() {
	b.execution.end(nil)
	_ = b.server.Close() // only reports closing the listener twice
	b.serving.Wait()
}
