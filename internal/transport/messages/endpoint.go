// Package messages builds a transport's data path on a messaging library, such as
// libfabric or PSM2. The library's side is library.h.
//
// A library either has a queue for each lane, or one shared queue for all its
// peers. With a shared queue it cannot forget a peer: it keeps a dead peer's address
// and the messages that were sent to it. When it has kept too much for too long,
// Watch returns ErrOutdated, and the endpoint's owner opens a new one.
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
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// maxReleaseWait is how long a library may keep the messages of a closed link.
	maxReleaseWait = 3 * time.Second
	// maxRetired is half of PSM2's send descriptors. A link into a black hole keeps one for good.
	maxRetired = 2048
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
	closing  []*Conn // closed, but the library still has their messages
	retired  []*Conn // closed links of a shared queue, whose memory the library may still touch
}

// NoDescriptor is for a library that can only be polled.
const NoDescriptor = -1

// NewEndpoint runs over a struct ms_library. Once that is armed, its next report
// makes descriptor readable.
func NewEndpoint(library unsafe.Pointer, descriptor int) (*Endpoint, error) {
	e := &Endpoint{Peers: newDirectory(), receives: math.MaxInt, wakes: make(chan struct{}, 1), timer: time.NewTimer(0)}
	e.handle = C.ms_endpoint_new((*C.struct_ms_library)(library))
	if e.handle == nil {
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

// LimitReceives bounds the receives that all links together may have posted.
func (e *Endpoint) LimitReceives(most int) { e.receives = most }

// Share makes every link use queue, and keeps pooled receives posted there for
// small messages. register prepares their buffer.
func (e *Endpoint) Share(queue unsafe.Pointer, pooled int, register func(*Conn) error) (err error) {
	spec := transport.Spec{Size: C.MS_POOLED_SIZE, Lanes: 1, Receives: pooled}
	if e.pool, err = e.NewConn(spec, transport.Granted{Receives: spec.Receives}); err != nil {
		return err
	}
	if err := register(e.pool); err != nil {
		return err
	}
	C.ms_endpoint_share(e.handle, e.pool.handle, queue)
	return nil
}

// Handle returns the struct rp_endpoint.
func (e *Endpoint) Handle() unsafe.Pointer { return unsafe.Pointer(e.handle) }

func (e *Endpoint) drains() uint64 { return atomic.LoadUint64((*uint64)(&e.handle.drains)) }

// Wait implements [transport.Endpoint].
func (e *Endpoint) Wait(deadline time.Time) error {
	if e.handle.has_work {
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

// Wake implements [transport.Endpoint].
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

// Maintain does the work of a [transport.Endpoint]'s Watch. recheck returns an error
// if the port has changed since it was opened.
func (e *Endpoint) Maintain(ctx context.Context, recheck func() error) error {
	return transport.Recheck(ctx, func() error {
		if err := recheck(); err != nil {
			return err
		}
		return e.sweep()
	})
}

// sweep frees the closed links whose messages the library has returned. It returns
// ErrOutdated if the library keeps too much.
func (e *Endpoint) sweep() (err error) {
	e.mu.Lock()
	closing := e.closing
	closed := len(e.retired)
	e.closing = nil
	e.mu.Unlock()
	closing = slices.DeleteFunc(closing, func(c *Conn) bool {
		idle := c.isIdle()
		if idle {
			err = errors.Join(err, c.release())
		}
		return idle
	})
	overdue := slices.ContainsFunc(closing, func(c *Conn) bool { return time.Since(c.closedAt) > maxReleaseWait })
	e.mu.Lock()
	e.closing = append(e.closing, closing...)
	e.mu.Unlock()
	switch {
	case err != nil:
		return err
	case overdue:
		return transport.ErrOutdated.Because("its library still holds the messages of a closed link")
	case closed >= maxRetired:
		return transport.ErrOutdated.Because("its library may still remember %d closed links", closed)
	}
	return e.Peers.outdated()
}

// Close frees everything. closeQueue must end the library's use of all buffers.
func (e *Endpoint) Close(closeQueue func() error) (err error) {
	conns := slices.Concat(e.closing, e.retired)
	if e.pool != nil {
		conns = append(conns, e.pool)
	}
	if e.gate != nil {
		err = e.gate.Close()
	}
	for _, c := range conns { // a registration may be bound to the queue
		err = errors.Join(err, c.Resources.Close())
	}
	err = errors.Join(err, closeQueue())
	for _, c := range conns {
		err = errors.Join(err, c.free())
	}
	C.free(unsafe.Pointer(e.handle))
	return err
}
