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
func (c *checker) checkWelcome(peer config.Peer, welcome control.Welcome) []peerNote {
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
	return append(notes, c.checkPairing(peer, welcome.Rails.List)...)
}

// checkPairing judges each pair of rails that the daemon's links to a peer would use.
func (c *checker) checkPairing(peer config.Peer, remote []control.Rail) []peerNote {
	remote = slices.DeleteFunc(slices.Clone(remote), func(r control.Rail) bool { return r.Spare })
	var names []string
	for _, far := range remote {
		names = append(names, far.Name)
	}
	itHas := "it has " + abbreviate(names)

	links := plan.Links(c.config.Probes, c.self.Name, c.rails, peer, remote)
	var notes, unpaired []peerNote
	for _, near := range c.rails {
		paired := false
		for _, far := range remote {
			joins := func(l plan.Link) bool { return l.ID.SrcRail == near.Name && l.ID.DstRail == far.Name }
			if slices.ContainsFunc(links, joins) {
				paired = true
				notes = append(notes, checkPair(near, far)...)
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
	case len(links) == 0:
		return []peerNote{{Problem, "no rail pairs with one here",
			"give rails the same name and transport on both nodes", itHas}}
	case len(notes) == 0 && len(unpaired) == 0:
		return []peerNote{{OK, "the daemon answers, and its rails pair with this node's", "", ""}}
	default:
		return append(notes, unpaired...)
	}
}

func checkPair(near plan.Rail, far control.Rail) []peerNote {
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
		return nil
	}
}
