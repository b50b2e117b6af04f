package probe

import (
	"context"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Responder is the far end of a link, or of one run of a cm probe. It answers
// by itself until it is closed.
type Responder struct {
	port    *Port
	address []byte
	conn    *conn // nil for a cm probe

	// mu guards the rest, and is held while a transfer begins or ends.
	mu      sync.Mutex
	setups  transport.Acceptor // of a cm probe, until it is closed
	seed    uint64
	reverse func(context.Context) Result // waits for this end's half of a bidirectional transfer
}

// Accept makes the responder that an offer asks for. The caller closes it.
//
// The offer decides how much memory and how many queue pairs that takes; see
// [Spec.Footprint] and [Spec.QueuePairs]. The initiator can reach only the
// responder's own buffer.
func (p *Port) Accept(ctx context.Context, offer Offer) (*Responder, error) {
	spec, err := offer.Spec.Normalized()
	if err != nil {
		return nil, err
	}
	r := &Responder{port: p}
	route := offer.route(responder)
	err = p.use(ctx, func(ctx context.Context) (err error) {
		if spec.Kind == CM {
			return r.acceptSetups(spec.connection(responder, route, p.runner.info))
		}
		if r.conn, err = p.newConn(ctx, spec, responder, route); err != nil {
			return err
		}
		if err = r.conn.transport.Connect(ctx, offer.Address); err != nil {
			_ = r.conn.Close() // the first error is the one to report
			return err
		}
		r.address = r.conn.transport.Address()
		return nil
	})
	if err != nil {
		return nil, AsError(err)
	}
	return r, nil
}

func (r *Responder) acceptSetups(spec transport.Spec) (err error) {
	if r.setups, err = r.port.endpoint.AcceptSetups(spec); err != nil {
		return err
	}
	r.address = r.setups.Address()
	r.port.owned.Store(r, nil)
	return nil
}

// Address is the opaque answer to the offer, to be carried back to the initiator.
func (r *Responder) Address() []byte { return r.address }

// Close frees this end. The initiator's runs fail from then on.
func (r *Responder) Close() error {
	if r.conn != nil {
		return r.conn.Close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	setups := r.setups
	if setups == nil {
		return nil
	}
	r.setups = nil
	defer r.port.owned.Delete(r)
	return setups.Close()
}
