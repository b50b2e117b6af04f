package triage

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// graph is a snapshot with numbers in place of names.
type graph struct {
	*api.Snapshot
	nodes     []node
	nodeIndex map[string]int32
	ports     []port
	groups    names
	rails     names
	links     int
	episodes  []episode // report by report
	multipath bool
	members   [][]node // by group, once asked for
}

type node struct {
	api.Node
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
	bundles    []*api.Bundle
	far        [][]int32 // for each bundle, the port that it leads to at each peer, or noPort
	smallest   int       // size of its latency probes
}

const noPort = -1

// route is what the links of all probes between two ports, on one path, share.
// Keys such as this hash several times faster without padding.
type route struct {
	from, to int32
	path     int
}

// episode is one of a report's, with its subject looked up.
type episode struct {
	*api.Episode
	node   int32
	peer   int32       // unless it is the host's
	route  route       // if it is a link's
	bundle *api.Bundle // nil unless it is a link's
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

func newGraph(snapshot *api.Snapshot) *graph {
	g := &graph{Snapshot: snapshot, nodeIndex: make(map[string]int32, len(snapshot.Nodes))}
	g.groups.number("")
	ports, episodes := 0, 0
	for _, listed := range snapshot.Nodes {
		i := g.nodeNamed(listed.Name)
		g.nodes[i].Node, g.nodes[i].group = listed, g.groups.number(listed.Group)
		if listed.Report != nil {
			ports, episodes = ports+len(listed.Report.Rails), episodes+len(listed.Report.Episodes)
		}
	}
	g.ports, g.episodes = make([]port, 0, ports+ports/8), make([]episode, 0, episodes) // silent nodes have ports too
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
		g.nodes, g.nodeIndex[name] = append(g.nodes, node{Node: api.Node{Name: name}}), i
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

func (g *graph) addReport(from int32, report *api.Report) {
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

func (g *graph) addBundle(from int32, bundle *api.Bundle) {
	number := g.portOf(from, g.rails.number(bundle.Rail))
	far := g.farPorts(number, bundle)
	p := &g.ports[number]
	p.bundles, p.far = append(p.bundles, bundle), append(p.far, far)
	if bundle.Kind == probe.Latency && (p.smallest == 0 || bundle.Size < p.smallest) {
		p.smallest = bundle.Size
	}
	g.multipath = g.multipath || bundle.Paths > 1
	for _, to := range far {
		if to != noPort {
			g.links, g.nodes[from].links = g.links+bundle.Paths, g.nodes[from].links+bundle.Paths
		}
	}
}

// farPorts are shared by the bundles of a port that lead to the same rails.
func (g *graph) farPorts(from int32, bundle *api.Bundle) []int32 {
	p := g.ports[from]
	if i := slices.IndexFunc(p.bundles, func(other *api.Bundle) bool {
		return (other.To == nil) == (bundle.To == nil) && slices.Equal(other.To, bundle.To)
	}); i >= 0 {
		return p.far[i]
	}
	far := make([]int32, len(g.nodes[p.node].peers))
	for i, peer := range g.nodes[p.node].peers {
		switch name := bundle.FarRail(i); name {
		case "":
			far[i] = noPort
		case bundle.Rail:
			far[i] = g.portOf(peer, p.rail)
		default:
			far[i] = g.portOf(peer, g.rails.number(name))
		}
	}
	return far
}

// addEpisode drops that of a probe which has since left the config.
func (g *graph) addEpisode(from int32, listed *api.Episode) {
	e := episode{Episode: listed, node: from}
	if listed.Peer != "" {
		e.peer = g.nodeNamed(listed.Peer)
	}
	if listed.Probe != "" {
		near := g.portOf(from, g.rails.number(listed.Rail))
		i := slices.IndexFunc(g.ports[near].bundles, func(b *api.Bundle) bool { return b.Probe == listed.Probe })
		if i < 0 || listed.Peer == "" {
			return
		}
		e.bundle = g.ports[near].bundles[i]
		e.route = route{near, g.portOf(e.peer, g.rails.number(listed.PeerRail)), listed.Path}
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
func (g *graph) describedRail(port int32) *api.Rail {
	if report := g.nodeAt(port).Report; report != nil {
		if i := slices.IndexFunc(report.Rails, func(r api.Rail) bool { return r.Name == g.railAt(port) }); i >= 0 {
			return &report.Rails[i]
		}
	}
	return nil
}

// shows reports whether the links of a bundle can show a symptom.
func (p *port) shows(bundle *api.Bundle, symptom Symptom) bool {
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

// anyOn reports whether a bundle that has a link on a route passes a test.
func (g *graph) anyOn(r route, test func(*api.Bundle) bool) bool {
	p := &g.ports[r.from]
	for b, bundle := range p.bundles {
		if r.path < bundle.Paths && slices.Contains(p.far[b], r.to) && test(bundle) {
			return true
		}
	}
	return false
}
