package rc

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// resolveTimeout bounds the kernel's lookups. The caller's context is usually shorter.
const resolveTimeout = 5 * time.Second

// dialStages are the steps of connecting every lane through rdma_cm. The queue
// pairs are ours and not the library's, so that the MTU, retries and flow label
// are the link's own. create has the steps that make them, if they do not exist yet.
func (p *pairs) dialStages(peer address, create ...transport.Stage) ([]transport.Stage, error) {
	var err error
	if p.channel, err = cm.NewChannel(); err != nil {
		return nil, err
	}
	local := p.source.scoped(p.spec.Local)
	remote := netip.AddrPortFrom(p.source.scoped(p.spec.Remote), peer.Port)
	connect := transport.Stage{
		Name:  "connect",
		Start: func(lane int) error { return p.ids[lane].Connect(p.params(lane, peer.Token.Ticket(lane))) },
		Await: p.await(cm.ConnectResponse),
	}
	stages := append([]transport.Stage{
		{Name: "create_id", Start: p.createID},
		{Name: "bind", Start: func(lane int) error { return p.bind(lane, local) }},
		{
			Name: "resolve_addr",
			Start: func(lane int) error {
				return explainPath(p.ids[lane].ResolveAddress(local, remote, resolveTimeout))
			},
			Await: p.await(cm.AddressResolved),
		},
		{
			Name:  "resolve_route",
			Start: func(lane int) error { return explainPath(p.ids[lane].ResolveRoute(resolveTimeout)) },
			Await: p.await(cm.RouteResolved),
		},
	}, create...)
	if p.endpoint.device.IWARP { // its driver moves the queue pair
		connect.Await = p.await(cm.Established)
		return append(stages, connect), nil
	}
	return append(stages, connect,
		transport.Stage{Name: "modify_rtr", Start: p.readyToReceiveByCM},
		transport.Stage{Name: "modify_rts", Start: p.readyToSendByCM},
		transport.Stage{Name: "establish", Start: func(lane int) error { return p.ids[lane].Establish() }},
	), nil
}

func (p *pairs) createID(lane int) (err error) {
	p.ids[lane], err = p.channel.NewID()
	return err
}

func (p *pairs) bind(lane int, local netip.Addr) error {
	id := p.ids[lane]
	if p.spec.DSCP != 0 {
		if err := id.SetTOS(uint8(p.spec.DSCP << 2)); err != nil {
			return err
		}
	}
	if err := id.Bind(netip.AddrPortFrom(local, 0)); err != nil {
		return err
	}
	return p.checkDevice(id)
}

// checkDevice keeps another port's result from being reported as this rail's.
func (p *pairs) checkDevice(id *cm.ID) error {
	if device := id.Device(); device != p.endpoint.device.Name {
		return transport.ErrUnsupported.Because("rdma_cm maps %v to device %q, not %s",
			p.spec.Local, device, p.endpoint.device.Name)
	}
	return nil
}

func (p *pairs) params(lane int, ticket []byte) cm.Params {
	return cm.Params{
		QueuePair: p.qps[lane].Number, ReadsIn: p.own.ReadsIn, ReadsOut: p.readsOut,
		Retries: p.spec.RetryCount, RNRRetries: rnrRetries, PrivateData: ticket,
	}
}

// await returns a wait for any lane's next event, which must be want.
func (p *pairs) await(want cm.EventType) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		for {
			event, err := p.channel.Next(ctx)
			switch {
			case err != nil:
				return 0, fmt.Errorf("no answer: %w", err)
			case event.Type == want:
				return slices.Index(p.ids, event.ID), nil
			case event.Type != cm.TimewaitExit:
				return 0, unexpected(event)
			}
		}
	}
}

func (p *pairs) readyToReceiveByCM(lane int) error {
	path, err := p.ids[lane].Path()
	if err != nil {
		return err
	}
	path = p.withLinkSettings(path)
	if p.spec.Initiator { // a switch on the route may carry less than either port
		p.own.MTU = path.MTU
	}
	return p.readyToReceive(lane, path)
}

func (p *pairs) readyToSendByCM(lane int) error {
	psn, err := p.ids[lane].SendPSN()
	if err != nil {
		return err
	}
	return p.readyToSend(lane, psn)
}

// expect lets the initiator connect each lane once, given p's address.
func (p *pairs) expect() error {
	p.listener = p.endpoint.listeners[p.spec.Local]
	if p.listener == nil {
		return transport.ErrUnsupported.Because("no rdma_cm listener on %v", p.spec.Local)
	}
	p.listener.tickets.Issue(p.own.Token, len(p.qps), p)
	return nil
}

// offerListener puts the listener's port and a new token in this end's address.
func (p *pairs) offerListener() {
	p.own.Port = p.endpoint.settings.CMPort
	p.own.Token = transport.NewToken()
}

// accept answers the request of one lane, whose ID is in place.
func (p *pairs) accept(lane int) error {
	if err := p.checkDevice(p.ids[lane]); err != nil {
		return err
	}
	var steps []func(int) error
	if p.qps[lane] == nil {
		steps = append(steps, p.createAndInitialize)
	}
	if !p.endpoint.device.IWARP {
		steps = append(steps, p.readyToReceiveByCM, p.readyToSendByCM)
	}
	for _, step := range steps {
		if err := step(lane); err != nil {
			return err
		}
	}
	return p.ids[lane].Accept(p.params(lane, nil))
}
