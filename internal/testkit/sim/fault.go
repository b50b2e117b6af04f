package sim

// #include "datapath.h"
import "C"

import (
	"syscall"
	"time"
)

// Status is how a post completes.
type Status int

// The failures that a device reports.
const (
	RetryExceeded    Status = C.RP_RETRY_EXCEEDED
	RNRRetryExceeded Status = C.RP_RNR_RETRY_EXCEEDED
	RemoteAccess     Status = C.RP_REMOTE_ACCESS
	RemoteError      Status = C.RP_REMOTE_ERROR
	LocalError       Status = C.RP_LOCAL_ERROR
	Disconnected     Status = C.RP_DISCONNECTED
)

// Fault is what goes wrong with one post.
type Fault struct {
	After int // posts that pass unharmed first

	Delay   time.Duration // in the fabric; later posts queue behind it
	Status  Status
	Refusal syscall.Errno // the post itself fails
	Corrupt bool          // the last byte that it moves or fetches is wrong

	// These stand for a host that is descheduled.
	PauseInPost time.Duration // once the device has the work
	PauseInPoll time.Duration // before the next poll looks

	// These apply to every later post too.
	BlackHole bool // nothing arrives, and nothing completes until Release
	Unheard   bool // the peer's device takes messages, but its daemon never sees them
}

// Inject replaces the fault that the connection has yet to meet.
func (c *Conn) Inject(fault Fault) {
	C.sim_conn_inject(c.handle, C.uint64_t(fault.After), C.struct_sim_fault{
		delay: C.uint64_t(fault.Delay), status: C.enum_rp_status(fault.Status),
		refusal: C.int(fault.Refusal), corrupt: C.bool(fault.Corrupt),
		pause_in_post: C.uint64_t(fault.PauseInPost), pause_in_poll: C.uint64_t(fault.PauseInPoll),
		black_hole: C.bool(fault.BlackHole), unheard: C.bool(fault.Unheard),
	})
}

// Release ends a black hole, and completes what it held.
func (c *Conn) Release() { C.sim_conn_release(c.handle) }
