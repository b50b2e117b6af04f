// Package messages makes the seam's data path of a messaging library, such as
// libfabric or PSM2. Its C side is library.h.
//
// A library with one queue for all its peers cannot forget one of them: it holds
// on to a dead peer's address and to what was sent to it. When that has gone on
// too long, the endpoint declares itself outdated, and is replaced whole.
package messages

/*
#cgo CFLAGS: -I${SRCDIR}/..
#include <stdlib.h>
#include "datapath.h"
*/
import "C"

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// longestHeld is how long a library may keep the messages of a closed link.
	longestHeld = 3 * time.Second
	// mostClosed is half of PSM2's send descriptors, of which a link into a black hole keeps one.
	mostClosed = 2048
)

// Endpoint is the part of a transport.Endpoint that does not depend on the library.
type Endpoint struct {
	// Peers is empty unless the queue is shared.
	Peers *Directory

	handle *C.struct_ms_endpoint
	gate   *pollfd.Gate // nil if the library has no descriptor
	wakes  chan struct{}
	timer  *time.Timer
	pool   *Conn

	mu       sync.Mutex
	slots    []bool
	receives int     // that links may still post
	leaving  []*Conn // closed, but not yet let go by the library
	remains  []*Conn // of a shared queue's links, which the library may yet touch
}

// NoDescriptor is for a library that can only be polled.
const NoDescriptor = -1

// NewEndpoint runs over a struct ms_library, which arm makes signal on descriptor.
func NewEndpoint(library unsafe.Pointer, descriptor int) (*Endpoint, error) {
	e := &Endpoint{Peers: newDirectory(), receives: math.MaxInt, wakes: make(chan struct{}, 1), timer: time.NewTimer(0)}
	if e.handle = C.ms_endpoint_new((*C.struct_ms_library)(library)); e.handle == nil {
		return nil, transport.ErrNoResources.Because("no memory for a rail")
	}
	if descriptor == NoDescriptor {
		return e, nil
	}
	var err error
	if e.gate, err = pollfd.NewGate(descriptor, "completion queue"); err != nil {
		C.free(unsafe.Pointer(e.handle))
		return nil, err
	}
	return e, nil
}

// LimitReceives bounds those that all links together may have posted.
func (e *Endpoint) LimitReceives(most int) { e.receives = most }

// Share makes queue the one of every link, and keeps pooled receives posted there
// for small messages. register is to prepare their buffer.
func (e *Endpoint) Share(queue unsafe.Pointer, pooled int, register func(*Conn) error) (err error) {
	spec := transport.Spec{Size: C.MS_POOLED_SIZE, Lanes: 1, Receives: pooled}
	if e.pool, err = e.NewConn(spec, transport.Granted{Receives: spec.Receives}); err != nil {
		return err
	}
	if err = register(e.pool); err == nil {
		C.ms_endpoint_share(e.handle, e.pool.handle, queue)
	}
	return err
}

// Handle returns the struct rp_endpoint.
func (e *Endpoint) Handle() unsafe.Pointer { return unsafe.Pointer(e.handle) }

// Wait is that of a transport.Endpoint.
func (e *Endpoint) Wait(deadline time.Time) error {
	if e.handle.restless {
		return nil
	}
	if e.gate == nil || e.handle.due != nil { // nothing says when the library has room again
		if next := time.Now().Add(transport.PollInterval); deadline.IsZero() || next.Before(deadline) {
			deadline = next
		}
	}
	if e.gate != nil {
		return e.gate.Wait(deadline)
	}
	e.timer.Reset(time.Until(deadline))
	select {
	case <-e.wakes:
	case <-e.timer.C:
	}
	return nil
}

// Wake is that of a transport.Endpoint.
func (e *Endpoint) Wake() {
	if e.gate != nil {
		e.gate.Interrupt()
		return
	}
	select {
	case e.wakes <- struct{}{}:
	default:
	}
}

// Keep is the Watch of a transport.Endpoint. recheck says why the port is no
// longer as it was opened.
func (e *Endpoint) Keep(ctx context.Context, recheck func() error) error {
	return transport.Recheck(ctx, func() error {
		if err := recheck(); err != nil {
			return err
		}
		return e.sweep()
	})
}

// sweep frees what the library has let go of, and says if it holds on to too much.
func (e *Endpoint) sweep() (err error) {
	e.mu.Lock()
	leaving, closed := e.leaving, len(e.remains)
	e.leaving = nil
	e.mu.Unlock()
	leaving = slices.DeleteFunc(leaving, func(c *Conn) bool {
		idle := c.isIdle()
		if idle {
			err = errors.Join(err, c.release())
		}
		return idle
	})
	overdue := slices.ContainsFunc(leaving, func(c *Conn) bool { return time.Since(c.closedAt) > longestHeld })
	e.mu.Lock()
	e.leaving = append(e.leaving, leaving...)
	e.mu.Unlock()
	switch {
	case err != nil:
		return err
	case overdue:
		return transport.ErrOutdated.Because("its library still holds the messages of a closed link")
	case closed >= mostClosed:
		return transport.ErrOutdated.Because("its library may still remember %d closed links", closed)
	}
	return e.Peers.outdated()
}

// Close frees everything. closeQueue is to end the library's use of all buffers.
func (e *Endpoint) Close(closeQueue func() error) (err error) {
	conns := slices.Concat(e.leaving, e.remains)
	if e.pool != nil {
		conns = append(conns, e.pool)
	}
	if e.gate != nil {
		err = e.gate.Close()
	}
	for _, c := range conns { // a registration may be bound to the queue
		err = errors.Join(err, c.Held.Close())
	}
	err = errors.Join(err, closeQueue())
	for _, c := range conns {
		err = errors.Join(err, c.free())
	}
	C.free(unsafe.Pointer(e.handle))
	return err
}
