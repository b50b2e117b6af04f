package probe

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Error is why a link could not be made, or why a run failed or was skipped. It
// can travel as JSON.
type Error struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail,omitempty"` // the cause and the remedy, for people
	Step   string `json:"-"`                // the step of this end's connection setup that failed, if one did

	cause error
}

func (e *Error) Error() string { return e.Detail }

// Unwrap returns the error of the library or system call, if there was one.
func (e *Error) Unwrap() error { return e.cause }

// Errorf returns an [*Error] with a reason, whose detail reads as [fmt.Errorf] makes it.
func Errorf(reason Reason, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Reason: reason, Detail: cause.Error(), cause: cause}
}

// AsError returns the [*Error] that err is or wraps. Any other error gets a
// reason from its cause, or else LocalError. It is nil if err is.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok || err == nil {
		return known
	}
	reason := LocalError
	switch {
	case errors.Is(err, transport.ErrUnsupported):
		reason = Unsupported
	case errors.Is(err, transport.ErrNoResources):
		reason = NoResources
	case errors.Is(err, transport.ErrRejected):
		reason = Rejected
	case errors.Is(err, transport.ErrUnreachable):
		reason = Unreachable
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		reason = Timeout
	}
	return &Error{Reason: reason, Detail: err.Error(), Step: transport.FailedStep(err), cause: err}
}

// ReasonOf returns the reason of AsError(err), or "" if err is nil.
func ReasonOf(err error) Reason {
	if err == nil {
		return ""
	}
	return AsError(err).Reason
}
