package transport

import "fmt"

// Cause is the kind of an error, where a transport can tell. Test for one with
// errors.Is.
type Cause string

// The causes.
const (
	ErrUnsupported Cause = "unsupported"
	ErrNoResources Cause = "out of resources"
	ErrRejected    Cause = "rejected"
	ErrUnreachable Cause = "unreachable"
	// ErrSpare is from opening a port that may be unused on purpose: it has no link, or no address.
	ErrSpare Cause = "spare"
	// ErrOutdated is from Watch, for a port that still works but must be opened again.
	ErrOutdated Cause = "outdated"
)

func (c Cause) Error() string { return string(c) }

// Because formats an error as fmt.Errorf does, and marks it with this cause.
func (c Cause) Because(format string, args ...any) error {
	return causedError{c, fmt.Errorf(format, args...)}
}

type causedError struct {
	cause Cause
	error
}

func (e causedError) Unwrap() []error { return []error{e.cause, e.error} }

// NotBuilt is why a rail is down whose transport needs a build tag that was not given.
func NotBuilt(tag, headers string) error {
	return ErrUnsupported.Because("this binary was built without the %s transport; "+
		"use `make build`, or install %s and give go build -tags %[1]s", tag, headers)
}
