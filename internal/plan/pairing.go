package plan

import (
	"hash/fnv"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

// Hash is the same for the same words in every process and release.
func Hash(words ...string) uint64 {
	hash := fnv.New64a()
	for _, word := range words {
		_, _ = hash.Write(append([]byte(word), 0)) // never fails
	}
	// Names differ in their last letters, which FNV leaves poorly mixed.
	sum := hash.Sum64()
	sum = (sum ^ sum>>32) * 0x9e3779b97f4a7c15
	return sum ^ sum>>29
}

// crossPartner finds another of the peer's rails than the local one's partner, or "".
// The same turn gives each local rail a different one.
func crossPartner(local Rail, remote []control.Rail, pairs []Pair, turn uint64) string {
	own := local.Name
	// Where names do not say which ports belong together, one without a partner may be on any network.
	onlyPaired := local.Discovered && slices.ContainsFunc(pairs, func(p Pair) bool { return p.Near != p.Far })
	if onlyPaired {
		own = Partner(pairs, local.Name)
	}
	var ring []string
	for _, r := range remote {
		isPaired := slices.ContainsFunc(pairs, func(p Pair) bool { return p.Far == r.Name })
		if !r.Spare && r.Transport == local.Transport && (isPaired || !onlyPaired) {
			ring = append(ring, r.Name)
		}
	}
	slices.Sort(ring)
	switch same := slices.Index(ring, own); {
	case same < 0 && len(ring) > 0 && !onlyPaired:
		return ring[turn%uint64(len(ring))]
	case same < 0, len(ring) < 2:
		return ""
	default:
		return ring[(same+1+int(turn%uint64(len(ring)-1)))%len(ring)]
	}
}

// FlowLabel fixes the ECMP route of one path between two rails, whichever end
// asks. Labels from 1 to 16383 each give their own UDP source port.
func FlowLabel(node, rail, peer, peerRail string, path int) uint32 {
	const labels, stride = 16383, 7919 // coprime, so paths never share a label
	ends := Hash(node, rail)%labels + Hash(peer, peerRail)%labels
	return uint32(1 + (ends+uint64(path)*stride)%labels)
}
