package probe

import "time"

// Kind is what a probe measures.
type Kind string

// The kinds of probe.
const (
	Latency   Kind = "latency"
	Bandwidth Kind = "bandwidth"
	CM        Kind = "cm"
)

// Op is the operation that a latency or bandwidth probe times.
type Op string

// The operations. Bandwidth probes take Write, Read and Send.
const (
	Write    Op = "write"
	Read     Op = "read"
	Send     Op = "send"
	SendImm  Op = "send_imm"
	WriteImm Op = "write_imm"
	FetchAdd Op = "fetch_add"
	CmpSwap  Op = "cmp_swap"
)

// Wait is how a latency probe waits for a completion.
type Wait string

// The ways to wait.
const (
	WaitAuto  Wait = "auto"  // spin briefly, then sleep
	WaitPoll  Wait = "poll"  // never sleep
	WaitEvent Wait = "event" // never spin
)

// Spec is the complete settings of one measurement. Start from [Defaults].
// The JSON names are the config keys, and are what peers send each other.
type Spec struct {
	Kind Kind `json:"kind"`
	Op   Op   `json:"op,omitempty"`
	Size int  `json:"size,omitempty"` // bytes in a message

	// Timeout bounds one sample, one pause in a transfer, or one connection.
	Timeout      time.Duration `json:"timeout"`
	DSCP         int           `json:"dscp"`
	ServiceLevel int           `json:"service_level"`
	AckTimeout   int           `json:"ack_timeout"` // exponent: 4.096 µs × 2^n
	RetryCount   int           `json:"retry_count"`

	// Latency only.
	Samples        int           `json:"samples,omitempty"`
	Wait           Wait          `json:"wait,omitempty"`
	Inline         int           `json:"inline,omitempty"`          // largest message to send inline, if the device can
	StallThreshold time.Duration `json:"stall_threshold,omitempty"` // 0 derives it from the link's median

	// Bandwidth only.
	Bytes           int64         `json:"bytes,omitempty"`
	MaxDuration     time.Duration `json:"max_duration,omitempty"` // no message is posted after it
	QPs             int           `json:"qps,omitempty"`          //nolint:revive // queue pairs, not queries per second
	Depth           int           `json:"depth,omitempty"`
	PostList        int           `json:"post_list,omitempty"`  // 0 is a quarter of Depth
	ReadDepth       int           `json:"read_depth,omitempty"` // 0 is the most that both devices allow
	RxDepth         int           `json:"rx_depth,omitempty"`
	Bidirectional   bool          `json:"bidirectional,omitempty"`
	RelaxedOrdering bool          `json:"relaxed_ordering,omitempty"`
	Verify          bool          `json:"verify,omitempty"`

	// CM only.
	Connections int `json:"connections,omitempty"`
}

const atomicSize = 8

// Defaults returns the settings of a probe that names only its kind and
// operation. An empty op is Write, and a CM probe has none.
//
// A latency probe takes 5 samples of 64 bytes. A transfer moves up to 32 MiB in
// messages of 64 KiB, 16 at a time, for up to 100 ms. A CM probe makes one
// connection. The timeout is 2 s. [Spec.Validate] names each setting's range.
func Defaults(kind Kind, op Op) Spec {
	spec := Spec{Kind: kind, Op: op, Timeout: 2 * time.Second, AckTimeout: 14, RetryCount: 6}
	if op == "" && kind != CM {
		spec.Op = Write
	}
	switch kind {
	case Latency:
		spec.Size, spec.Samples, spec.Wait = 64, 5, WaitAuto
		if spec.Op.Atomic() {
			spec.Size = atomicSize
		}
		if spec.Op.inlines() {
			spec.Inline = 220
		}
	case Bandwidth:
		spec.Size, spec.Bytes, spec.MaxDuration = 64<<10, 32<<20, 100*time.Millisecond
		spec.QPs, spec.Depth = 1, 16
		if spec.Op == Send {
			spec.RxDepth = 512
		}
	case CM:
		spec.Connections = 1
	}
	return spec
}

// Attempts is how many attempts one run makes: its samples, its connections,
// or its one transfer.
func (s Spec) Attempts() int {
	switch s.Kind {
	case Latency:
		return s.Samples
	case CM:
		return s.Connections
	default:
		return 1
	}
}

// QueuePairs is how many queue pairs the probe needs at each end.
func (s Spec) QueuePairs() int {
	return max(1, s.QPs, s.Connections)
}

// setupTimeout bounds the connecting of all queue pairs. Connections made at once
// queue behind each other in the kernel, so each adds to it.
func (s Spec) setupTimeout() time.Duration {
	return s.Timeout + time.Duration(s.QueuePairs()-1)*50*time.Millisecond
}

// Footprint is about how many bytes one end needs for its buffers and queues.
func (s Spec) Footprint() int64 {
	const queueEntry = 256 // with its completion
	buffers := int64(s.Size)
	if s.Verify {
		buffers *= 2
	}
	return buffers + int64(s.QueuePairs())*int64(1+s.Depth+s.RxDepth)*queueEntry
}

// Atomic reports whether op is an atomic operation, whose size is always 8 bytes.
func (op Op) Atomic() bool { return op == FetchAdd || op == CmpSwap }

// TwoSided reports whether op consumes a receive, and so needs the peer's CPU.
func (op Op) TwoSided() bool { return op == Send || op == SendImm || op == WriteImm }

func (op Op) inlines() bool { return op == Write || op.TwoSided() }
