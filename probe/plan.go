package probe

// #include "loop.h"
import "C"

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Role is which end of a link this is.
type Role bool

// The roles.
const (
	Initiator Role = true
	Responder Role = false
)

const (
	// sampleSpin outlasts any round trip of a healthy fabric.
	sampleSpin = 100 * time.Microsecond
	// streamSpin also covers a responder's pause between two pings.
	streamSpin = time.Millisecond
	// echoDepth leaves room for replies whose acknowledgements lag.
	echoDepth = 4
)

var operations = map[Op]struct {
	code  C.enum_rp_op
	needs transport.Ops
}{
	Write:    {C.RP_WRITE, transport.Write},
	Read:     {C.RP_READ, transport.Read},
	Send:     {C.RP_SEND, transport.Send},
	SendImm:  {C.RP_SEND_IMM, transport.Send | transport.Immediate},
	WriteImm: {C.RP_WRITE_IMM, transport.Write | transport.Immediate},
	FetchAdd: {C.RP_FETCH_ADD, transport.Atomic},
	CmpSwap:  {C.RP_CMP_SWAP, transport.Atomic},
}

func (s Spec) pingPong() bool { return s.Kind == Latency && s.Op.twoSided() }

// opens reports whether a run needs the responder's daemon, and so wakes it first.
func (s Spec) opens() bool { return s.Op.twoSided() || s.Bidirectional }

func (s Spec) chain() int {
	if s.PostList > 0 {
		return s.PostList
	}
	return max(1, s.Depth/4)
}

// connection says what one end needs of its transport.
func (s Spec) connection(role Role, route transport.Route) transport.Spec {
	c := transport.Spec{
		Route: route, Initiator: role == Initiator,
		Size: s.Size, Inspected: s.Verify || s.Op.atomic(), RelaxedOrdering: s.RelaxedOrdering,
		Lanes: s.QueuePairs(), Chain: s.chain(), ReadDepth: s.ReadDepth,
		DSCP: s.DSCP, ServiceLevel: s.ServiceLevel, AckTimeout: s.AckTimeout, RetryCount: s.RetryCount,
	}
	needs, bothWays := operations[s.Op].needs, s.pingPong() || s.Bidirectional
	if s.Bidirectional {
		needs |= transport.Send // the opener
	}
	if role == Initiator || bothWays {
		c.Posts, c.Sends, c.Inline = needs, max(s.Depth, 1), s.Inline
	}
	if role == Responder || bothWays {
		c.Serves = needs
	}
	if c.Serves != 0 && s.opens() {
		c.Receives = max(s.RxDepth, 2)
	}
	if role == Responder && s.pingPong() {
		c.Sends = echoDepth
	}
	return c
}

// plan says how the loops drive a connection, within what it was granted.
func (s Spec) plan(role Role, granted transport.Granted) C.struct_rp_plan {
	loop, count, spin := C.enum_rp_loop_kind(C.RP_SAMPLE), int64(s.Samples), sampleSpin
	switch {
	case s.Kind == Bandwidth:
		loop, count, spin = C.RP_STREAM, s.Bytes/int64(s.Size), streamSpin
	case role == Responder:
		loop, spin = C.RP_ECHO, streamSpin
	}
	switch s.Wait {
	case WaitPoll:
		spin = s.Timeout
	case WaitEvent:
		spin = 0
	}
	return C.struct_rp_plan{
		loop:         loop,
		op:           operations[s.Op].code,
		initiator:    role == Initiator,
		ping_pong:    C.bool(s.pingPong()),
		opens:        C.bool(s.opens()),
		size:         C.uint32_t(s.Size),
		count:        C.uint64_t(count),
		lanes:        C.uint32_t(s.QueuePairs()),
		depth:        C.uint32_t(granted.Sends),
		chain:        C.uint32_t(min(s.chain(), granted.Sends)),
		receives:     C.uint32_t(granted.Receives),
		timeout:      C.uint64_t(s.Timeout),
		spin:         C.uint64_t(spin),
		max_duration: C.uint64_t(s.MaxDuration),
	}
}
