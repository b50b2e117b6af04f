package probe

// #include "loop.h"
import "C"

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// role is which end of a link this is.
type role bool

const (
	initiator role = true
	responder role = false
)

const (
	// sampleSpin outlasts any round trip of a healthy fabric.
	sampleSpin = 100 * time.Microsecond
	// streamSpin also covers a responder's pause between two pings.
	streamSpin = time.Millisecond
	// polledSpin outlasts the sleep of a polled peer, and keeps this end's sleep out of a figure.
	polledSpin = 5 * transport.PollInterval
	// echoDepth leaves room for replies whose acknowledgements lag.
	echoDepth = 4
)

// operations has each Op's code in the timed loops, and what it needs of a transport.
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

func (s Spec) pingPong() bool { return s.Kind == Latency && s.Op.TwoSided() }

// needsResponder reports whether the operation needs the responder's CPU. An untimed
// first message then wakes the responder.
func (s Spec) needsResponder() bool { return s.Op.TwoSided() || s.Bidirectional }

func (s Spec) chain() int {
	if s.PostList > 0 {
		return s.PostList
	}
	return max(1, s.Depth/4)
}

// wakesResponder reports whether a one-sided sample needs the responder to poll, because
// software moves the messages. Empty ping-pongs before and after each run tell it when.
func (s Spec) wakesResponder(on transport.Info) bool {
	return on.NeedsPolling && s.Kind == Latency && !s.pingPong()
}

// warmUps is how many round trips a run makes before its samples. A polled port's library
// is cold after a pause: on shared memory the first five take about half as long again.
// That is no part of a large message's time, or of a long run's.
func (s Spec) warmUps(on transport.Info) int {
	const count, largestSize, mostSamples = 16, 256, 1000
	if on.Polled && s.Kind == Latency && s.Size <= largestSize && s.Samples <= mostSamples {
		return count
	}
	return 0
}

// connection says what one end needs of its transport.
func (s Spec) connection(role role, route transport.Route, on transport.Info) transport.Spec {
	c := transport.Spec{
		Route: route, Initiator: role == initiator, Bidirectional: s.Bidirectional,
		Size: s.Size, Inspected: s.Verify || s.Op.Atomic(), RelaxedOrdering: s.RelaxedOrdering,
		Lanes: s.QueuePairs(), Chain: s.chain(), ReadDepth: s.ReadDepth,
		DSCP: s.DSCP, ServiceLevel: s.ServiceLevel, AckTimeout: s.AckTimeout, RetryCount: s.RetryCount,
	}
	needs := operations[s.Op].needs
	bothWays := s.pingPong() || s.Bidirectional
	if s.Bidirectional {
		needs |= transport.Send // for the untimed first message
	}
	if role == initiator || bothWays {
		c.Posts, c.Sends, c.Inline = needs, max(s.Depth, 1), s.Inline
	}
	if role == responder || bothWays {
		c.Serves = needs
	}
	if c.Serves != 0 && s.needsResponder() {
		c.Receives = max(s.RxDepth, 2)
	}
	if role == responder && s.pingPong() {
		c.Sends = echoDepth
	}
	if s.wakesResponder(on) {
		c.Posts |= transport.Send
		c.Serves |= transport.Send
		c.Sends, c.Receives = echoDepth, 2
	}
	return c
}

// spin is how long after its last progress a run is polled for.
func (s Spec) spin(role role, on transport.Info) time.Duration {
	switch {
	case s.Wait == WaitEvent:
		return 0
	case role == responder && s.wakesResponder(on): // the responder sees only the first and the last message
		return s.Timeout + time.Duration(s.Samples)*sampleSpin
	case s.Wait == WaitPoll:
		return s.Timeout
	case on.Polled:
		return polledSpin
	case role == responder, s.Kind == Bandwidth:
		return streamSpin
	default:
		return sampleSpin
	}
}

// plan says how the loops drive a connection, within what it was granted.
func (s Spec) plan(role role, granted transport.Granted, on transport.Info) C.struct_rp_plan {
	plan := C.struct_rp_plan{
		loop:         C.RP_SAMPLE,
		op:           operations[s.Op].code,
		initiator:    role == initiator,
		ping_pong:    C.bool(s.pingPong()),
		sends_opener: C.bool(s.needsResponder() || s.wakesResponder(on)),
		sends_closer: C.bool(s.wakesResponder(on)),
		untimed_op:   C.RP_SEND,
		size:         C.uint32_t(s.Size),
		count:        C.uint64_t(s.Samples),
		lanes:        C.uint32_t(s.QueuePairs()),
		depth:        C.uint32_t(granted.Sends),
		chain:        C.uint32_t(min(s.chain(), granted.Sends)),
		receives:     C.uint32_t(granted.Receives),
		timeout:      C.uint64_t(s.Timeout),
		spin:         C.uint64_t(s.spin(role, on)),
		max_duration: C.uint64_t(s.MaxDuration),
		min_pause:    C.uint64_t(minPause(wireTime(s.Bytes, on))),
	}
	// On a device the untimed message is a real one, which warms its caches. A library gets
	// an empty one, since it would keep a large message's buffer if the peer were gone.
	if !on.NeedsPolling {
		plan.untimed_op, plan.untimed_size = plan.op, plan.size
	}
	switch {
	case s.Kind == Bandwidth:
		plan.loop, plan.count = C.RP_STREAM, C.uint64_t(s.Bytes/int64(s.Size))
	case role == responder && s.wakesResponder(on): // only the last message follows the first
		plan.loop, plan.op, plan.size, plan.count = C.RP_ECHO, C.RP_SEND, 0, 1
	case role == responder:
		plan.loop = C.RP_ECHO
	}
	return plan
}
