package rc

// #include "datapath.h"
import "C"

import (
	"context"
	"errors"
	"math/bits"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// smallestSharedBuffer lets all the default probes share one.
const smallestSharedBuffer = 64 << 10

// bufferKey tells the rail's shared buffers apart.
type bufferKey struct {
	size   int
	access verbs.Access
}

// bufferLayout is the memory that a connection sends from and receives into.
type bufferLayout struct {
	bufferKey
	sinkOffset int
	shared     bool
}

// bufferFor shares a buffer unless a peer may reach it or the loops inspect it.
func bufferFor(spec transport.Spec, iwarp bool) bufferLayout {
	buffer := bufferLayout{bufferKey: bufferKey{size: spec.Size, access: remoteAccess(served(spec, iwarp))}}
	// iWARP delivers a read as a write to the reader.
	if iwarp && (spec.Posts.Has(transport.Read) || confirmSize(spec, iwarp) > 0) {
		buffer.access |= verbs.RemoteWrite
	}
	if spec.Inspected {
		buffer.sinkOffset = (spec.Size + 63) &^ 63 // a cache line, which also aligns an atomic
		buffer.size += buffer.sinkOffset
	} else if buffer.access == 0 {
		buffer.shared = true
		buffer.size = max(smallestSharedBuffer, 1<<bits.Len(uint(spec.Size-1)))
	}
	if spec.RelaxedOrdering {
		buffer.access |= verbs.RelaxedOrdering
	}
	return buffer
}

// conn is one end of a persistent link.
type conn struct {
	*pairs
	handle  *C.struct_rc_conn
	cleanup transport.Cleanup
}

func (e *endpoint) NewConn(ctx context.Context, spec transport.Spec) (transport.Conn, error) {
	if err := e.supports(spec); err != nil {
		return nil, err
	}
	c := &conn{}
	err := e.runBlocking(ctx, func() (err error) {
		c.pairs, err = e.newPairs(spec)
		if err == nil {
			err = c.build()
		}
		if err != nil {
			return errors.Join(err, c.cleanup.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (e *endpoint) supports(spec transport.Spec) error {
	missing := spec.Missing(operations(e.device.Limits, e.device.IWARP))
	switch {
	case missing != 0:
		return transport.ErrUnsupported.Because("%s has no %v", e.device.Name, missing)
	case spec.Size > e.facts.port.MaxMessage:
		return transport.ErrUnsupported.Because("%s takes messages of at most %d bytes; lower size",
			e.device.Name, e.facts.port.MaxMessage)
	}
	return nil
}

func (c *conn) build() error {
	e, spec := c.endpoint, c.spec
	c.handle = C.rc_conn_new(C.uint32_t(spec.Lanes), C.uint32_t(spec.Chain))
	if c.handle == nil {
		return transport.ErrNoResources
	}
	c.cleanup.AddFunc(func() { C.free(unsafe.Pointer(c.handle)) })
	entries := spec.Lanes * (c.capacity.Sends + c.capacity.Receives)
	if err := e.reserveCompletions(entries); err != nil {
		return err
	}
	c.cleanup.AddFunc(func() { e.releaseCompletions(entries) })
	if err := c.register(); err != nil {
		return explainShortage(err, spec.Size)
	}

	c.cleanup.Add(c.pairs.Close)
	handles := unsafe.Slice(c.handle.qps, spec.Lanes)
	for lane := range handles {
		if err := c.createAndInitialize(lane); err != nil {
			return err
		}
		handles[lane] = (*C.struct_ibv_qp)(c.qps[lane].Handle())
		c.own.QueuePairs = append(c.own.QueuePairs, c.qps[lane].Number)
	}
	c.handle.inline_limit = C.uint32_t(c.capacity.Inline)
	c.handle.confirms = C.bool(confirms(spec, e.device.IWARP))
	c.handle.confirm_size = C.uint32_t(confirmSize(spec, e.device.IWARP))
	if spec.Connect == transport.ConnectCM && !spec.Initiator {
		c.offerListener()
	}
	return nil
}

// register gives the connection its memory. A buffer that is not shared gets a
// protection domain of its own, so that its key works for this connection alone.
func (c *conn) register() (err error) {
	e, spec := c.endpoint, c.spec
	buffer := bufferFor(spec, e.device.IWARP)
	var memory *verbs.Memory
	if buffer.shared {
		open := func() (*verbs.Memory, error) { return e.domain.NewMemory(buffer.size, buffer.access) }
		if memory, err = e.buffers.Acquire(&c.cleanup, buffer.bufferKey, open); err != nil {
			return err
		}
	} else {
		if c.domain, err = e.device.NewDomain(); err != nil {
			return err
		}
		c.cleanup.Add(c.domain.Close)
		if memory, err = c.domain.NewMemory(buffer.size, buffer.access); err != nil {
			return err
		}
		c.cleanup.Add(memory.Close)
	}

	c.handle.base.source = (*C.uint8_t)(&memory.Bytes[0])
	c.handle.base.sink = (*C.uint8_t)(&memory.Bytes[buffer.sinkOffset])
	c.handle.size = C.uint32_t(spec.Size)
	c.handle.local_key = C.uint32_t(memory.LocalKey)
	if remoteAccess(served(spec, e.device.IWARP)) != 0 {
		c.own.Source = memory.Address
		c.own.Sink = memory.Address + uint64(buffer.sinkOffset)
		c.own.Key = memory.RemoteKey
	}
	return nil
}

func (c *conn) Connect(ctx context.Context, encoded []byte) error {
	peer, err := transport.DecodeAddress[address](encoded)
	if err != nil {
		return err
	}
	if err := c.agree(peer); err != nil {
		return err
	}
	c.handle.remote_source = C.uint64_t(peer.Source)
	c.handle.remote_sink = C.uint64_t(peer.Sink)
	c.handle.remote_key = C.uint32_t(peer.Key)

	switch {
	case c.spec.Connect == transport.ConnectExchange:
		queue := func(try func() error) error { return c.endpoint.runBlocking(ctx, try) }
		return c.endpoint.neighbours.connect(c.spec.Remote, queue, func() error { return c.exchange(peer) })
	case !c.spec.Initiator:
		return c.expect()
	}
	stages, err := c.dialStages(peer)
	if err == nil {
		_, err = transport.RunStages(ctx, c.spec.Lanes, stages)
	}
	return err
}

func (c *conn) Handle() unsafe.Pointer { return unsafe.Pointer(c.handle) }

func (c *conn) Granted() transport.Granted {
	sends := c.capacity.Sends / requestsPerMessage(c.spec, c.endpoint.device.IWARP)
	// siw answers no read while one of its own waits for room, so two ends that post too many wait for each other.
	if c.endpoint.device.IWARP && c.spec.Bidirectional {
		sends = min(sends, max(c.readsOut, 1))
	}
	return transport.Granted{
		Sends:    sends,
		Receives: c.capacity.Receives,
		Inline:   c.capacity.Inline,
		MTU:      c.own.MTU,
	}
}

func (c *conn) Close() error { return c.endpoint.runBlocking(context.Background(), c.cleanup.Close) }
