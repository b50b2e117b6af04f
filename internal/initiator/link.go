// Package initiator is the asking end of every measurement, scheduled or on
// demand: what it says over control, and in what order, around the timed loops.
package initiator

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Target is a probe between a local port and a peer's rail.
type Target struct {
	Session   *control.Session
	Port      *rails.Port
	Rail      control.Rail
	Handle    control.Handle
	Spec      probe.Spec
	FlowLabel uint32
}

// Link is a connected latency or bandwidth link.
type Link struct {
	*probe.Link
	handle control.Handle
	spec   probe.Spec
	inUse  sync.Mutex // held by a transfer, which Close waits for
}

func (t Target) route() (transport.Route, *control.Refusal) {
	if near, far := t.Port.Info.LinkLayer, t.Rail.LinkLayer; near != far {
		return transport.Route{}, control.Refuse(probe.Unsupported, "this rail is %s and the peer's %s is %s; name the rails so that like pairs with like", near, t.Rail.Name, far)
	}
	local, remote := transport.PairAddresses(
		viaControl(t.Port.Info.Addresses, t.Session.Local().Addr()),
		viaControl(t.Rail.Addresses, t.Session.Remote().Addr()),
	)
	return transport.Route{Local: local, Remote: remote, Connect: t.Port.Info.Connect, FlowLabel: t.FlowLabel}, nil
}

// viaControl fills in the unspecified address.
func viaControl(addresses []netip.Prefix, control netip.Addr) []netip.Prefix {
	addresses = slices.Clone(addresses)
	for i, prefix := range addresses {
		if prefix.Addr().IsUnspecified() {
			addresses[i] = netip.PrefixFrom(control, control.BitLen())
		}
	}
	return addresses
}

// open asks for the responder's end, and returns its address.
func (t Target) open(ctx context.Context, route transport.Route, address []byte) ([]byte, *control.Refusal) {
	reply, refusal := t.Session.Call(ctx, control.Request{Open: &control.Open{
		Handle: t.Handle, Rail: t.Rail.Name, Spec: t.Spec, Address: address,
		From: route.Local, To: route.Remote, Connect: route.Connect, FlowLabel: route.FlowLabel,
	}})
	return reply.Address, refusal
}

// Explain gives a transport's error its reason.
func Explain(err error) *control.Refusal {
	return &control.Refusal{Reason: probe.ReasonOf(err), Detail: err.Error(), Step: transport.FailedStep(err)}
}

// Connect makes both ends of a link and joins them.
func (t Target) Connect(ctx context.Context) (*Link, *control.Refusal) {
	route, refusal := t.route()
	if refusal != nil {
		return nil, refusal
	}
	local, err := t.Port.Runner.Open(ctx, t.Spec, probe.Initiator, route)
	if err != nil {
		return nil, Explain(err)
	}
	link := &Link{Link: local, handle: t.Handle, spec: t.Spec}
	peer, refusal := t.open(ctx, route, local.Address())
	if refusal == nil {
		ctx, cancel := context.WithTimeout(ctx, t.Spec.SetupTimeout())
		defer cancel()
		if err = local.Connect(ctx, peer); err == nil {
			return link, nil
		}
		refusal = Explain(err)
	}
	refusal.Detail = errors.Join(refusal, link.Close(t.Session)).Error()
	return nil, refusal
}

// Close frees this end and tells the peer over session, if there is one. Cancel
// a transfer first, or Close waits for it.
func (l *Link) Close(session *control.Session) error {
	l.inUse.Lock()
	defer l.inUse.Unlock()
	err := l.Link.Close()
	if session != nil {
		session.Notify(control.Request{Close: &l.handle})
	}
	return err
}

// TimeSetups runs a CM probe once.
func (t Target) TimeSetups(ctx context.Context) probe.Result {
	defer t.Session.Notify(control.Request{Close: &t.Handle})
	var peer []byte
	route, refusal := t.route()
	if refusal == nil {
		peer, refusal = t.open(ctx, route, nil)
	}
	if refusal != nil {
		return probe.Failed(t.Spec, refusal.Reason, refusal.Detail)
	}
	return t.Port.Runner.TimeSetups(ctx, t.Spec, route, peer)
}
