package verbs

import "C"

import (
	"fmt"
	"syscall"
)

// libibverbs reports an error as a NULL result, as -1, or as the errno itself.
// Every error of this package wraps a syscall.Errno and names the call.

// failed describes a call that returned NULL or -1, given the errno it left.
func failed(call string, errno error) error {
	if errno == nil {
		errno = syscall.EIO
	}
	return fmt.Errorf("%s: %w", call, errno)
}

// check describes the result of a call that returns its errno. Some providers
// negate it.
func check(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	return failed(call, syscall.Errno(max(result, -result)))
}
