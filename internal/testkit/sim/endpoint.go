// Package sim is a simulated device, for tests and benchmarks only. It is as
// strict as hardware about the contract of transport.h, and fails on request.
package sim

/*
#cgo CFLAGS: -I${SRCDIR}/../../transport
#include "datapath.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Fabric joins the endpoints opened on it. The zero Fabric is the null device:
// everything completes at the next poll.
type Fabric struct {
	RoundTrip      time.Duration
	BytesPerSecond float64 // of each connection, each way; 0 is no limit
	MaxSends       int     // the deepest send queue that it grants; 0 is no limit
	// Alone promises one endpoint, which nothing but its Runner touches during
	// a run. That spares post and poll a lock, which would show in a benchmark.
	Alone bool
	// Distant says that the other ends are in another process. A connection then
	// stands in for its own peer, which suits writes and reads, and keeps no trace.
	Distant bool

	mu        sync.Mutex
	conns     []*Conn // an address is an index
	resources transport.Cleanup
}

// Close frees every endpoint and connection, which must be out of use. It
// returns the breaches of the contract of transport.h.
func (f *Fabric) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var errs []error
	for _, conn := range f.conns {
		errs = append(errs, conn.violation())
	}
	f.conns = nil
	return errors.Join(append(errs, f.resources.Close())...)
}

// Endpoint is a rail of a Fabric.
type Endpoint struct {
	fabric *Fabric
	handle *C.struct_sim_endpoint
	alarm  *pollfd.FD
	asleep atomic.Bool
}

// Open adds a rail.
func (f *Fabric) Open() (*Endpoint, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create timer: %w", err)
	}
	f.resources.Add(func() error { return unix.Close(timer) })
	handle := C.sim_endpoint_new(C.int(timer), C.bool(f.Alone), C.bool(f.Distant))
	if handle == nil {
		return nil, transport.ErrNoResources.Because("no memory for a simulated rail")
	}
	f.resources.Add(func() error { C.sim_endpoint_free(handle); return nil })
	alarm, err := pollfd.Watch(timer, "simulated rail")
	if err != nil {
		return nil, err
	}
	f.resources.Add(alarm.Close)
	return &Endpoint{fabric: f, handle: handle, alarm: alarm}, nil
}

// Polls is how often the endpoint has been polled.
func (e *Endpoint) Polls() int { return int(C.sim_endpoint_polls(e.handle)) }

// AsleepForGood reports whether a Wait without a deadline is in progress.
func (e *Endpoint) AsleepForGood() bool { return e.asleep.Load() }

// Break makes every poll from now on fail.
func (e *Endpoint) Break(errno syscall.Errno) { C.sim_endpoint_break(e.handle, C.int(errno)) }

// Info implements [transport.Endpoint].
func (e *Endpoint) Info() transport.Info {
	const all = transport.Send | transport.Write | transport.Read | transport.Atomic | transport.Immediate
	return transport.Info{Device: "sim", BytesPerSecond: e.fabric.BytesPerSecond, Ops: all}
}

// Handle implements [transport.Endpoint].
func (e *Endpoint) Handle() unsafe.Pointer { return unsafe.Pointer(e.handle) }

// Wait implements [transport.Endpoint].
func (e *Endpoint) Wait(deadline time.Time) error {
	e.asleep.Store(deadline.IsZero())
	defer e.asleep.Store(false)
	if err := e.alarm.Wait(deadline, rang); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

func rang(timer uintptr) bool {
	var expirations [8]byte
	_, err := unix.Read(int(timer), expirations[:])
	return err == nil
}

// Wake implements [transport.Endpoint].
func (e *Endpoint) Wake() { e.alarm.Interrupt() }

// Watch implements [transport.Endpoint]. A simulated rail never changes.
func (e *Endpoint) Watch(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// Close implements [transport.Endpoint]. The Fabric does the freeing, since
// peers may still send here.
func (e *Endpoint) Close() error { return nil }
