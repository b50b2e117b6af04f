package triage

import "github.com/rdmaprobed/rdmaprobed/internal/api"

// exposure counts the trials that each part has for a symptom: its routes, or for loss
// their attempts in a second. Only routes whose source gave a complete report count.
type exposure struct {
	*graph
	symptom Symptom
	traffic []traffic   // by port
	leaves  [][]traffic // by group and rail, once asked for
	// wired has the trials of each side of each cable and switch, once asked for.
	wired [levels][][4]float64
}

// traffic has each count for routes inside a group, and for those across.
type traffic struct {
	out, in [2]float64
	level   [2]float64 // of out, those that stay on their rail
	// Of out, these end on the same port, and on the same node. Only a lone node has any.
	toPort, toNode float64
}

func (g *graph) newExposure(symptom Symptom) *exposure {
	e := &exposure{graph: g, symptom: symptom, traffic: make([]traffic, len(g.ports))}
	for from := range int32(len(g.ports)) {
		e.routesFrom(from, anyPeer, e.count)
	}
	return e
}

// seesLoss is false for a probe whose stall threshold is so high that a resent sample is no stall.
func seesLoss(b *api.Bundle) bool { return b.Stall <= b.Resend }

func (e *exposure) count(r route, trials float64) {
	from, to, across := &e.ports[r.from], &e.ports[r.to], 0
	if from.group != to.group {
		across = 1
	}
	e.traffic[r.from].out[across] += trials
	e.traffic[r.to].in[across] += trials
	if from.rail == to.rail {
		e.traffic[r.from].level[across] += trials
	}
	if from == to {
		e.traffic[r.from].toPort += trials
	}
	if from.node == to.node {
		e.traffic[r.from].toNode += trials
	}
}

const anyPeer = -1

// routesFrom visits the routes from a port to a node. For loss a route may come
// more than once, with a share of its trials each time.
func (e *exposure) routesFrom(from, to int32, visit func(r route, trials float64)) {
	p, n := &e.ports[from], e.nodeAt(from)
	if !n.isComplete() {
		return
	}
	for b, bundle := range p.bundles {
		if !p.shows(bundle, e.symptom) {
			continue
		}
		trials := 1.0
		if e.symptom == Loss {
			trials = float64(bundle.PerSecond)
		}
		for i, far := range p.far[b] {
			if far == noPort || to != anyPeer && n.peers[i] != to {
				continue
			}
			for path := e.pathsVisited(p, b, i); path < bundle.Paths; path++ {
				visit(route{from, far, path}, trials)
			}
		}
	}
}

// pathsVisited is how many of a bundle's paths to a peer the bundles before it have stood for.
func (e *exposure) pathsVisited(p *port, bundle, peer int) (paths int) {
	for b, earlier := range p.bundles[:bundle] {
		if e.symptom != Loss && p.shows(earlier, e.symptom) && p.far[b][peer] == p.far[bundle][peer] {
			paths = max(paths, earlier.Paths)
		}
	}
	return paths
}

func (e *exposure) of(p part) float64 {
	if p.level <= pairLevel {
		return e.between(p)
	}
	return e.through(p)
}

func (e *exposure) between(c part) (total float64) {
	ends := [...]int32{c.a, c.b}
	if c.level < pairLevel {
		ends = [...]int32{e.ports[c.a].node, e.ports[c.b].node}
	}
	for i, end := range ends {
		if i > 0 && end == ends[0] {
			break
		}
		for _, from := range e.nodes[end].ports {
			if c.level < pairLevel && from != c.a && from != c.b {
				continue
			}
			e.routesFrom(from, ends[1-i], func(r route, trials float64) {
				if e.covers(c, r) {
					total += trials
				}
			})
		}
	}
	return total
}

func (e *exposure) through(c part) (total float64) {
	switch c.level {
	case portLevel:
		return e.traffic[c.a].touching(c)
	case nodeLevel:
		for _, p := range e.nodes[c.a].ports {
			total += e.traffic[p].touching(c)
		}
		return total
	case cableLevel, switchLevel:
		return e.sumWired(c.level)[c.a][c.side]
	}
	add := func(byRail []traffic) {
		for rail := range int32(len(byRail)) {
			if (c.level != leafLevel || rail == c.b) && (c.level != planeLevel || rail == c.a) {
				total += byRail[rail].touching(c)
			}
		}
	}
	if leaves := e.sumLeaves(); c.level <= groupLevel {
		add(leaves[c.a])
	} else {
		for _, byRail := range leaves {
			add(byRail)
		}
	}
	return total
}

func (e *exposure) sumWired(l level) [][4]float64 {
	if e.wired[l] != nil {
		return e.wired[l]
	}
	sums := make([][4]float64, max(len(e.cables), len(e.switches)))
	var room [16]part
	for from := range int32(len(e.ports)) {
		e.routesFrom(from, anyPeer, func(r route, trials float64) {
			for _, p := range e.appendWired(room[:0], r, l) {
				sums[p.a][p.side] += trials
			}
		})
	}
	e.wired[l] = sums
	return sums
}

func (e *exposure) sumLeaves() [][]traffic {
	if e.leaves != nil {
		return e.leaves
	}
	e.leaves = make([][]traffic, len(e.groups.list))
	for i, t := range e.traffic {
		p := &e.ports[i]
		if missing := int(p.rail) + 1 - len(e.leaves[p.group]); missing > 0 {
			e.leaves[p.group] = append(e.leaves[p.group], make([]traffic, missing)...)
		}
		sum := &e.leaves[p.group][p.rail]
		for across := range 2 {
			sum.out[across] += t.out[across]
			sum.in[across] += t.in[across]
			sum.level[across] += t.level[across]
		}
	}
	return e.leaves
}

// touching is a port's share of the routes through a part that contains it. A
// route with both ends in the part counts at its start.
func (t *traffic) touching(c part) float64 {
	switch c.side {
	case outbound:
		return t.out[0] + t.out[1]
	case inbound:
		return t.in[0] + t.in[1]
	}
	inside, across := t.out[0]+t.in[0], t.out[1]+t.in[1]
	switch c.level {
	case portLevel:
		inside -= t.toPort
	case nodeLevel:
		inside -= t.toNode
	case leafLevel:
		inside -= t.level[0]
	case groupLevel:
		inside = t.out[0]
	case planeLevel:
		inside, across = inside-t.level[0], across-t.level[1]
	case fabricLevel:
		inside, across = t.out[0], t.out[1]
	}
	if c.side == crossing {
		return across
	}
	return inside + across
}
