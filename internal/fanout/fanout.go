// Package fanout chooses which nodes probe which, from the list of nodes alone.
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
package fanout

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// bridges is how many other groups are sure to probe each group. The ring alone
// may surround a small group with the nodes of one large one.
const bridges = 2

// Node is one member of the fleet. Nodes without a group count as one group.
type Node struct {
	Key   string // hashed to place the node; the same in every list that has it
	Name  string // unique; orders the nodes that share a key
	Group string
}

// Plan is the choice for a whole fleet. It names nodes by their index in the
// list that it was made from, and is safe for concurrent use.
type Plan struct {
	fanout  int
	inside  int // picks reserved for a node's own group
	bridged bool
	ring    []int
	groups  [][]int // in ring order, as are their members
	seats   []seat  // by node
}

// seat is where a node stands.
type seat struct {
	hash    uint64
	onRing  int
	group   int
	inGroup int
}

// New plans for each node to probe fanout others, or all if there are no more.
// The order of nodes has no effect on who probes whom.
func New(nodes []Node, fanout int) *Plan {
	reserved := fanout / 2
	p := &Plan{fanout: fanout, bridged: reserved > bridges, inside: reserved}
	if p.bridged {
		p.inside -= bridges
	}
	p.ring, p.seats = make([]int, len(nodes)), make([]seat, len(nodes))
	for i, node := range nodes {
		p.ring[i], p.seats[i].hash = i, hash(node.Key)
	}
	slices.SortFunc(p.ring, func(a, b int) int {
		return cmp.Or(cmp.Compare(p.seats[a].hash, p.seats[b].hash), cmp.Compare(nodes[a].Name, nodes[b].Name))
	})
	places := groupPlaces(nodes)
	p.groups = make([][]int, len(places))
	for onRing, node := range p.ring {
		s := &p.seats[node]
		s.onRing, s.group = onRing, places[nodes[node].Group]
		s.inGroup = len(p.groups[s.group])
		p.groups[s.group] = append(p.groups[s.group], node)
	}
	return p
}

// groupPlaces numbers the groups in the order of their hashes.
func groupPlaces(nodes []Node) map[string]int {
	type group struct {
		name string
		hash uint64
	}
	var groups []group
	places := map[string]int{}
	for _, node := range nodes {
		if _, seen := places[node.Group]; !seen {
			places[node.Group] = 0
			groups = append(groups, group{node.Group, hash(node.Group)})
		}
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.name, b.name)) })
	for place, g := range groups {
		places[g.name] = place
	}
	return places
}

// hash must never change: nodes of different versions would disagree.
func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// Targets returns the nodes that node probes, in rising order.
func (p *Plan) Targets(node int) []int {
	count := min(p.fanout, len(p.ring)-1)
	targets := p.appendReserved(make([]int, 0, count), node)
	reserved := len(targets)
	slices.Sort(targets)
	for place := p.seats[node].onRing + 1; len(targets) < count; place++ {
		next := around(p.ring, place)
		if _, taken := slices.BinarySearch(targets[:reserved], next); !taken {
			targets = append(targets, next)
		}
	}
	slices.Sort(targets)
	return targets
}

// appendReserved appends the picks that node makes wherever they are on the ring.
func (p *Plan) appendReserved(picks []int, node int) []int {
	s := p.seats[node]
	members := p.groups[s.group]
	for step := 1; step <= min(p.inside, len(members)-1); step++ {
		picks = append(picks, around(members, s.inGroup+step))
	}
	if !p.bridged {
		return picks
	}
	// A group's first member bridges to the last of the next group, and its last
	// to the first of the one after. So no one node carries both bridges, and a
	// node that joins a group takes over at most two of its four ends.
	if len(p.groups) > 1 && s.inGroup == 0 {
		next := around(p.groups, s.group+1)
		picks = append(picks, next[len(next)-1])
	}
	if len(p.groups) > 2 && s.inGroup == len(members)-1 {
		picks = append(picks, around(p.groups, s.group+2)[0])
	}
	return picks
}

// Probers returns the nodes that probe node, in rising order.
func (p *Plan) Probers(node int) []int {
	if p.fanout >= len(p.ring)-1 {
		return p.Targets(node)
	}
	s := p.seats[node]
	var candidates []int
	for step := 1; step <= p.fanout; step++ {
		candidates = append(candidates, around(p.ring, s.onRing-step), around(p.groups[s.group], s.inGroup-step))
	}
	for step := 1; step <= bridges; step++ {
		members := around(p.groups, s.group-step)
		candidates = append(candidates, members[0], members[len(members)-1])
	}
	slices.Sort(candidates)
	return slices.DeleteFunc(slices.Compact(candidates), func(other int) bool { return !slices.Contains(p.Targets(other), node) })
}

// TargetsOfUnlisted returns the nodes that follow key on the ring, in rising
// order, for a node that is not in the list to probe.
func (p *Plan) TargetsOfUnlisted(key string) []int {
	start, _ := slices.BinarySearchFunc(p.ring, hash(key), func(node int, h uint64) int { return cmp.Compare(p.seats[node].hash, h) })
	targets := make([]int, min(p.fanout, len(p.ring)))
	for i := range targets {
		targets[i] = around(p.ring, start+i)
	}
	slices.Sort(targets)
	return targets
}

// around indexes a ring, from either side.
func around[T any](ring []T, place int) T {
	return ring[(place%len(ring)+len(ring))%len(ring)]
}
