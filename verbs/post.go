package verbs

// #include "wrappers.h"
import "C"

import (
	"fmt"
	"math"
	"syscall"
)

// Op is what a [Request] does.
type Op int

// The operations.
const (
	Send    Op = iota + 1 // the buffer, into the peer's oldest Receive
	Receive               // the peer's next Send, into the buffer
	Write                 // the buffer, into the peer's memory
	Read                  // the peer's memory, into the buffer
)

// Request is one operation on a queue pair.
type Request struct {
	ID uint64 // comes back in the Completion
	Op Op

	// The buffer is Memory.Bytes[Offset:Offset+Length]. Memory must be of the queue
	// pair's domain. Leave the buffer alone, and Memory open, until the Completion.
	Memory         *Memory
	Offset, Length int

	// For Write and Read: the peer's [Memory.Address] plus any offset, and its [Memory.RemoteKey].
	RemoteAddress uint64
	RemoteKey     uint32
}

// Post starts a request and returns at once. It fails, mostly with ENOMEM, if the
// queue is full: a request holds its place until its Completion is polled.
//
// On iWARP, a Send or a Write may complete before it reaches the peer, and the
// buffer of a Read needs [RemoteWrite].
func (q *QueuePair) Post(request Request) error {
	if request.Memory == nil {
		return fmt.Errorf("post: %w: the request has no Memory", syscall.EINVAL)
	}
	if err := q.guard.Use(); err != nil {
		return err
	}
	defer q.guard.Done()
	buffer, err := request.Memory.buffer(request.Offset, request.Length)
	if err != nil {
		return err
	}

	var opcode C.enum_ibv_wr_opcode
	switch request.Op {
	case Receive:
		return check("ibv_post_recv", C.post_receive(q.qp, C.uint64_t(request.ID), buffer))
	case Send:
		opcode = C.IBV_WR_SEND
	case Write:
		opcode = C.IBV_WR_RDMA_WRITE
	case Read:
		opcode = C.IBV_WR_RDMA_READ
	default:
		return fmt.Errorf("post: %w: Op is %d, and not Send, Receive, Write or Read", syscall.EINVAL, request.Op)
	}
	flags := C.uint(C.IBV_SEND_SIGNALED)
	if request.Op != Read && request.Length > 0 && request.Length <= q.Capacity.Inline {
		flags |= C.IBV_SEND_INLINE
	}
	return check("ibv_post_send", C.post_send(q.qp, C.uint64_t(request.ID), opcode, flags, buffer,
		C.uint64_t(request.RemoteAddress), C.uint32_t(request.RemoteKey)))
}

// buffer describes a part of the region to the device.
func (m *Memory) buffer(offset, length int) (C.struct_ibv_sge, error) {
	if err := m.guard.Use(); err != nil {
		return C.struct_ibv_sge{}, err
	}
	defer m.guard.Done()
	if offset < 0 || length < 0 || length > len(m.Bytes)-offset || length > math.MaxInt32 {
		return C.struct_ibv_sge{}, fmt.Errorf("post: %w: %d bytes at offset %d do not fit "+
			"in a Memory of %d, or in a message of 2 GiB", syscall.EINVAL, length, offset, len(m.Bytes))
	}
	return C.struct_ibv_sge{
		addr:   C.uint64_t(m.Address) + C.uint64_t(offset),
		length: C.uint32_t(length),
		lkey:   C.uint32_t(m.LocalKey),
	}, nil
}
