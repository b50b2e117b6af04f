package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// bridges is how many other groups are sure to probe each group. The ring alone
// may surround a small group with the nodes of one large one.
const bridges = 2

// fanout chooses which nodes probe which, from the list of nodes alone. It names
// nodes by their index in that list. Nodes without a group count as one group.
//
// Nodes stand on a ring in the order of their hashes, and groups on another.
// With a fan-out of F, a node first makes at most F/2 reserved picks: the next
// members of its own group, and any bridge to another group that falls to it.
// It then takes the nodes that follow it on the ring until it has F.
//
// So every node probes the F/2 that follow it, which connects the fleet and
// gives each node F/2 probers. None is reached from more than F places back,
// nor by more than F/2 reserved picks. A new node brings F pairs of its own, and
// makes others swap one target for another at most 3F/2 times: 4F pairs in all.
type fanout struct {
	width     int // F, the number of nodes that each one probes
	inside    int // picks reserved for a node's own group
	bridged   bool
	ring      []int
	groups    [][]int    // in ring order, as are their members
	positions []position // by node
}

// position is where a node stands on the ring and in its group.
type position struct {
	hash    uint64
	onRing  int
	group   int
	inGroup int
}

// newFanout plans for each node to probe width others, or all if there are no more.
// The order of nodes has no effect on who probes whom.
func newFanout(nodes []config.Peer, width int) *fanout {
	reserved := width / 2
	f := &fanout{
		width: width, inside: reserved, bridged: reserved > bridges,
		ring: make([]int, len(nodes)), positions: make([]position, len(nodes)),
	}
	if f.bridged {
		f.inside -= bridges
	}
	// The short name places a node, since every list has it. The full name breaks ties.
	fullNames := make([]string, len(nodes))
	for i, node := range nodes {
		short, full := config.CanonicalNames(node.Name)
		fullNames[i] = full
		f.ring[i] = i
		f.positions[i].hash = ringHash(short)
	}
	slices.SortFunc(f.ring, func(a, b int) int {
		return cmp.Or(cmp.Compare(f.positions[a].hash, f.positions[b].hash), cmp.Compare(fullNames[a], fullNames[b]))
	})
	members, hashes := map[string][]int{}, map[string]uint64{} // by group
	for onRing, node := range f.ring {
		group := nodes[node].Group
		f.positions[node].onRing = onRing
		members[group] = append(members[group], node)
		hashes[group] = ringHash(group)
	}
	byHash := func(a, b string) int { return cmp.Or(cmp.Compare(hashes[a], hashes[b]), cmp.Compare(a, b)) }
	for number, group := range slices.SortedFunc(maps.Keys(members), byHash) {
		f.groups = append(f.groups, members[group])
		for inGroup, node := range members[group] {
			f.positions[node].group = number
			f.positions[node].inGroup = inGroup
		}
	}
	return f
}

// ringHash must never change: nodes of different versions would disagree.
func ringHash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// targets returns the nodes that node probes, in rising order.
func (f *fanout) targets(node int) []int {
	count := min(f.width, len(f.ring)-1)
	picks := f.appendReserved(make([]int, 0, count), node)
	reserved := len(picks)
	slices.Sort(picks)
	for place := f.positions[node].onRing + 1; len(picks) < count; place++ {
		next := around(f.ring, place)
		if _, taken := slices.BinarySearch(picks[:reserved], next); !taken {
			picks = append(picks, next)
		}
	}
	slices.Sort(picks)
	return picks
}

// appendReserved appends the picks that node makes wherever they are on the ring.
func (f *fanout) appendReserved(picks []int, node int) []int {
	at := f.positions[node]
	members := f.groups[at.group]
	for step := 1; step <= min(f.inside, len(members)-1); step++ {
		picks = append(picks, around(members, at.inGroup+step))
	}
	if !f.bridged {
		return picks
	}
	// A group's first member bridges to the last of the next group, and its last
	// to the first of the one after. So no one node carries both bridges, and a
	// node that joins a group takes over at most two of its four ends.
	if len(f.groups) > 1 && at.inGroup == 0 {
		next := around(f.groups, at.group+1)
		picks = append(picks, next[len(next)-1])
	}
	if len(f.groups) > 2 && at.inGroup == len(members)-1 {
		picks = append(picks, around(f.groups, at.group+2)[0])
	}
	return picks
}

// probers returns the nodes that probe node, in rising order.
func (f *fanout) probers(node int) []int {
	if f.width >= len(f.ring)-1 {
		return f.targets(node)
	}
	at := f.positions[node]
	var candidates []int
	for step := 1; step <= f.width; step++ {
		candidates = append(candidates, around(f.ring, at.onRing-step), around(f.groups[at.group], at.inGroup-step))
	}
	for step := 1; step <= bridges; step++ {
		members := around(f.groups, at.group-step)
		candidates = append(candidates, members[0], members[len(members)-1])
	}
	slices.Sort(candidates)
	probesOthers := func(candidate int) bool { return !slices.Contains(f.targets(candidate), node) }
	return slices.DeleteFunc(slices.Compact(candidates), probesOthers)
}

// targetsOfUnlisted returns the nodes that follow name on the ring, in rising
// order, for a node that is not in the list to probe.
func (f *fanout) targetsOfUnlisted(name string) []int {
	short, _ := config.CanonicalNames(name)
	byHash := func(node int, hash uint64) int { return cmp.Compare(f.positions[node].hash, hash) }
	start, _ := slices.BinarySearchFunc(f.ring, ringHash(short), byHash)
	targets := make([]int, min(f.width, len(f.ring)))
	for i := range targets {
		targets[i] = around(f.ring, start+i)
	}
	slices.Sort(targets)
	return targets
}

// around indexes a ring, from either side.
func around[T any](ring []T, place int) T {
	return ring[(place%len(ring)+len(ring))%len(ring)]
}
