package verbs

/*
#cgo noescape ibv_poll_cq
#cgo nocallback ibv_poll_cq
#include "wrappers.h"
*/
import "C"

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
)

// Completion is the outcome of one [Request].
type Completion struct {
	ID        uint64 // the request's
	QueuePair uint32 // the Number of the queue pair that it was posted on
	Length    int    // bytes that arrived, for a Receive that succeeded
	// Err is nil or a [CompletionError]. After an error the queue pair is of no
	// more use, and its other requests complete with [ErrFlushed].
	Err error
}

// CompletionError is why a request failed. Its value is an enum ibv_wc_status.
type CompletionError int

// The failures that a working program meets most.
const (
	ErrFlushed          CompletionError = 5  // an earlier request failed, or the connection ended
	ErrRemoteAccess     CompletionError = 10 // the peer's key or access does not allow it
	ErrRetryExceeded    CompletionError = 12 // the peer did not answer
	ErrRNRRetryExceeded CompletionError = 13 // the peer had no Receive posted
)

func (e CompletionError) Error() string {
	return C.GoString(C.ibv_wc_status_str(C.enum_ibv_wc_status(e)))
}

// CompletionQueue collects the completions of one or more queue pairs. It must
// have room for every request that they can have outstanding.
type CompletionQueue struct {
	guard   lifetime.Guard
	cq      *C.struct_ibv_cq
	channel *C.struct_ibv_comp_channel
	events  *pollfd.FD

	takeEvent func(uintptr) bool // bound once, so that Wait does not allocate
	takeErr   error
}

// NewCompletionQueue makes a queue of depth entries, or of as many as the
// device allows.
func (d *Device) NewCompletionQueue(depth int) (*CompletionQueue, error) {
	if err := d.guard.Use(); err != nil {
		return nil, err
	}
	defer d.guard.Done()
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
	q.guard.Open(&d.guard)
	return q, nil
}

// Handle returns the struct ibv_cq for C code to poll. It is valid until Close.
func (q *CompletionQueue) Handle() unsafe.Pointer { return unsafe.Pointer(q.cq) }

// Depth is how many entries fit, or 0 after Close. An overrun is fatal to a hardware
// queue. Do not call it during a Resize.
func (q *CompletionQueue) Depth() int {
	if q.guard.Use() != nil {
		return 0
	}
	defer q.guard.Done()
	return int(q.cq.cqe)
}

// Resize makes room for depth entries. Not every device can.
func (q *CompletionQueue) Resize(depth int) error {
	if err := q.guard.Use(); err != nil {
		return err
	}
	defer q.guard.Done()
	return check("ibv_resize_cq", C.ibv_resize_cq(q.cq, C.int(depth)))
}

// Poll stores the completions that are ready, oldest first, and returns how many.
// It never blocks. It takes up to 32 in one call into the library, so more may
// be left unless it returns 0.
func (q *CompletionQueue) Poll(completions []Completion) (int, error) {
	if err := q.guard.Use(); err != nil {
		return 0, err
	}
	defer q.guard.Done()
	var entries [32]C.struct_ibv_wc
	count, errno := C.ibv_poll_cq(q.cq, C.int(min(len(completions), len(entries))), &entries[0])
	if count < 0 {
		return 0, failed("ibv_poll_cq", errno)
	}
	for i, entry := range entries[:count] {
		completions[i] = Completion{ID: uint64(entry.wr_id), QueuePair: uint32(entry.qp_num)}
		if entry.status != C.IBV_WC_SUCCESS {
			completions[i].Err = CompletionError(entry.status)
		} else if entry.opcode&C.IBV_WC_RECV != 0 {
			completions[i].Length = int(entry.byte_len)
		}
	}
	return int(count), nil
}

// Arm makes the next completion end a Wait. One that is in the queue already does
// not, so poll between Arm and Wait.
func (q *CompletionQueue) Arm() error {
	if err := q.guard.Use(); err != nil {
		return err
	}
	defer q.guard.Done()
	return check("ibv_req_notify_cq", C.ibv_req_notify_cq(q.cq, 0))
}

// Wait sleeps until a completion follows an Arm, the deadline (zero is none)
// passes, or Wake is called. All three give nil. It holds no thread, and one
// goroutine may wait at a time.
func (q *CompletionQueue) Wait(deadline time.Time) error {
	q.takeErr = nil
	err := q.events.Wait(deadline, q.takeEvent)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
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

// Close destroys the queue, and ends a Wait in progress.
func (q *CompletionQueue) Close() error {
	return q.guard.Close(func() error {
		return errors.Join(
			q.events.Close(),
			check("ibv_destroy_cq", C.ibv_destroy_cq(q.cq)),
			check("ibv_destroy_comp_channel", C.ibv_destroy_comp_channel(q.channel)),
		)
	})
}
