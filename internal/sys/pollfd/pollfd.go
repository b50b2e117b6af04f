// Package pollfd waits for a C library's descriptor on Go's poller, so that a
// wait costs no thread.
package pollfd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// FD watches one descriptor. One goroutine waits at a time; any may interrupt.
type FD struct {
	file *os.File
	raw  syscall.RawConn

	mu          sync.Mutex // orders Interrupt against the start of a wait
	interrupted bool
	closed      bool
}

// Watch makes fd non-blocking and watches a duplicate of it. The caller still
// owns fd.
func Watch(fd int, name string) (*FD, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("make %s non-blocking: %w", name, err)
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicate %s: %w", name, err)
	}
	file := os.NewFile(uintptr(duplicate), name)
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &FD{file: file, raw: raw}, nil
}

// Wait calls ready now and whenever the descriptor turns readable, until ready
// returns true. It gives up with [os.ErrDeadlineExceeded] at the deadline (zero
// is none) or on an Interrupt, and with [os.ErrClosed] after a Close.
func (f *FD) Wait(deadline time.Time, ready func(uintptr) bool) error {
	f.mu.Lock()
	err := os.ErrDeadlineExceeded
	if !f.interrupted {
		err = f.file.SetReadDeadline(deadline)
	}
	f.mu.Unlock()
	if err == nil {
		err = f.raw.Read(ready)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		return nil
	}
	f.interrupted = false
	if f.closed {
		return os.ErrClosed
	}
	return err
}

// WaitContext is Wait until ctx ends, when it returns ctx's error.
func (f *FD) WaitContext(ctx context.Context, ready func(uintptr) bool) error {
	defer context.AfterFunc(ctx, f.Interrupt)()
	for ctx.Err() == nil {
		if err := f.Wait(time.Time{}, ready); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return ctx.Err()
}

// Interrupt ends the wait in progress, or else the next one.
func (f *FD) Interrupt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interrupted = true
	_ = f.file.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, when nobody waits
}

// Close ends the wait in progress. Once it returns, no ready function is running
// or will run, so the caller may free what those use.
func (f *FD) Close() error {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	return f.file.Close()
}
