package messages

// #include <stdlib.h>
// #include "datapath.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// mostExactReceives is a default window. A shared queue keeps what comes early.
	mostExactReceives = 16
	// mostSharedSends fit in PSM2's shared memory, where it would wait for room for good.
	mostSharedSends = 64
	// closePatience is how long Close waits for the library, before it leaves that to Keep.
	closePatience = 50 * time.Millisecond
)

// Conn is the part of a transport.Conn that does not depend on the library.
type Conn struct {
	// Buffer is the source, and then the sink if that is apart.
	Buffer []byte
	// Held is undone once the library has let go of every message.
	Held transport.Cleanup

	endpoint *Endpoint
	handle   *C.struct_ms_conn
	granted  transport.Granted
	slot     int
	receives int  // of the endpoint's
	exposed  bool // to the peer's reads or writes

	closedAt      time.Time
	drainsAtClose C.uint64_t
}

// Far is what one end needs to know of the other.
type Far struct {
	Tag    uint64 `json:"tag,omitempty,string"`
	Key    uint64 `json:"key,omitempty,string"`
	Source uint64 `json:"source,omitempty,string"`
	Sink   uint64 `json:"sink,omitempty,string"`
}

// NewConn makes one end of a link, with no more than the library allows.
func (e *Endpoint) NewConn(spec transport.Spec, most transport.Granted) (*Conn, error) {
	c := &Conn{endpoint: e, exposed: spec.Serves&(transport.Read|transport.Write) != 0, granted: transport.Granted{
		Sends: min(spec.Sends, most.Sends), Receives: min(spec.Receives, most.Receives), Inline: min(spec.Inline, most.Inline),
	}}
	if spec.Posts != transport.Send { // only a send can go without a report
		c.granted.Inline = 0
	}
	receives, largestPooled := c.granted.Receives, C.MS_POOLED_SIZE
	if spec.Inspected {
		largestPooled = 0
	}
	if e.pool != nil {
		if spec.Lanes > 1 {
			return nil, transport.ErrUnsupported.Because("this rail has one queue for all its links; leave out qps")
		}
		if receives = min(receives, mostExactReceives); spec.Size <= largestPooled {
			receives = 0
		}
		c.granted.Sends = min(c.granted.Sends, mostSharedSends)
	}
	c.receives = receives * spec.Lanes
	if err := e.enrol(c); err != nil {
		return nil, err
	}
	if err := c.allocate(spec, receives); err != nil {
		return nil, errors.Join(err, c.release())
	}
	nonce := transport.NewToken()
	c.handle.route.own_tag = C.uint64_t(binary.BigEndian.Uint32(nonce[:]))<<(C.MS_SLOT_BITS+1) | C.uint64_t(c.slot<<1) | C.MS_EXACT
	c.handle.largest_pooled, c.handle.largest_copied = C.uint32_t(largestPooled), C.uint32_t(c.granted.Inline)
	return c, nil
}

func (e *Endpoint) enrol(c *Conn) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c.slot = slices.Index(e.slots, false); c.slot < 0 {
		c.slot, e.slots = len(e.slots), append(e.slots, false)
	}
	if c.slot >= 1<<C.MS_SLOT_BITS || c.receives > e.receives {
		return transport.ErrNoResources.Because("the rail's queue has no room for another link; lower mesh.fanout, or the rx_depth and qps of send probes")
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
	c.Buffer, err = unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err == nil {
		c.handle = C.ms_conn_new(c.endpoint.handle, C.uint32_t(spec.Lanes), C.uint32_t(c.granted.Sends), C.uint32_t(receives))
	}
	if c.handle == nil {
		return transport.ErrNoResources.Because("no memory for messages of %d bytes", spec.Size)
	}
	route := &c.handle.route
	route.base.source, route.base.sink = (*C.uint8_t)(&c.Buffer[0]), (*C.uint8_t)(&c.Buffer[length-spec.Size])
	route.size = C.uint32_t(spec.Size)
	return nil
}

// Handle returns the struct rp_conn.
func (c *Conn) Handle() unsafe.Pointer { return unsafe.Pointer(c.handle) }

// Granted is that of a transport.Conn.
func (c *Conn) Granted() transport.Granted { return c.granted }

// Describe gives Buffer the descriptor that its library wants with each message.
func (c *Conn) Describe(descriptor unsafe.Pointer) { c.handle.route.descriptor = descriptor }

// Near describes this end. If the peer may reach Buffer, it does so with key, at base.
func (c *Conn) Near(key, base uint64) Far {
	near := Far{Tag: uint64(c.handle.route.own_tag) &^ C.MS_EXACT}
	if c.exposed {
		near.Key, near.Source, near.Sink = key, base, base+uint64(len(c.Buffer))-uint64(c.handle.route.size)
	}
	return near
}

// Aim points the link at its other end, which the library knows as peer. It must come before Open.
func (c *Conn) Aim(peer uint64, far Far) {
	route := &c.handle.route
	route.peer, c.handle.peer_tag = C.uint64_t(peer), C.uint64_t(far.Tag&(1<<C.MS_TAG_BITS-1)&^C.MS_EXACT)
	route.remote_key, route.remote_source, route.remote_sink = C.uint64_t(far.Key), C.uint64_t(far.Source), C.uint64_t(far.Sink)
}

// Open gives a lane the library's queue, and so lets its messages flow.
func (c *Conn) Open(lane int, queue unsafe.Pointer) {
	C.ms_lane_open(c.handle, C.uint32_t(lane), queue)
	c.endpoint.Wake()
}

// Close frees the connection, now or when the library lets go of it. Queues of
// its own must be closed first.
func (c *Conn) Close() error {
	e := c.endpoint
	c.closedAt, c.drainsAtClose = time.Now(), C.ms_endpoint_drains(e.handle)
	for !c.isIdle() {
		if time.Since(c.closedAt) > closePatience {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.leaving = append(e.leaving, c)
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	return c.release()
}

// isIdle reports whether the library has let go. If not, it has the rail poll.
func (c *Conn) isIdle() bool {
	e := c.endpoint
	// A closed queue may drop its requests unreported. The second drain is the
	// first that surely began after the close.
	if C.ms_conn_outstanding(c.handle) == 0 || e.pool == nil && C.ms_endpoint_drains(e.handle)-c.drainsAtClose >= 2 {
		return true
	}
	e.Wake()
	return false
}

// release gives back what the link held. On a shared queue its addresses stay
// valid: a peer's write that had begun goes on without its key, and a failure may be reported twice.
func (c *Conn) release() error {
	e := c.endpoint
	err := c.Held.Close()
	remains := e.pool != nil && c.handle != nil
	if remains {
		err = errors.Join(err, unix.Madvise(c.Buffer, unix.MADV_DONTNEED))
	} else {
		err = errors.Join(err, c.free())
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if remains {
		e.remains = append(e.remains, c)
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
