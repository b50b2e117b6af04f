// Package transport is the interface between the probes and a fabric: an
// [Endpoint] for each rail, a [Conn] for each end of a link, and opaque addresses.
// The data path is the table of C functions in transport.h. The folders below
// implement it.
//
// A connection has one or more lanes. A lane is one ordered queue of messages:
// a queue pair, a socket or a libfabric endpoint.
package transport

import (
	"context"
	"embed"
	"net/netip"
	"strings"
	"time"
	"unsafe"
)

// Go's build cache does not see a header that another package includes. With
// the headers embedded, a change to one rebuilds every importer of this package.
//
//go:embed *.h
var _ embed.FS

// Endpoint is one open rail. Its methods may be called from any goroutine,
// except Wait, and Close once all else is closed.
type Endpoint interface {
	Info() Info
	// Handle returns the struct rp_endpoint.
	Handle() unsafe.Pointer
	// Wait sleeps until a completion follows an arm, the deadline (zero is
	// none) passes, or Wake is called. It may return early.
	Wait(deadline time.Time) error
	// Wake ends the Wait in progress, or else the next one.
	Wake()
	// Watch returns when Info no longer holds, with the reason, or when ctx
	// ends. The endpoint's owner must run it, and then close the endpoint.
	Watch(ctx context.Context) error

	// NewConn makes one end of a connection, ready to have receives posted.
	NewConn(ctx context.Context, spec Spec) (Conn, error)
	// AcceptSetups serves spec.Lanes short-lived connections for TimeSetups.
	AcceptSetups(spec Spec) (Acceptor, error)
	// TimeSetups makes spec.Lanes connections at once to the peer's Acceptor
	// and closes them. On an error it returns the steps that ended before it.
	TimeSetups(ctx context.Context, spec Spec, peer []byte) (Timing, error)

	Close() error
}

// Acceptor is the passive end of connections that carry no data.
type Acceptor interface {
	// Address is what the other end needs, to be carried to it over control.
	Address() []byte
	Close() error
}

// Conn is one end of a link.
type Conn interface {
	Acceptor
	// Connect joins this end to the one at peer. The responder calls it first,
	// and does not wait for the initiator.
	Connect(ctx context.Context, peer []byte) error
	// Handle returns the struct rp_conn.
	Handle() unsafe.Pointer
	Granted() Granted
}

// Resending is a Conn that counts its own retransmissions.
type Resending interface {
	Retransmissions() (count int, known bool)
}

// Ops is a set of operations.
type Ops uint

// The operations.
const (
	Send Ops = 1 << iota
	Write
	Read
	Atomic
	Immediate // with a Send or a Write
)

// Has reports whether every operation of ops is in the set.
func (o Ops) Has(ops Ops) bool { return o&ops == ops }

func (o Ops) String() string {
	var names []string
	for bit, name := range []string{"sends", "RDMA writes", "RDMA reads", "atomics", "immediate data"} {
		if o.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// Info describes an endpoint. What does not apply to it is zero.
type Info struct {
	Provider  string // of libfabric
	Device    string
	Port      int
	Interface string
	// Addresses are best first. An unspecified one stands for whichever
	// address the control connection uses.
	Addresses      []netip.Prefix
	GID            string
	GIDIndex       int
	GIDs           []netip.Addr // the port's whole table
	LID            int
	LinkLayer      string
	MTU            int
	BytesPerSecond float64
	Connect        string // how its initiators connect
	Ops            Ops
	Multipath      bool // a flow label chooses among routes
	// NeedsPolling means that software moves the messages, and only while both ends
	// poll: even a write or a read needs the peer's daemon.
	NeedsPolling bool
	// Polled means that nothing signals an arrival, so Wait ends every PollInterval.
	Polled bool
}

// PollInterval is how often a rail that nothing can wake looks for work.
const PollInterval = 2 * time.Millisecond

// Counting is an Endpoint whose library keeps statistics.
type Counting interface {
	// Counters returns them by the library's names. It touches no device.
	Counters() map[string]uint64
}

// The values of Info.LinkLayer.
const (
	Ethernet   = "Ethernet"
	InfiniBand = "InfiniBand"
)

// Route is what both ends of a link agree on before either is made.
type Route struct {
	Local, Remote netip.Addr // invalid if the rails share no address family
	Connect       string     // the initiator's Info.Connect
	FlowLabel     uint32
}

// Spec describes one end of a connection.
type Spec struct {
	Route
	Initiator bool
	// Bidirectional means that both ends stream at once. A ping-pong is not.
	Bidirectional bool

	Posts  Ops // what this end does
	Serves Ops // what the other end does to this one
	Size   int // bytes in the largest message
	// Inspected means that the probe checks the bytes that arrive. The source (the buffer
	// that is sent) and the sink (the one that is filled) must then be separate, and
	// belong to this connection alone.
	Inspected       bool
	RelaxedOrdering bool

	Lanes     int // Sends and Receives are for each lane
	Sends     int
	Receives  int
	Chain     int // the most messages that are posted in one call
	ReadDepth int // 0: the most that the device allows
	Inline    int

	DSCP, ServiceLevel     int
	AckTimeout, RetryCount int
}

// Missing returns the operations of the spec that an endpoint with ops lacks.
func (s Spec) Missing(ops Ops) Ops { return (s.Posts | s.Serves) &^ ops }

// Granted is what a connection got of its Spec.
type Granted struct {
	Sends, Receives int
	Inline          int
	MTU             int // as agreed by Connect
}

// RecheckInterval is how often an endpoint looks for changes that raise no event.
const RecheckInterval = 2 * time.Second

// Recheck is the Watch of an endpoint that has no events. It calls check until
// that fails or ctx ends.
func Recheck(ctx context.Context, check func() error) error {
	ticker := time.NewTicker(RecheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if err := check(); err != nil {
			return err
		}
	}
}
