package api

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Filter chooses links. An empty field allows all.
type Filter struct {
	Rail  string // at the end that probes
	Probe string
	Kind  probe.Kind
}

// Allows reports whether the links of a probe on a rail are chosen.
func (f Filter) Allows(rail, name string, kind probe.Kind) bool {
	return (f.Rail == "" || f.Rail == rail) && (f.Probe == "" || f.Probe == name) && (f.Kind == "" || f.Kind == kind)
}

// Check catches a misspelt name, which would otherwise just hide every link.
func (f Filter) Check(rails, probes []string) error {
	return cmp.Or(checkName("rail", f.Rail, rails), checkName("probe", f.Probe, probes))
}

func checkName(flag, given string, known []string) error {
	if given == "" || len(known) == 0 || slices.Contains(known, given) {
		return nil
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	return fmt.Errorf("--%s: there is no %s %q; choose from %s", flag, flag, given, strings.Join(known, ", "))
}

// Apply narrows a status to the chosen rails and links.
func (f Filter) Apply(status Status) (Status, error) {
	var rails, probes []string
	for _, rail := range status.Rails {
		rails = append(rails, rail.Name)
		for _, p := range rail.Probes {
			probes = append(probes, p.Name)
		}
	}
	status.Rails = where(status.Rails, func(r RailStatus) bool { return f.Rail == "" || r.Name == f.Rail })
	status.Links = where(status.Links, func(l probe.LinkStatus) bool { return f.Allows(l.SrcRail, l.Probe, l.Kind) })
	return status, f.Check(rails, probes)
}

// Abnormal keeps the links that are not up, or have ever failed or stalled.
func Abnormal(links []probe.LinkStatus) []probe.LinkStatus {
	return where(links, func(l probe.LinkStatus) bool {
		return l.State != probe.Up || l.Attempts > 0 && l.Failures+l.Stalls > 0
	})
}

// where returns a copy with the items to keep. It is never nil, which would be null in JSON.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return !keep(item) })
}

// Only narrows a status to the peers among nodes, and to the links to them.
// A node is a name, short or in full, or a peer's control address. The rails
// and problems stay, since they bear on every link. If nodes names nothing but
// the status's own node, by name or by a rail's address or GID, all stays.
func Only(status Status, nodes []string) Status {
	if !slices.ContainsFunc(nodes, func(node string) bool { return !isOwn(status, node) }) {
		return status
	}
	peers := []PeerStatus{}
	kept := make(map[string]bool)
	for _, peer := range status.Peers {
		host, _, err := net.SplitHostPort(peer.Address)
		if err != nil {
			host = peer.Address
		}
		isPeer := func(node string) bool { return sameHost(node, peer.Name) || sameHost(node, host) }
		if slices.ContainsFunc(nodes, isPeer) {
			peers = append(peers, peer)
			kept[peer.Name] = true
		}
	}
	status.Peers = peers
	status.Links = where(status.Links, func(l probe.LinkStatus) bool { return kept[l.Dst] })
	return status
}

func isOwn(status Status, node string) bool {
	return sameHost(node, status.Node) || slices.ContainsFunc(status.Rails, func(rail RailStatus) bool {
		return sameHost(node, rail.Address) || sameHost(node, rail.GID)
	})
}

// sameHost compares addresses by value, and takes a short name for its FQDN. a may be as a job logs it.
func sameHost(a, b string) bool {
	return sameName(canonical(a), canonical(b)) || sameName(parseLoggedName(a).key, canonical(b))
}

func sameName(a, b string) bool {
	return a != "" && (a == b || a == shortName(b) || shortName(a) == b)
}
