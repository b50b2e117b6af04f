package sim

// #include "datapath.h"
import "C"

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Conn is one end of a link. What it posted still completes after it is closed.
type Conn struct {
	fabric  *Fabric
	handle  *C.struct_sim_conn
	index   int
	granted transport.Granted
}

var opNeeds = map[C.enum_rp_op]transport.Ops{
	C.RP_WRITE:     transport.Write,
	C.RP_READ:      transport.Read,
	C.RP_SEND:      transport.Send,
	C.RP_SEND_IMM:  transport.Send | transport.Immediate,
	C.RP_WRITE_IMM: transport.Write | transport.Immediate,
	C.RP_FETCH_ADD: transport.Atomic,
	C.RP_CMP_SWAP:  transport.Atomic,
}

// NewConn implements [transport.Endpoint].
func (e *Endpoint) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	f := e.fabric
	granted := transport.Granted{Sends: spec.Sends, Receives: spec.Receives}
	if f.MaxSends > 0 {
		granted.Sends = min(spec.Sends, f.MaxSends)
	}
	terms := C.struct_sim_terms{
		size: C.uint32_t(spec.Size), lanes: C.uint32_t(spec.Lanes), chain: C.uint32_t(spec.Chain),
		sends: C.uint32_t(granted.Sends), receives: C.uint32_t(granted.Receives),
		inspected: C.bool(spec.Inspected), traced: C.bool(!f.Distant), round_trip: C.uint64_t(f.RoundTrip),
	}
	if f.BytesPerSecond > 0 {
		terms.byte_time = C.double(float64(time.Second) / f.BytesPerSecond)
	}
	for op, needs := range opNeeds {
		if spec.Posts.Has(needs) {
			terms.ops |= 1 << op
		}
	}
	handle := C.sim_conn_new(e.handle, &terms)
	if handle == nil {
		return nil, transport.ErrNoResources.Because("no memory for messages of %d bytes", spec.Size)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	c := &Conn{fabric: f, handle: handle, index: len(f.conns), granted: granted}
	f.conns = append(f.conns, c)
	f.resources.Add(func() error { C.free(unsafe.Pointer(handle)); return nil })
	return c, nil
}

// Conn returns the connection with this address, or nil.
func (f *Fabric) Conn(address []byte) *Conn {
	index, err := transport.DecodeAddress[int](address)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil || index < 0 || index >= len(f.conns) {
		return nil
	}
	return f.conns[index]
}

// Connect implements [transport.Conn].
func (c *Conn) Connect(_ context.Context, address []byte) error {
	peer := c
	if !c.fabric.Distant {
		peer = c.fabric.Conn(address)
	}
	if peer == nil {
		return transport.ErrUnreachable.Because("the simulated fabric has no connection at %q", address)
	}
	C.sim_conn_join(c.handle, peer.handle)
	return nil
}

// Address implements [transport.Conn].
func (c *Conn) Address() []byte { return transport.EncodeAddress(c.index) }

// Handle implements [transport.Conn].
func (c *Conn) Handle() unsafe.Pointer { return unsafe.Pointer(c.handle) }

// Granted implements [transport.Conn].
func (c *Conn) Granted() transport.Granted { return c.granted }

// Close implements [transport.Conn]. The peer's posts then exceed their retries.
func (c *Conn) Close() error {
	C.sim_conn_close(c.handle)
	return nil
}

// Usage is what a connection has posted.
type Usage struct {
	Posts        int // chains, each with one completion
	Messages     int
	MostInFlight int    // on any one lane
	First        []Post // up to 256
}

// Post is one chain of messages.
type Post struct {
	Lane, Count, Size int
	InFlight          int // on the lane, these included
}

// Usage returns what the connection has posted so far.
func (c *Conn) Usage() Usage {
	var raw C.struct_sim_usage
	C.sim_conn_usage(c.handle, &raw)
	usage := Usage{Posts: int(raw.posts), Messages: int(raw.messages), MostInFlight: int(raw.most_in_flight)}
	if c.fabric.Distant {
		return usage
	}
	for _, post := range unsafe.Slice(raw.trace, min(usage.Posts, C.SIM_TRACE)) {
		usage.First = append(usage.First, Post{int(post.lane), int(post.count), int(post.size), int(post.in_flight)})
	}
	return usage
}

func (c *Conn) violation() error {
	var raw C.struct_sim_usage
	if C.sim_conn_usage(c.handle, &raw); raw.violation == nil {
		return nil
	}
	return fmt.Errorf("connection %d broke the contract of transport.h: %s", c.index, C.GoString(raw.violation))
}
