// Package timedread gives a deadline to reading files, whose server may hang.
package timedread

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	timeout = 15 * time.Second
	// maxHung bounds the threads that are left waiting for a file server.
	maxHung = 8
)

// hung counts the calls that have outlasted their deadline, and have not returned.
var hung atomic.Int32

// Do returns what read does, or an error that names the files if it takes too long.
// A read cannot be interrupted, so it is then left running.
func Do[T any](files string, read func() (T, error)) (T, error) {
	var value, none T
	var err error
	if hung.Load() >= maxHung {
		return none, fmt.Errorf("%s was not read, since earlier reads still wait for a file; "+
			"mend its file server, or restart", files)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = read()
	}()
	select {
	case <-done:
		return value, err
	case <-time.After(timeout):
	}
	hung.Add(1)
	go func() {
		<-done
		hung.Add(-1)
	}()
	return none, fmt.Errorf("%s was not read within %v; check its file server, and try again", files, timeout)
}
