package probe

import (
	"context"
	"net/netip"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Route is the way from the initiator's port to the responder's.
type Route struct {
	// From and To are among the Addresses of the two ports. InfiniBand needs
	// neither, unless the link connects through rdma_cm.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to,omitzero"`
	// FlowLabel has 20 bits. On RoCE v2 it fixes the UDP source port, and so the
	// ECMP route. With 0 the device chooses.
	FlowLabel uint32 `json:"flow_label,omitempty"`
}

// Offer is what the responder must be told to make its end. It can travel as JSON.
type Offer struct {
	Spec Spec `json:"spec"`
	Route
	Connect string `json:"connect,omitempty"` // the initiator's PortInfo.Connect
	Address []byte `json:"address,omitempty"` // opaque: queue pair numbers, memory keys and the like
}

// route returns the offer's route as one of its two ends sees it.
func (o Offer) route(role role) transport.Route {
	const flowLabelMask = 1<<20 - 1
	route := transport.Route{Local: o.From, Remote: o.To, Connect: o.Connect, FlowLabel: o.FlowLabel & flowLabelMask}
	if role == responder {
		route.Local, route.Remote = o.To, o.From
	}
	return route
}

func (p *Port) newOffer(spec Spec, route Route) (Offer, error) {
	spec, err := spec.Normalized()
	return Offer{Spec: spec, Route: route, Connect: p.runner.info.Connect}, err
}

// Exchange carries an offer to [Port.Accept] in the other process, and returns
// [Responder.Address] from there. It must return when ctx ends. The caller also
// has that process close the responder: after [Link.Close], after a Connect that
// failed, and after [Port.TimeSetups].
type Exchange func(ctx context.Context, offer Offer) (address []byte, err error)

// Link is the initiator's end of a latency or bandwidth probe. It runs once at a time.
type Link struct{ conn *conn }

// Connect makes a link for a latency or bandwidth probe. The caller closes it.
func (p *Port) Connect(ctx context.Context, spec Spec, route Route, exchange Exchange) (*Link, error) {
	offer, err := p.newOffer(spec, route)
	if err != nil {
		return nil, err
	}
	if spec.Kind == CM {
		return nil, Errorf(Unsupported, "a cm probe keeps no link; call TimeSetups")
	}
	var c *conn
	err = p.use(ctx, func(ctx context.Context) (err error) {
		if c, err = p.newConn(ctx, offer.Spec, initiator, offer.route(initiator)); err != nil {
			return err
		}
		offer.Address = c.transport.Address()
		offer.Spec.Samples += c.warmUps // the responder stays awake for as many as it is told of
		address, err := exchange(ctx, offer)
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, offer.Spec.setupTimeout())
			defer cancel()
			err = c.transport.Connect(ctx, address)
		}
		if err != nil {
			_ = c.Close() // the first error is the one to report
		}
		return err
	})
	if err != nil {
		return nil, AsError(err)
	}
	return &Link{c}, nil
}

// Run takes the samples of a latency probe. If ctx ends first, the result has
// those taken until then.
func (l *Link) Run(ctx context.Context) Result {
	if l.conn.spec.Kind != Latency {
		return Failed(l.conn.spec, errNotLatency)
	}
	return l.conn.begin()(ctx)
}

var errNotLatency = Errorf(Unsupported, "only a latency link takes samples; call Transfer")

// Job is one run of a latency link, for [Port.Start].
type Job struct {
	Link *Link
	// Done is called once. It holds up all of the port's measurements, so it must
	// not block or call a method of the port or its links. It may be called
	// before Start returns. The result is valid until the link's next run.
	Done func(*Result)
}

// Inline is the size in bytes of the largest message that the device sends inline.
func (l *Link) Inline() int { return l.conn.transport.Granted().Inline }

// PathMTU is the MTU in bytes that the two ends agreed on, or 0 if the transport has none.
func (l *Link) PathMTU() int { return l.conn.transport.Granted().MTU }

// Retransmissions is how many packets this end has had to resend since it connected.
// Only tcp links know. An RDMA device counts them for the whole port, in sysfs.
func (l *Link) Retransmissions() (count int, known bool) {
	if resending, counts := l.conn.transport.(transport.Resending); counts {
		return resending.Retransmissions()
	}
	return 0, false
}

// Close ends any run, with what it has measured, and frees this end of the link.
func (l *Link) Close() error { return l.conn.Close() }

// TimeSetups runs a cm probe once: it makes spec.Connections new connections at
// once, times each step, and closes them. The responder is then of no more use.
func (p *Port) TimeSetups(ctx context.Context, spec Spec, route Route, exchange Exchange) Result {
	offer, err := p.newOffer(spec, route)
	if err != nil {
		return Failed(spec, err)
	}
	if spec.Kind != CM {
		return Failed(spec, Errorf(Unsupported, "only a cm probe times connection setup; call Connect"))
	}
	var timing transport.Timing
	err = p.use(ctx, func(ctx context.Context) error {
		address, err := exchange(ctx, offer)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, offer.Spec.setupTimeout())
		defer cancel()
		needs := offer.Spec.connection(initiator, offer.route(initiator), p.runner.info)
		timing, err = p.endpoint.TimeSetups(ctx, needs, address)
		return err
	})

	result := Result{Attempts: spec.Connections, Samples: make([]time.Duration, spec.Connections)}
	if err != nil {
		result = Failed(spec, err)
	}
	for _, step := range timing {
		result.Steps = append(result.Steps, Step{Name: step.Name, Total: step.Total, Each: step.Each})
		for connection := range result.Samples {
			if !step.Teardown {
				result.Samples[connection] += step.Each[connection]
			}
		}
	}
	return result
}
