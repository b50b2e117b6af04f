package mesh

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// finishTimeout bounds the Finish of a transfer that failed or was interrupted.
const finishTimeout = 500 * time.Millisecond

// target is one probe from a local port to a peer's rail. It carries package
// probe's offers and transfer calls over control, for the prober and for [Measure].
type target struct {
	session   *control.Session
	port      Port
	far       control.Rail
	handle    control.Handle
	spec      probe.Spec
	flowLabel uint32

	// These are for transfers.
	force    bool
	admitted func() // is called just before the first byte; may be nil
}

func (t target) route() (probe.Route, error) {
	info := t.port.Info()
	if info.LinkLayer != t.far.LinkLayer {
		const text = "this rail is %s and the peer's %s is %s; name the rails so that like pairs with like"
		return probe.Route{}, probe.Errorf(probe.Unsupported, text, info.LinkLayer, t.far.Name, t.far.LinkLayer)
	}
	from, to := transport.PairAddresses(
		replaceUnspecified(info.Addresses, t.session.Local().Addr()),
		replaceUnspecified(t.far.Addresses, t.session.Remote().Addr()),
	)
	return probe.Route{From: from, To: to, FlowLabel: t.flowLabel}, nil
}

// replaceUnspecified gives a port that listens on every address the one that control uses.
func replaceUnspecified(addresses []netip.Prefix, control netip.Addr) []netip.Prefix {
	addresses = slices.Clone(addresses)
	for i, prefix := range addresses {
		if prefix.Addr().IsUnspecified() {
			addresses[i] = netip.PrefixFrom(control, control.BitLen())
		}
	}
	return addresses
}

// exchange is a [probe.Exchange].
func (t target) exchange(ctx context.Context, offer probe.Offer) ([]byte, error) {
	open := control.Open{Handle: t.handle, Rail: t.far.Name, Offer: offer}
	reply, err := t.session.Call(ctx, control.Request{Open: &open})
	return reply.Address, err
}

// closeRequest frees the responder's end.
func (t target) closeRequest() control.Request { return control.Request{Close: &t.handle} }

// connect makes both ends of a link. Whoever closes the link also sends closeRequest.
func (t target) connect(ctx context.Context) (Link, error) {
	route, err := t.route()
	if err != nil {
		return nil, err
	}
	link, err := t.port.Connect(ctx, t.spec, route, t.exchange)
	if err != nil {
		t.session.Notify(t.closeRequest())
	}
	return link, err
}

// timeSetups runs a cm probe once.
func (t target) timeSetups(ctx context.Context) probe.Result {
	route, err := t.route()
	if err != nil {
		return probe.Failed(t.spec, err)
	}
	defer t.session.Notify(t.closeRequest())
	return t.port.TimeSetups(ctx, t.spec, route, t.exchange)
}

// BeginTransfer implements [probe.TransferPeer].
func (t target) BeginTransfer(ctx context.Context, seed uint64) error {
	_, err := t.session.Call(ctx, control.Request{Admit: &control.Admit{Handle: t.handle, Seed: seed, Force: t.force}})
	if probe.ReasonOf(err) == probe.NoControl { // the peer may yet admit it, and would then hold its rail
		t.session.Notify(control.Request{Finish: &control.Finish{Handle: t.handle, Failed: true}})
	}
	if err == nil && t.admitted != nil {
		t.admitted()
	}
	return err
}

// EndTransfer implements [probe.TransferPeer].
func (t target) EndTransfer(ctx context.Context, bytes int64, failed bool) probe.Result {
	if failed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
	}
	finish := control.Finish{Handle: t.handle, Bytes: bytes, Failed: failed}
	reply, err := t.session.Call(ctx, control.Request{Finish: &finish})
	switch finished := reply.Finished; {
	case err != nil:
	case finished == nil:
		err = probe.Errorf(probe.Unsupported, "the peer did not report on the transfer")
	case finished.Reason != "":
		err = control.PeerError(finished.Reason, finished.Detail)
	default:
		return probe.Result{Bytes: finished.Bytes, BytesPerSecond: finished.BytesPerSecond}
	}
	return probe.Failed(t.spec, err)
}
