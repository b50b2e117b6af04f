package rc

import (
	"context"
	"errors"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// newSetupPairs is for connections that carry no data, and so read nothing.
func (e *endpoint) newSetupPairs(spec transport.Spec) (*pairs, error) {
	spec.Connect = transport.ConnectCM
	spec.ReadDepth = 1
	return e.newPairs(spec)
}

// AcceptSetups makes each queue pair when its request arrives, as a server does.
func (e *endpoint) AcceptSetups(spec transport.Spec) (transport.Acceptor, error) {
	p, err := e.newSetupPairs(spec)
	if err != nil {
		return nil, err
	}
	p.offerListener()
	if err := p.expect(); err != nil {
		return nil, err
	}
	return p, nil
}

func (e *endpoint) TimeSetups(ctx context.Context, spec transport.Spec, encoded []byte) (transport.Timing, error) {
	peer, err := transport.DecodeAddress[address](encoded)
	if err != nil {
		return nil, err
	}
	p, err := e.newSetupPairs(spec)
	if err != nil {
		return nil, err
	}
	if err := p.agree(peer); err != nil {
		return nil, err
	}
	// INIT comes before the request, which iWARP demands.
	stages, err := p.dialStages(peer,
		transport.Stage{Name: "create_qp", Start: p.create},
		transport.Stage{Name: "modify_init", Start: p.initialize},
	)
	if err != nil {
		return nil, err
	}
	timing, err := transport.RunStages(ctx, spec.Lanes, append(stages,
		transport.Stage{
			Name: "disconnect", Teardown: true,
			Start: func(lane int) error { return p.ids[lane].Disconnect() },
			Await: p.await(cm.Disconnected),
		},
		transport.Stage{Name: "destroy", Teardown: true, Start: p.destroy},
	))
	return timing, errors.Join(err, p.Close())
}
