package triage

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/fleet"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// graph is a snapshot with numbers in place of names.
type graph struct {
	*fleet.Snapshot
	nodes     []node
	nodeIndex map[string]int32
	ports     []port
	groups    names
	rails     names
	links     int
	episodes  []episode
	multipath bool
	members   [][]node // by group, once asked for
}

type node struct {
	fleet.Node
	group   int32
	ports   []int32
	rails   []int32 // of each port
	peers   []int32 // as its report lists them
	probers []int32 // that have reported
	links   int
}

// port is one rail of one node.
type port struct {
	node, rail int32
	group      int32 // its node's
	bundles    []*fleet.Bundle
	smallest   int // size of its latency probes
}

// route is what the links of all probes between two ports, on one path, share.
type route struct{ from, to, path int32 }

// episode is one of a report's, with its subject looked up.
type episode struct {
	*fleet.Episode
	node   int32
	peer   int32         // unless it is the host's
	route  route         // if it is a link's
	bundle *fleet.Bundle // nil unless it is a link's
}

type names struct {
	list  []string
	index map[string]int32
}

func (n *names) number(name string) int32 {
	i, known := n.index[name]
	if !known {
		if n.index == nil {
			n.index = map[string]int32{}
		}
		i = int32(len(n.list))
		n.list, n.index[name] = append(n.list, name), i
	}
	return i
}

const noGroup = 0

func newGraph(snapshot *fleet.Snapshot) *graph {
	g := &graph{Snapshot: snapshot, nodeIndex: make(map[string]int32, len(snapshot.Nodes))}
	g.groups.number("")
	for _, listed := range snapshot.Nodes {
		i := g.nodeNamed(listed.Name)
		g.nodes[i].Node, g.nodes[i].group = listed, g.groups.number(listed.Group)
	}
	for i := range int32(len(g.nodes)) {
		if g.nodes[i].Report != nil {
			g.addReport(i, g.nodes[i].Report)
		}
	}
	return g
}

// nodeNamed adds a node that a report knows and the gatherer's list lacks.
func (g *graph) nodeNamed(name string) int32 {
	i, known := g.nodeIndex[name]
	if !known {
		i = int32(len(g.nodes))
		g.nodes, g.nodeIndex[name] = append(g.nodes, node{Node: fleet.Node{Name: name}}), i
	}
	return i
}

func (g *graph) portOf(node, rail int32) int32 {
	n := &g.nodes[node]
	if i := slices.Index(n.rails, rail); i >= 0 {
		return n.ports[i]
	}
	p := int32(len(g.ports))
	g.ports, n.ports, n.rails = append(g.ports, port{node: node, rail: rail, group: n.group}), append(n.ports, p), append(n.rails, rail)
	return p
}

func (g *graph) addReport(from int32, report *fleet.Report) {
	for _, listed := range report.Peers {
		peer := g.nodeNamed(listed.Name)
		g.nodes[from].peers = append(g.nodes[from].peers, peer)
		g.nodes[peer].probers = append(g.nodes[peer].probers, from)
	}
	for _, rail := range report.Rails {
		g.portOf(from, g.rails.number(rail.Name))
	}
	for i := range report.Bundles {
		g.addBundle(from, &report.Bundles[i])
	}
	for i := range report.Episodes {
		g.addEpisode(from, &report.Episodes[i])
	}
}

func (g *graph) addBundle(from int32, bundle *fleet.Bundle) {
	number := g.portOf(from, g.rails.number(bundle.Rail))
	p := &g.ports[number]
	known := slices.ContainsFunc(p.bundles, func(other *fleet.Bundle) bool { return slices.Equal(other.To, bundle.To) })
	p.bundles = append(p.bundles, bundle)
	if bundle.Kind == probe.Latency && (p.smallest == 0 || bundle.Size < p.smallest) {
		p.smallest = bundle.Size
	}
	g.multipath = g.multipath || bundle.Paths > 1
	for i := range g.nodes[from].peers {
		if bundle.FarRail(i) != "" {
			g.links, g.nodes[from].links = g.links+bundle.Paths, g.nodes[from].links+bundle.Paths
			if !known {
				g.farPort(number, bundle, i)
			}
		}
	}
}

// farPort is where a bundle of a port leads at its node's peer of that index.
func (g *graph) farPort(from int32, bundle *fleet.Bundle, peer int) int32 {
	rail := g.ports[from].rail
	if bundle.To != nil {
		rail = g.rails.number(bundle.To[peer])
	}
	return g.portOf(g.nodes[g.ports[from].node].peers[peer], rail)
}

// addEpisode drops that of a probe which has since left the config.
func (g *graph) addEpisode(from int32, listed *fleet.Episode) {
	e := episode{Episode: listed, node: from}
	if listed.Peer != "" {
		e.peer = g.nodeNamed(listed.Peer)
	}
	if listed.Probe != "" {
		near := g.portOf(from, g.rails.number(listed.Rail))
		i := slices.IndexFunc(g.ports[near].bundles, func(b *fleet.Bundle) bool { return b.Probe == listed.Probe })
		if i < 0 || listed.Peer == "" {
			return
		}
		e.bundle = g.ports[near].bundles[i]
		e.route = route{near, g.portOf(e.peer, g.rails.number(listed.PeerRail)), int32(listed.Path)}
	}
	g.episodes = append(g.episodes, e)
}

func (g *graph) membersOf(group int32) []node {
	if g.members == nil {
		g.members = make([][]node, len(g.groups.list))
		for _, n := range g.nodes {
			g.members[n.group] = append(g.members[n.group], n)
		}
	}
	return g.members[group]
}

func (g *graph) nodeAt(port int32) *node { return &g.nodes[g.ports[port].node] }

func (g *graph) railAt(port int32) string { return g.rails.list[g.ports[port].rail] }

func (g *graph) crosses(r route) bool { return g.ports[r.from].group != g.ports[r.to].group }

// describedRail is what a port's own node says of it, or nil.
func (g *graph) describedRail(port int32) *fleet.Rail {
	if report := g.nodeAt(port).Report; report != nil {
		if i := slices.IndexFunc(report.Rails, func(r fleet.Rail) bool { return r.Name == g.railAt(port) }); i >= 0 {
			return &report.Rails[i]
		}
	}
	return nil
}

// shows reports whether the links of a bundle can show a symptom.
func (p *port) shows(bundle *fleet.Bundle, symptom Symptom) bool {
	switch symptom {
	case Bandwidth:
		return bundle.Kind == probe.Bandwidth
	case CM:
		return bundle.Kind == probe.CM
	case LargeOnly:
		return bundle.Kind == probe.Latency && bundle.Size > p.smallest
	default:
		return bundle.Kind == probe.Latency
	}
}

// bundlesOn returns those that have a link on a route.
func (g *graph) bundlesOn(r route) (bundles []*fleet.Bundle) {
	peer := slices.Index(g.nodeAt(r.from).peers, g.ports[r.to].node)
	for _, bundle := range g.ports[r.from].bundles {
		if peer >= 0 && bundle.FarRail(peer) == g.railAt(r.to) && int(r.path) < bundle.Paths {
			bundles = append(bundles, bundle)
		}
	}
	return bundles
}
