package messages

// #include <stdlib.h>
// #include "datapath.h"
import "C"

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// maxExactReceives is a default transfer's window. More are not needed, since a
	// shared queue keeps a message that arrives before its receive.
	maxExactReceives = 16
	// maxSharedSends fit in PSM2's shared memory. With more, PSM2 could wait for room for ever.
	maxSharedSends = 64
	// closeWait is how long Close waits for the library, before it leaves the freeing to Maintain.
	closeWait = 50 * time.Millisecond
)

// Conn is the part of a transport.Conn that does not depend on the library.
type Conn struct {
	// Buffer is the source, followed by the sink if the two are separate.
	Buffer []byte
	// Resources are freed once the library has returned every message of the link.
	Resources transport.Cleanup

	endpoint *Endpoint
	handle   *C.struct_ms_conn
	granted  transport.Granted
	slot     int
	receives int  // how many of the endpoint's receives it has reserved
	exposed  bool // to the peer's reads or writes

	closedAt      time.Time
	drainsAtClose uint64
}

// Target is what one end needs to know to send to the other, or to reach its memory.
type Target struct {
	Tag    uint64 `json:"tag,omitempty,string"`
	Key    uint64 `json:"key,omitempty,string"`
	Source uint64 `json:"source,omitempty,string"`
	Sink   uint64 `json:"sink,omitempty,string"`
}

// NewConn makes one end of a link, with no more than the library allows.
func (e *Endpoint) NewConn(spec transport.Spec, most transport.Granted) (*Conn, error) {
	c := &Conn{endpoint: e, exposed: spec.Serves&(transport.Read|transport.Write) != 0}
	c.granted = transport.Granted{
		Sends:    min(spec.Sends, most.Sends),
		Receives: min(spec.Receives, most.Receives),
		Inline:   min(spec.Inline, most.Inline),
	}
	if spec.Posts != transport.Send { // only a send can go without a report
		c.granted.Inline = 0
	}
	receives := c.granted.Receives
	largestPooled := C.MS_POOLED_SIZE
	if spec.Inspected {
		largestPooled = 0
	}
	if e.pool != nil {
		if spec.Lanes > 1 {
			return nil, transport.ErrUnsupported.Because("this rail has one queue for all its links; leave out qps")
		}
		receives = min(receives, maxExactReceives)
		if spec.Size <= largestPooled {
			receives = 0
		}
		c.granted.Sends = min(c.granted.Sends, maxSharedSends)
	}
	c.receives = receives * spec.Lanes
	if err := e.reserveSlot(c); err != nil {
		return nil, err
	}
	if err := c.allocate(spec, receives); err != nil {
		return nil, errors.Join(err, c.release())
	}
	nonce := C.uint64_t(transport.RandomUint64() >> 32)
	c.handle.route.own_tag = nonce<<(C.MS_SLOT_BITS+1) | C.uint64_t(c.slot<<1) | C.MS_EXACT
	c.handle.largest_pooled = C.uint32_t(largestPooled)
	c.handle.largest_copied = C.uint32_t(c.granted.Inline)
	return c, nil
}

func (e *Endpoint) reserveSlot(c *Conn) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	c.slot = slices.Index(e.slots, false)
	if c.slot < 0 {
		c.slot = len(e.slots)
		e.slots = append(e.slots, false)
	}
	if c.slot >= 1<<C.MS_SLOT_BITS || c.receives > e.receives {
		return transport.ErrNoResources.Because("the rail's queue has no room for another link; " +
			"lower mesh.fanout, or the rx_depth and qps of send probes")
	}
	e.slots[c.slot] = true
	e.receives -= c.receives
	return nil
}

