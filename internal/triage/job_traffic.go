package triage

import (
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// contact is how far a finding is known to touch a job's packets.
type contact int

const (
	noContact contact = iota
	possibleContact
	sureContact
)

// jobTraffic is the packets between two sets of ports. Which of them really talk, and over which paths, is not known.
type jobTraffic struct {
	*graph
	nodes map[string]bool
	ends  [2][]int32
	atEnd [2]map[int32]bool
	// routes has the probed ones, and enough others to leave each port, switch and group that the packets leave.
	routes []route
	leaves []int32 // each port's first switch, or noSwitch
}

func (g *graph) newJobTraffic(nodes []string, near, far []int32) *jobTraffic {
	t := &jobTraffic{graph: g, nodes: map[string]bool{}, ends: [2][]int32{near, far}, leaves: g.firstSwitches()}
	for _, name := range nodes {
		t.nodes[name] = true
	}
	for i, ports := range t.ends {
		t.atEnd[i] = map[int32]bool{}
		for _, port := range ports {
			t.atEnd[i][port], t.nodes[g.nodeAt(port).Name] = true, true
		}
	}
	t.addRoutes(near, far)
	if !slices.Equal(near, far) {
		t.addRoutes(far, near)
	}
	return t
}

func (g *graph) firstSwitches() []int32 {
	leaves := make([]int32, len(g.ports))
	for i := range g.ports {
		leaves[i] = g.ports[i].plugged
	}
	for _, w := range g.ways {
		leaves[w.from] = w.switches[0]
	}
	return leaves
}

func (t *jobTraffic) addRoutes(from, to []int32) {
	// Of the ports of a rail, two on different nodes, in different groups and on different switches stand for all.
	samples := map[int32][]int32{}
	places := []func(int32) int32{
		func(port int32) int32 { return t.ports[port].node },
		func(port int32) int32 { return t.ports[port].group },
		func(port int32) int32 { return t.leaves[port] },
	}
	for _, placeOf := range places {
		seen := map[int32][]int32{}
		for _, port := range to {
			if rail := t.ports[port].rail; len(seen[rail]) < 2 && !slices.Contains(seen[rail], placeOf(port)) {
				seen[rail], samples[rail] = append(seen[rail], placeOf(port)), append(samples[rail], port)
			}
		}
	}
	for _, port := range from {
		partners := samples[t.ports[port].rail]
		if len(to) == 1 { // a log may name ports of two rails
			partners = to
		}
		for _, far := range partners {
			if r := (route{from: port, to: far}); t.carries(r) {
				t.routes = append(t.routes, r)
			}
		}
		for i, b := range t.ports[port].bundles {
			if !t.ports[port].shows(b, Down) {
				continue
			}
			t.eachLink(port, i, func(r route) {
				if t.carries(r) {
					t.routes = append(t.routes, r)
				}
			})
		}
	}
}

func (t *jobTraffic) carries(r route) bool {
	joinsEnds := t.atEnd[0][r.from] && t.atEnd[1][r.to] || t.atEnd[1][r.from] && t.atEnd[0][r.to]
	return joinsEnds && t.ports[r.from].node != t.ports[r.to].node
}

func (t *jobTraffic) contact(f *finding) contact {
	e := f.explained
	if e == nil {
		if t.bearsOn(f.Place, t.nodes) {
			return possibleContact
		}
		return noContact
	}
	if slices.ContainsFunc(e.observations, func(o *observation) bool { return t.carries(o.route) }) {
		return sureContact
	}
	isOwn := e.level == portLevel && (t.atEnd[0][e.a] || t.atEnd[1][e.a]) ||
		e.level == nodeLevel && t.nodes[t.graph.nodes[e.a].Name]
	// A large job has very many routes, so they are searched only for a part that may be on one.
	isCovered := (isOwn || e.level > nodeLevel) &&
		slices.ContainsFunc(t.routes, func(r route) bool { return t.covers(e.part, r) })
	isWhole := e.share() >= whole && e.level != fabricLevel || e.level == cableLevel
	mayBeOwn := func(p Place) bool { return p.Src == "" && t.bearsOn(p, t.nodes) }
	switch {
	case isOwn && (isCovered || len(t.ends[0]) == 0 || len(t.ends[1]) == 0):
		return sureContact
	case isCovered && isWhole && len(f.Alternatives) == 0:
		return sureContact
	case isOwn, isCovered, t.mayCross(e.part), slices.ContainsFunc(f.Alternatives, mayBeOwn):
		return possibleContact
	}
	return noContact
}

// mayCross reports whether a path that no probe takes may lead the packets over a cable or a switch.
func (t *jobTraffic) mayCross(p part) bool {
	var switches []int32
	var rail int32
	switch p.level {
	case cableLevel:
		switches, rail = []int32{t.cables[p.a].ends[0].at, t.cables[p.a].ends[1].at}, t.cables[p.a].rail
	case switchLevel:
		switches, rail = []int32{p.a}, t.switches[p.a].rail
	default:
		return false
	}
	return slices.ContainsFunc(t.routes, func(r route) bool {
		near, far := t.leaves[r.from], t.leaves[r.to]
		isOtherLeaf := func(at int32) bool { return t.switches[at].tier == 0 && at != near && at != far }
		onRail := rail < 0 || rail == t.ports[r.from].rail || rail == t.ports[r.to].rail
		return onRail && (near == noSwitch || far == noSwitch || near != far && !slices.ContainsFunc(switches, isOtherLeaf))
	})
}

func (g *graph) portsOfNodes(names []string) (ports []int32) {
	for _, name := range names {
		if i, known := g.nodeIndex[name]; known {
			ports = append(ports, g.nodes[i].ports...)
		}
	}
	return ports
}

// portsAt returns the ports that an end may be. One whose host is not named is on any of the job's nodes.
// The address of a socket says nothing of the port, even if it is a port's.
func (g *graph) portsAt(end JobEnd, nodes []string) (ports []int32) {
	if named := *g.Snapshot; end.Port != "" && named.SetFocus([]string{end.Port}) == nil {
		for _, p := range named.Placed {
			if port := g.knownPort(p.Node, p.Rail); port != noPort {
				ports = append(ports, port)
			}
		}
	}
	if len(ports) == 1 || len(ports) > 1 && end.Host == "" {
		return ports
	}
	if end.Host != "" {
		nodes = []string{end.Host}
	}
	nodes, _ = g.Find(nodes)
	return slices.DeleteFunc(g.portsOfNodes(nodes), func(port int32) bool {
		rail := g.ports[port].described
		return end.Device != "" && (rail == nil || !strings.EqualFold(rail.Device, end.Device))
	})
}

// facing narrows the ports that one end may be to those on the rail of the other end, if that is known.
func (g *graph) facing(ports, others []int32) []int32 {
	if len(others) != 1 {
		return ports
	}
	onRail := slices.DeleteFunc(slices.Clone(ports), func(p int32) bool { return g.ports[p].rail != g.ports[others[0]].rail })
	if len(onRail) == 0 {
		return ports
	}
	return onRail
}

// describe names the ends, as in "between gpu1 rail0 and gpu2".
func (t *jobTraffic) describe() string {
	var names []string
	for _, ports := range t.ends {
		var nodes []string
		for _, port := range ports {
			nodes = append(nodes, t.nodeAt(port).Name)
		}
		switch nodes = slices.Compact(nodes); {
		case len(ports) == 1:
			names = append(names, nodes[0]+" "+t.railAt(ports[0]))
		case len(nodes) == 1:
			names = append(names, nodes[0])
		case len(nodes) > 1:
			names = append(names, "one of "+format.Plural(len(nodes), "node"))
		}
	}
	if len(names) == 2 {
		return "between " + names[0] + " and " + names[1]
	}
	return "at " + strings.Join(names, "")
}
