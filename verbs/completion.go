package verbs

// #include "wrappers.h"
import "C"

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
)

// CompletionQueue is a completion queue with a channel of its own.
type CompletionQueue struct {
	cq      *C.struct_ibv_cq
	channel *C.struct_ibv_comp_channel
	events  *pollfd.FD

	takeEvent func(uintptr) bool // bound once, so that Wait does not allocate
	takeErr   error
}

// NewCompletionQueue makes a queue of depth entries, or of as many as the
// device allows.
func (d *Device) NewCompletionQueue(depth int) (*CompletionQueue, error) {
	channel, errno := C.ibv_create_comp_channel(d.context)
	if channel == nil {
		return nil, failed("ibv_create_comp_channel", errno)
	}
	events, err := pollfd.Watch(int(channel.fd), "completion channel")
	if err != nil {
		C.ibv_destroy_comp_channel(channel)
		return nil, err
	}
	cq, errno := C.ibv_create_cq(d.context, C.int(min(depth, d.Limits.CompletionDepth)), nil, channel, 0)
	if cq == nil {
		C.ibv_destroy_comp_channel(channel)
		return nil, errors.Join(failed("ibv_create_cq", errno), events.Close())
	}
	q := &CompletionQueue{cq: cq, channel: channel, events: events}
	q.takeEvent = q.take
	return q, nil
}

// Handle returns the struct ibv_cq.
func (q *CompletionQueue) Handle() unsafe.Pointer { return unsafe.Pointer(q.cq) }

// Depth is how many entries fit. One more kills a hardware queue.
func (q *CompletionQueue) Depth() int { return int(q.cq.cqe) }

// Resize makes room for depth entries. Not every device can.
func (q *CompletionQueue) Resize(depth int) error {
	return check("ibv_resize_cq", C.ibv_resize_cq(q.cq, C.int(depth)))
}

// Wait sleeps until the armed queue raises an event, the deadline (zero is
// none) passes, or Wake is called. One goroutine may wait at a time.
func (q *CompletionQueue) Wait(deadline time.Time) error {
	q.takeErr = nil
	if err := q.events.Wait(deadline, q.takeEvent); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return q.takeErr
}

func (q *CompletionQueue) take(uintptr) bool {
	result, errno := C.take_cq_event(q.channel)
	if result == 0 {
		return true
	}
	if errors.Is(errno, syscall.EAGAIN) {
		return false
	}
	q.takeErr = failed("ibv_get_cq_event", errno)
	return true
}

// Wake ends the Wait in progress, or else the next one.
func (q *CompletionQueue) Wake() { q.events.Interrupt() }

// Close destroys the queue and its channel.
func (q *CompletionQueue) Close() error {
	return errors.Join(
		q.events.Close(),
		check("ibv_destroy_cq", C.ibv_destroy_cq(q.cq)),
		check("ibv_destroy_comp_channel", C.ibv_destroy_comp_channel(q.channel)),
	)
}
