package plan

import (
	"hash/fnv"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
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

// Partner finds the peer's rail that pairs with a local one, of which there are
// localCount: the one of the same name, or the only one if each node has one.
func Partner(local config.Rail, localCount int, remote []control.Rail) (control.Rail, bool) {
	used := slices.DeleteFunc(slices.Clone(remote), func(r control.Rail) bool { return r.Spare })
	oneEach := localCount == 1 && len(used) == 1
	for _, candidate := range used {
		if candidate.Transport == local.Transport && (candidate.Name == local.Name || oneEach) {
			return candidate, true
		}
	}
	return control.Rail{}, false
}

// CrossPartner finds another of the peer's rails than the one of the same
// name. The same turn gives each local rail a different one.
func CrossPartner(local config.Rail, remote []control.Rail, turn uint64) (control.Rail, bool) {
	unfit := func(r control.Rail) bool { return r.Spare || r.Transport != local.Transport }
	ring := slices.DeleteFunc(slices.Clone(remote), unfit)
	slices.SortFunc(ring, func(a, b control.Rail) int { return strings.Compare(a.Name, b.Name) })
	same := slices.IndexFunc(ring, func(r control.Rail) bool { return r.Name == local.Name })
	switch {
	case same < 0 && len(ring) > 0:
		return ring[turn%uint64(len(ring))], true
	case len(ring) < 2:
		return control.Rail{}, false
	}
	return ring[(same+1+int(turn%uint64(len(ring)-1)))%len(ring)], true
}

// FlowLabel fixes the ECMP route of one path between two rails, whichever end
// asks. Labels from 1 to 16383 each give their own UDP source port.
func FlowLabel(node, rail, peer, peerRail string, path int) uint32 {
	const labels, stride = 16383, 7919 // coprime, so paths never share a label
	ends := Hash(node, rail)%labels + Hash(peer, peerRail)%labels
	return uint32(1 + (ends+uint64(path)*stride)%labels)
}
