package jsonrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// The error codes of JSON-RPC 2.0, and the one that LSP and ACP add for a cancelled request.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeCancelled      = -32800
)

var (
	// ErrClosed is wrapped by the error of every call that the connection's end cut short.
	ErrClosed = errors.New("connection closed")
	// ErrFrameTooLarge reports a message over Options.MaxFrame.
	ErrFrameTooLarge = errors.New("message too large")
)

// Error is a failure as it crosses the wire. A handler returns one to choose
// the code; Call returns one when the peer refused.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error with the given code.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func wireError(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: coded.Code, Message: err.Error(), Data: coded.Data}
	}
	if errors.Is(err, context.Canceled) {
		return &Error{Code: CodeCancelled, Message: err.Error()}
	}
	return &Error{Code: CodeInternal, Message: err.Error()}
}

// incoming does not insist on the "jsonrpc" member, which some peers leave out.
type incoming struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

type outgoing struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  any             `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

type cancelParams struct {
	RequestID json.RawMessage `json:"requestId"`
}

const null = "null"

func (m outgoing) encode(limit int) ([]byte, error) {
	m.Version = "2.0"
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(m); err != nil {
		return nil, err
	}
	if line.Len() > limit {
		return nil, fmt.Errorf("%w: %d bytes, the limit is %d", ErrFrameTooLarge, line.Len(), limit)
	}
	return line.Bytes(), nil
}
