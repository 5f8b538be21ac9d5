package llm

import "time"

// ErrorKind says what to do about a failed request.
type ErrorKind int

// Providers fail in many shapes; callers see these.
const (
	// Rejected is a request that would fail the same way again.
	Rejected ErrorKind = iota
	// Transient is throttling, a server's fault, or a stream that was cut or stalled.
	Transient
	// Quota is spent credit, which waiting does not mend.
	Quota
	// Overflow is a context too long for the model.
	Overflow
	// Unauthorized is a missing or refused key.
	Unauthorized
)

// Error is a failed request. Its text holds no secret.
type Error struct {
	Kind       ErrorKind
	Status     int // the HTTP status, if there was one
	Message    string
	RetryAfter time.Duration // what the server asked for, or zero
}

func (e *Error) Error() string { return e.Message }
