package doctor

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

var answers = peerNote{level: OK, what: "the daemon answers"}

// compare judges what a peer says of itself.
func (e *exam) compare(peer config.Peer, welcome control.Welcome) []peerNote {
	var notes []peerNote
	switch {
	case peer.Name == e.self.Name: // whose rails have been judged
		return []peerNote{answers}
	case config.SameNode(welcome.Node, peer.Name):
	case config.SameNode(welcome.Node, e.self.Name):
		return []peerNote{{level: Problem, what: "a daemon with this node's own name answers", remedy: "correct the peer's address, or `node` in one of the configs"}}
	default:
		notes = append(notes, peerNote{Advice, "the daemon goes by another name, so its metrics will not join this node's", "check the address, or set `node` there", welcome.Node})
	}

	return append(notes, e.compareRails(peer, welcome.Rails.List)...)
}

// compareRails pairs the rails as the daemon would.
func (e *exam) compareRails(peer config.Peer, remote []control.Rail) []peerNote {
	var used []string
	for _, r := range remote {
		if !r.Unused {
			used = append(used, r.Name)
		}
	}
	var notes, alone []peerNote
	probed, has := 0, "it has "+some(used)
	for _, near := range e.rails {
		if len(e.probesOn(near.Rail)) == 0 {
			continue
		}
		partners := e.partners(near, peer, remote)
		if probed++; len(partners) == 0 {
			alone = append(alone, peerNote{Advice, "no rail pairs with " + near.Name, "if it should have one, " + doctorThere, has})
		}
		for _, far := range partners {
			notes = append(notes, comparePair(near, far)...)
		}
	}
	switch {
	case probed == 0:
		return []peerNote{answers}
	case len(used) == 0:
		return []peerNote{{level: Problem, what: "the daemon has no usable rail", remedy: doctorThere}}
	case len(alone) == probed:
		return []peerNote{{Problem, "no rail pairs with one here", "give rails the same name and transport on both nodes", has}}
	case len(notes)+len(alone) == 0:
		return []peerNote{{level: OK, what: "the daemon answers, and its rails pair with this node's"}}
	default:
		return append(notes, alone...)
	}
}

// partners returns the peer's rails that a local one probes.
func (e *exam) partners(near rail, peer config.Peer, remote []control.Rail) []control.Rail {
	var partners []control.Rail
	for _, p := range e.probesOn(near.Rail) {
		far, paired := plan.Partner(near.Rail, len(e.rails), remote)
		if p.CrossRail {
			far, paired = plan.CrossPartner(near.Rail, remote, plan.Hash(e.self.Name, peer.Name))
		}
		if paired && !slices.ContainsFunc(partners, func(r control.Rail) bool { return r.Name == far.Name }) {
			partners = append(partners, far)
		}
	}
	return partners
}

func comparePair(near rail, far control.Rail) []peerNote {
	partner, ours := "the rail that pairs with "+near.Name, near.info
	from, _ := transport.PairAddresses(ours.Addresses, far.Addresses)
	switch {
	case !far.Up:
		return []peerNote{{Problem, partner + " is down", doctorThere, far.Detail}}
	case ours.LinkLayer == "" || far.LinkLayer == "":
		return nil
	case ours.LinkLayer != far.LinkLayer:
		return []peerNote{{Problem, partner + " is not on " + ours.LinkLayer, "name the rails in the config, so that like pairs with like", far.LinkLayer}}
	case ours.LinkLayer == transport.Ethernet && !from.IsValid():
		return []peerNote{{Problem, partner + " has no address family in common with it", "give both an IPv4 or both an IPv6 address", fmt.Sprint(far.Addresses)}}
	default:
		return nil
	}
}
