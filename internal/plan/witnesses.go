package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// A health check asks so many neighbours, and so many each of the node's probers and targets.
const neighbourWitnesses, peerWitnesses = 8, 4

// Witnesses returns the few nodes that a health check of self asks, however large the fleet is:
// those likeliest to share its leaf switches, and some that probe it or that it probes.
func Witnesses(cfg *config.Config, self config.Peer) []config.Peer {
	isUseless := func(p config.Peer) bool {
		return cfg.InMaintenance(p.Name) || config.SameNode(p.Name, self.Name)
	}
	others := slices.DeleteFunc(slices.Clone(cfg.Peers), isUseless)
	if len(others) <= neighbourWitnesses+2*peerWitnesses {
		return others
	}
	group := slices.DeleteFunc(others, func(p config.Peer) bool { return p.Group != self.Group })
	witnesses := nearestByName(group, self, neighbourWitnesses)
	selection := Select(cfg)
	for _, peers := range [][]config.Peer{selection.Probers(self.Name), selection.Targets(self.Name)} {
		peers = slices.DeleteFunc(peers, func(p config.Peer) bool { return isUseless(p) || slices.Contains(witnesses, p) })
		count := min(peerWitnesses, len(peers))
		for i := range count {
			witnesses = append(witnesses, peers[i*len(peers)/count])
		}
	}
	return witnesses
}

// nearestByName returns the nodes whose names sort next to that of self, on both sides. Racks are numbered in order.
func nearestByName(nodes []config.Peer, self config.Peer, count int) []config.Peer {
	keys := map[string]string{self.Name: sortKey(self.Name)}
	for _, node := range nodes {
		keys[node.Name] = sortKey(node.Name)
	}
	byName := func(a, b config.Peer) int { return cmp.Compare(keys[a.Name], keys[b.Name]) }
	slices.SortFunc(nodes, byName)
	at, _ := slices.BinarySearchFunc(nodes, self, byName)
	first := max(0, min(at-count/2, len(nodes)-count))
	return slices.Clone(nodes[first:min(first+count, len(nodes))])
}

var digits = regexp.MustCompile(`\d+`)

// sortKey puts gpu9 before gpu10.
func sortKey(name string) string {
	const width = 20
	return digits.ReplaceAllStringFunc(name, func(number string) string {
		return strings.Repeat("0", max(0, width-len(number))) + number
	})
}
