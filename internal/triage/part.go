package triage

import (
	"math"
	"slices"
)

// level is the size of a part of the fabric. Each may stand for several of those before it.
type level uint32

const (
	pathLevel     level = iota
	portPairLevel       // two ports, on every path
	pairLevel           // two nodes, on every rail
	portLevel
	nodeLevel
	cableLevel // between two switches
	switchLevel
	leafLevel // a group's ports on one rail
	groupLevel
	planeLevel // every port on one rail
	fabricLevel
	levels
)

// side narrows a part to some of the routes that touch it.
type side uint32

const (
	bothSides side = iota
	outbound       // those that start at it, or at the first of a pair; of a cable, those with packets from its first end
	inbound
	crossing // those that leave a group or a switch: its uplinks
)

// part is something that could be at fault. By its level, a and b are two ports,
// two nodes, a port, a node, a cable, a switch, a group and a rail, a group, a rail or nothing.
type part struct {
	level level
	side  side
	a, b  int32
	path  int
}

// key tells apart the parts of one level.
func (p part) key() uint64 {
	return uint64(p.a)<<38 | uint64(p.b)<<14 | uint64(p.path)<<2 | uint64(p.side)
}

func partOf(l level, key uint64) part {
	return part{
		level: l, a: int32(key >> 38), b: int32(key >> 14 & (1<<24 - 1)),
		path: int(key >> 2 & (1<<12 - 1)), side: side(key & 3),
	}
}

// spansRails reports whether the parts of a level are not confined to one rail.
func (l level) spansRails() bool {
	return l == pairLevel || l == nodeLevel || l == groupLevel || l == fabricLevel
}

func (p part) on(s side) part {
	p.side = s
	return p
}

// partsOf appends those of a level that a route passes through.
func (g *graph) partsOf(parts []part, r route, l level) []part {
	from, to := &g.ports[r.from], &g.ports[r.to]
	near, far := from.group, to.group
	add := func(p part, narrowed side) {
		p.level = l
		if (l == leafLevel || l == groupLevel) && p.a == noGroup {
			return
		}
		if slices.Contains(parts, p) { // both ends may lie in it
			return
		}
		parts = append(parts, p)
		if narrowed != crossing || near != far {
			parts = append(parts, p.on(narrowed))
		}
	}
	between := func(a, b int32, path int) {
		if from.node <= to.node {
			add(part{a: a, b: b, path: path}, outbound)
		} else {
			add(part{a: b, b: a, path: path}, inbound)
		}
	}
	switch l {
	case pathLevel:
		if g.multipath {
			between(r.from, r.to, r.path)
		}
	case portPairLevel:
		between(r.from, r.to, 0)
	case pairLevel:
		between(from.node, to.node, 0)
	case portLevel:
		add(part{a: r.from}, outbound)
		add(part{a: r.to}, inbound)
	case nodeLevel:
		add(part{a: from.node}, outbound)
		add(part{a: to.node}, inbound)
	case cableLevel, switchLevel:
		return g.appendWired(parts, r, l)
	case leafLevel:
		add(part{a: near, b: from.rail}, crossing)
		add(part{a: far, b: to.rail}, crossing)
	case groupLevel:
		add(part{a: near}, crossing)
		add(part{a: far}, crossing)
	case planeLevel:
		add(part{a: from.rail}, crossing)
		add(part{a: to.rail}, crossing)
	default:
		add(part{}, crossing)
	}
	return parts
}

func (g *graph) covers(p part, r route) bool {
	var room [16]part
	return slices.Contains(g.partsOf(room[:0], r, p.level), p)
}

// cost is what it takes to name a part: more, the more parts like it there are, and more for one side of it.
func (g *graph) cost(p part) float64 {
	nodes, ports := float64(len(g.nodes)), float64(len(g.ports))
	groups, rails := float64(len(g.groups.list)), float64(len(g.rails.list))
	peers := min(nodes, 16)
	count := [levels]float64{
		ports * peers, ports * peers, nodes * peers, ports, nodes, float64(len(g.cables)), float64(len(g.switches)),
		groups * rails, groups, rails, 1,
	}[p.level]
	if p.side != bothSides {
		count *= 2
	}
	return namingCost + math.Log(count)
}

// threshold is the score from which a part is a finding. A pair needs twice that of
// others, since a port's fault looks like a pair's until its other routes show it.
func (g *graph) threshold(p part) float64 {
	threshold := g.cost(p) - namingCost + monthlyTests
	if p.level <= pairLevel {
		return 2 * threshold
	}
	return threshold
}

// place names a part as findings do.
func (g *graph) place(p part) Place {
	if p.level > switchLevel {
		if only, isOne := g.sameSwitch(p); isOne {
			p = only
		}
	}
	switch p.level {
	case cableLevel, switchLevel:
		return g.wiredPlace(p)
	case pathLevel, portPairLevel:
		if p.side == inbound {
			p.a, p.b = p.b, p.a
		}
		place := Place{Scope: ScopePair, Src: g.nodeAt(p.a).Name, Dst: g.nodeAt(p.b).Name, Rail: g.railAt(p.a)}
		if p.level == pathLevel {
			place.Scope, place.Path = ScopePath, new(p.path)
		}
		return place
	case pairLevel:
		if p.side == inbound {
			p.a, p.b = p.b, p.a
		}
		return Place{Scope: ScopePair, Src: g.nodes[p.a].Name, Dst: g.nodes[p.b].Name}
	case portLevel:
		return Place{Scope: ScopeRail, Node: g.nodeAt(p.a).Name, Rail: g.railAt(p.a)}
	case nodeLevel:
		return Place{Scope: ScopeNode, Node: g.nodes[p.a].Name}
	case leafLevel:
		return Place{Scope: ScopeGroup, Group: g.groups.list[p.a], Rail: g.rails.list[p.b]}
	case groupLevel:
		return Place{Scope: ScopeGroup, Group: g.groups.list[p.a]}
	case planeLevel:
		return Place{Scope: ScopeFabric, Rail: g.rails.list[p.a]}
	default:
		return Place{Scope: ScopeFabric}
	}
}
