package triage

import (
	"cmp"
	"math"
)

// level is the size of a part of the fabric. Each is made of those before it.
type level uint32

const (
	pathLevel  level = iota
	cableLevel       // two ports, on every path
	pairLevel        // two nodes, on every rail
	portLevel
	nodeLevel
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
	outbound       // those that start at it, or at the first of a pair
	inbound
	crossing // those that leave a group: its uplinks
)

// cause is a part that could be at fault. By its level, a and b are two ports,
// two nodes, a port, a node, a group and a rail, a group, a rail or nothing.
type cause struct {
	level level
	side  side
	a, b  int32
	path  int
}

func compareCauses(x, y cause) int {
	return cmp.Or(cmp.Compare(x.level, y.level), cmp.Compare(x.side, y.side), cmp.Compare(x.a, y.a), cmp.Compare(x.b, y.b), cmp.Compare(x.path, y.path))
}

func (c cause) on(s side) cause {
	c.side = s
	return c
}

// causesOf appends those of a level that a route passes through.
func (g *graph) causesOf(causes []cause, r route, l level) []cause {
	from, to := &g.ports[r.from], &g.ports[r.to]
	near, far := from.group, to.group
	add := func(c cause, narrowed side) {
		if c.level = l; (l == leafLevel || l == groupLevel) && c.a == noGroup {
			return
		}
		for _, known := range causes { // both ends may lie in it
			if known == c {
				return
			}
		}
		if causes = append(causes, c); narrowed != crossing || near != far {
			causes = append(causes, c.on(narrowed))
		}
	}
	between := func(a, b int32, path int) {
		if from.node <= to.node {
			add(cause{a: a, b: b, path: path}, outbound)
		} else {
			add(cause{a: b, b: a, path: path}, inbound)
		}
	}
	switch l {
	case pathLevel:
		if g.multipath {
			between(r.from, r.to, r.path)
		}
	case cableLevel:
		between(r.from, r.to, 0)
	case pairLevel:
		between(from.node, to.node, 0)
	case portLevel:
		add(cause{a: r.from}, outbound)
		add(cause{a: r.to}, inbound)
	case nodeLevel:
		add(cause{a: from.node}, outbound)
		add(cause{a: to.node}, inbound)
	case leafLevel:
		add(cause{a: near, b: from.rail}, crossing)
		add(cause{a: far, b: to.rail}, crossing)
	case groupLevel:
		add(cause{a: near}, crossing)
		add(cause{a: far}, crossing)
	case planeLevel:
		add(cause{a: from.rail}, crossing)
		add(cause{a: to.rail}, crossing)
	default:
		add(cause{}, crossing)
	}
	return causes
}

func (g *graph) covers(c cause, r route) bool {
	var room [4]cause
	for _, other := range g.causesOf(room[:0], r, c.level) {
		if other == c {
			return true
		}
	}
	return false
}

// Costs are in nats, like the evidence that has to outweigh them.
const (
	baseCost     = 3
	oneWayCost   = 1.5
	crossingCost = 0.5
	// partialCost is for a part that has to be called only partly broken.
	partialCost = 8
	// witnessCredit is for a port that calls itself down, or a node that is dark.
	witnessCredit = 4
)

// cost is what it takes to name a cause: more, the more parts like it there are.
func (g *graph) cost(c cause) float64 {
	nodes, ports, groups, rails := float64(len(g.nodes)), float64(len(g.ports)), float64(len(g.groups.list)), float64(len(g.rails.list))
	peers := min(nodes, 16)
	alike := [levels]float64{ports * peers, ports * peers, nodes * peers, ports, nodes, groups * rails, groups, rails, 1}[c.level]
	return baseCost + math.Log(alike) + [...]float64{0, oneWayCost, oneWayCost, crossingCost}[c.side]
}

// place names a cause as findings do.
func (g *graph) place(c cause) Place {
	switch c.level {
	case pathLevel, cableLevel:
		if c.side == inbound {
			c.a, c.b = c.b, c.a
		}
		place := Place{Scope: ScopePair, Src: g.nodeAt(c.a).Name, Dst: g.nodeAt(c.b).Name, Rail: g.railAt(c.a)}
		if c.level == pathLevel {
			place.Scope, place.Path = ScopePath, new(c.path)
		}
		return place
	case pairLevel:
		if c.side == inbound {
			c.a, c.b = c.b, c.a
		}
		return Place{Scope: ScopePair, Src: g.nodes[c.a].Name, Dst: g.nodes[c.b].Name}
	case portLevel:
		return Place{Scope: ScopeRail, Node: g.nodeAt(c.a).Name, Rail: g.railAt(c.a)}
	case nodeLevel:
		return Place{Scope: ScopeNode, Node: g.nodes[c.a].Name}
	case leafLevel:
		return Place{Scope: ScopeGroup, Group: g.groups.list[c.a], Rail: g.rails.list[c.b]}
	case groupLevel:
		return Place{Scope: ScopeGroup, Group: g.groups.list[c.a]}
	case planeLevel:
		return Place{Scope: ScopeFabric, Rail: g.rails.list[c.a]}
	default:
		return Place{Scope: ScopeFabric}
	}
}
