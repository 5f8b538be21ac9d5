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
	// ImagesRefused is a request whose images are too many, too large or unreadable.
	ImagesRefused
	// SignaturesRefused is a request whose earlier reasoning the provider cannot verify.
	SignaturesRefused
)

// Error is a failed request. Its text holds no secret.
type Error struct {
	Kind       ErrorKind
	Status     int // the HTTP status, if there was one
	Message    string
	RetryAfter time.Duration // what the server asked for, or zero

	// NoResponse marks a Transient failure to get any response: an outage, or a mistyped address.
	NoResponse bool
	// Doubtful marks a Transient failure that may also be the request's own fault,
	// such as a gateway's 400 for whatever went wrong behind it.
	Doubtful bool
}

func (e *Error) Error() string { return e.Message }