func (c *Conn) allocate(spec transport.Spec, receives int) (err error) {
	length := spec.Size
	if spec.Inspected {
		length *= 2
	}
	// Untouched pages would all be one page of zeros, which is too quick to copy.
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_POPULATE
	c.Buffer, err = unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err == nil {
		c.handle = C.ms_conn_new(c.endpoint.handle, C.uint32_t(spec.Lanes), C.uint32_t(c.granted.Sends),
			C.uint32_t(receives))
	}
	if c.handle == nil {
		return transport.ErrNoResources.Because("no memory for messages of %d bytes", spec.Size)
	}
	route := &c.handle.route
	route.base.source = (*C.uint8_t)(&c.Buffer[0])
	route.base.sink = (*C.uint8_t)(&c.Buffer[length-spec.Size])
	route.size = C.uint32_t(spec.Size)
	return nil
}

// Handle returns the struct rp_conn.
func (c *Conn) Handle() unsafe.Pointer { return unsafe.Pointer(c.handle) }

// Granted implements [transport.Conn].
func (c *Conn) Granted() transport.Granted { return c.granted }

// SetDescriptor gives Buffer the descriptor that its library wants with each message.
func (c *Conn) SetDescriptor(descriptor unsafe.Pointer) { c.handle.route.descriptor = descriptor }

// Descriptor returns what SetDescriptor was given, or nil.
func (c *Conn) Descriptor() unsafe.Pointer { return c.handle.route.descriptor }

// OwnTarget describes this end. If the peer may reach Buffer, it does so with key, at base.
func (c *Conn) OwnTarget(key, base uint64) Target {
	own := Target{Tag: uint64(c.handle.route.own_tag) &^ C.MS_EXACT}
	if c.exposed {
		own.Key = key
		own.Source = base
		own.Sink = base + uint64(len(c.Buffer)) - uint64(c.handle.route.size)
	}
	return own
}

// SetPeer points the link at its other end, which the library knows as peer. It must come before Open.
func (c *Conn) SetPeer(peer uint64, target Target) {
	route := &c.handle.route
	route.peer = C.uint64_t(peer)
	c.handle.peer_tag = C.uint64_t(target.Tag & (1<<C.MS_TAG_BITS - 1) &^ C.MS_EXACT)
	route.remote_key = C.uint64_t(target.Key)
	route.remote_source = C.uint64_t(target.Source)
	route.remote_sink = C.uint64_t(target.Sink)
}

// Open gives a lane the library's queue, and so lets its messages flow.
func (c *Conn) Open(lane int, queue unsafe.Pointer) {
	C.ms_lane_open(c.handle, C.uint32_t(lane), queue)
	c.endpoint.Wake()
}

// Close frees the connection, now or once the library has returned its messages. Queues
// of its own must be closed first.
func (c *Conn) Close() error {
	e := c.endpoint
	c.closedAt = time.Now()
	c.drainsAtClose = e.drains()
	for !c.isIdle() {
		if time.Since(c.closedAt) > closeWait {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.closing = append(e.closing, c)
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	return c.release()
}

// isIdle reports whether the library has returned every message. If not, it wakes the rail to poll.
func (c *Conn) isIdle() bool {
	e := c.endpoint
	// A closed queue may drop its requests unreported. The second drain is the
	// first that surely began after the close.
	drained := e.pool == nil && e.drains()-c.drainsAtClose >= 2
	if drained || atomic.LoadUint32((*uint32)(&c.handle.outstanding)) == 0 {
		return true
	}
	e.Wake()
	return false
}

// release gives back what the link held. On a shared queue its memory stays mapped
// until the endpoint closes: a peer's write that had begun goes on after its key is
// revoked, and the library may report a failure twice.
func (c *Conn) release() error {
	e := c.endpoint
	err := c.Resources.Close()
	retired := e.pool != nil && c.handle != nil
	if retired {
		err = errors.Join(err, unix.Madvise(c.Buffer, unix.MADV_DONTNEED))
	} else {
		err = errors.Join(err, c.free())
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if retired {
		e.retired = append(e.retired, c)
	}
	e.slots[c.slot] = false
	e.receives += c.receives
	return err
}

func (c *Conn) free() error {
	C.free(unsafe.Pointer(c.handle))
	if c.Buffer == nil {
		return nil
	}
	return unix.Munmap(c.Buffer)
}
