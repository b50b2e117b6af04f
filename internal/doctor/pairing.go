package doctor

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var answers = peerNote{OK, "the daemon answers", "", ""}

// checkWelcome judges what a peer says of itself.
func (c *checker) checkWelcome(peer config.Peer, welcome control.Welcome, ports *plan.Remote) []peerNote {
	var notes []peerNote
	switch {
	case peer.Name == c.self.Name: // this node's rails have been checked
		return []peerNote{answers}
	case config.SameNode(welcome.Node, peer.Name):
	case config.SameNode(welcome.Node, c.self.Name):
		return []peerNote{{Problem, "a daemon with this node's own name answers",
			"correct the peer's address, or `node` in one of the configs", ""}}
	default:
		notes = []peerNote{{Advice, "the daemon goes by another name, so its metrics will not join this node's",
			"check the address, or set `node` there", welcome.Node}}
	}
	ports.Rails, ports.Known = welcome.Rails.List, true
	return notes
}

// pairs are those that the daemon probes, or else those that it would if all ports with a route between them answer.
func (c *checker) pairs(peer config.Peer, ports *plan.Remote, all []*plan.Remote) []plan.Pair {
	toOthers := func(l probe.LinkStatus) bool { return l.Dst != peer.Name }
	probed := plan.PairsOf(c.config.Probes, slices.DeleteFunc(slices.Clone(c.status.Links), toOthers))
	if len(c.config.Rails) == 0 && len(probed) > 0 {
		return probed
	}
	for {
		matching := plan.Match(c.rails, ports, all)
		if len(matching.Trials) == 0 {
			return matching.Pairs
		}
		for _, pair := range matching.Trials {
			near := c.rails[slices.IndexFunc(c.rails, func(r plan.Rail) bool { return r.Name == pair.Near })]
			far, _ := plan.FindRail(ports.Rails, pair.Far)
			path := c.path(near, far)
			routed := path != nil && !path.NoRoute
			ports.Trials[pair] = plan.Trial{Answered: routed || near.Info.LinkLayer != probe.Ethernet, Routed: routed}
		}
	}
}

// path is nil if it cannot be read, or if the ports need no IP route.
func (c *checker) path(near plan.Rail, far control.Rail) *control.Path {
	from, to := transport.PairAddresses(near.Info.Addresses, far.Addresses)
	if !near.UsesRoutes() || !from.IsValid() {
		return nil
	}
	path, err := c.machine.Path(from, to)
	if err != nil {
		return nil
	}
	return &path
}

// checkPairing judges each pair of rails that the daemon's links to a peer would use.
func (c *checker) checkPairing(peer config.Peer, ports *plan.Remote) []peerNote {
	remote := slices.DeleteFunc(slices.Clone(ports.Rails), func(r control.Rail) bool { return r.Spare })
	var names []string
	for _, far := range remote {
		names = append(names, far.Name)
	}
	itHas := "it has " + abbreviate(names)

	links := ports.Links(c.config.Probes, c.self.Name, c.rails, peer)
	var notes, unpaired []peerNote
	for _, near := range c.rails {
		paired := false
		for _, far := range remote {
			joins := func(l plan.Link) bool { return l.ID.SrcRail == near.Name && l.ID.DstRail == far.Name }
			if slices.ContainsFunc(links, joins) {
				paired = true
				notes = append(notes, c.checkPair(peer, near, far)...)
			}
		}
		if !paired && slices.ContainsFunc(c.config.Probes, near.Runs) {
			unpaired = append(unpaired,
				peerNote{Advice, "no rail pairs with " + near.Name, "if it should have one, " + doctorThere, itHas})
		}
	}
	switch {
	case len(links) == 0 && len(unpaired) == 0: // no rail runs a probe
		return []peerNote{answers}
	case len(remote) == 0:
		return []peerNote{{Problem, "the daemon has no usable rail", doctorThere, ""}}
	case len(links) == 0 && len(c.config.Rails) == 0:
		return []peerNote{{Problem, "no rail pairs with one here", "give both nodes a port on one network", itHas}}
	case len(links) == 0:
		return []peerNote{{Problem, "no rail pairs with one here",
			"give rails the same name and transport on both nodes", itHas}}
	case len(notes) == 0 && len(unpaired) == 0:
		return []peerNote{{OK, "the daemon answers, and its rails pair with this node's", "", ""}}
	default:
		return append(notes, unpaired...)
	}
}

func (c *checker) checkPair(peer config.Peer, near plan.Rail, far control.Rail) []peerNote {
	partner := "the rail that pairs with " + near.Name
	source, _ := transport.PairAddresses(near.Info.Addresses, far.Addresses)
	switch layer := near.Info.LinkLayer; {
	case !far.Up:
		return []peerNote{{Problem, partner + " is down", doctorThere, far.Detail}}
	case layer == "" || far.LinkLayer == "":
		return nil
	case layer != far.LinkLayer:
		return []peerNote{{Problem, partner + " is not on " + layer,
			"name the rails in the config, so that like pairs with like", far.LinkLayer}}
	case layer == probe.Ethernet && !source.IsValid():
		return []peerNote{{Problem, partner + " has no address family in common with it",
			"give both an IPv4 or both an IPv6 address", fmt.Sprint(far.Addresses)}}
	default:
		return c.checkPath(peer, near, far)
	}
}

// checkPath reads this host's network as the daemon does when a link fails, so it needs no daemon.
func (c *checker) checkPath(peer config.Peer, near plan.Rail, far control.Rail) []peerNote {
	works := func(l probe.LinkStatus) bool {
		return l.Dst == peer.Name && l.SrcRail == near.Name && l.DstRail == far.Name && l.State == probe.Up
	}
	if near.Transport != probe.TransportVerbs || slices.ContainsFunc(c.status.Links, works) {
		return nil
	}
	own := plan.End{Node: c.self.Name, Rail: near.Describe(), Path: c.path(near, far)}
	other := plan.End{Node: peer.Name, Rail: far}
	own.Address, other.Address = transport.PairAddresses(near.Info.Addresses, far.Addresses)
	fault := plan.Explain(own, other, 0)
	if fault == nil || fault.Cause == "" {
		return nil
	}
	return []peerNote{{Problem, near.Name + " cannot reach its partner", fault.Cause.Remedy(), fault.Detail}}
}
