package mesh

import (
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// inspect answers only for an address of one of this node's rails.
func (r *responder) inspect(request control.Inspect) control.Reply {
	rail := r.rails.list.Load().find(request.Rail)
	isOwn := func(p netip.Prefix) bool { return p.Addr() == request.To }
	if rail == nil || !slices.ContainsFunc(rail.Info.Addresses, isOwn) || request.From.BitLen() != request.To.BitLen() {
		return control.Refuse(probe.Errorf(probe.Unsupported, "it has no rail %.64q with %v", request.Rail, request.To))
	}
	path, err := r.rails.host.Path(request.To, request.From)
	if err != nil {
		return control.Refuse(probe.Errorf(probe.RemoteError, "%w", err))
	}
	holders := r.rails.host.InterfacesWith(request.Neighbour)
	return control.Reply{Inspected: &control.Inspected{Path: path, Holders: holders}}
}
