package triage

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// graph is a snapshot with numbers in place of names.
type graph struct {
	*api.Snapshot
	wiring
	nodes     []node
	nodeIndex map[string]int32
	ports     []port
	groups    names
	rails     names
	links     int
	longLossy int // episodes that list only some of their stalls
	// oldestReport is how many seconds before the snapshot the first report was made.
	oldestReport float64
	// These spare work in a fleet that has none of it.
	multipath, mixedSpeeds, anyHeldUp bool
	members                           [][]node // by group, once asked for
}

type node struct {
	api.Node
	group   int32
	ports   []int32
	rails   []int32 // the name of each port
	peers   []int32 // as its report lists them
	probers []int32 // that have reported
	watched []span  // when it has a record, in order
	// orphans are when links that its report does not describe were at fault.
	orphans []span
	// episodes are those of its report's links. The rest are filed under what they are about.
	episodes []episode
	own      map[api.State][]*episode // of its host
	calling  bool                     // its daemon is seen to run, by a connection that it made
	missed   []*episode               // of its probers' control connections
}

// port is one rail of one node.
type port struct {
	node int32
	// name is its node's for it, and rail is that of most ports on its network.
	name, rail int32
	group      int32 // its node's
	plugged    int32 // its switch, or noSwitch
	bundles    []*api.Bundle
	far        [][]int32 // for each bundle, the port that it leads to at each peer, or noPort
	smallest   int       // size of its latency probes
	described  *api.Rail // by its own node, or nil
	own        map[api.State][]*episode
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
	span
	node   int32       // that reported it
	route  route       // if it is a link's
	bundle *api.Bundle // nil unless it is a link's
	shows  Symptom     // if it is evidence of one, other than loss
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
	ports := 0
	for _, listed := range snapshot.Nodes {
		i := g.nodeNamed(listed.Name)
		g.nodes[i].Node, g.nodes[i].group = listed, g.groups.number(listed.Group)
		if listed.Report != nil {
			ports += len(listed.Report.Rails)
		}
	}
	g.ports = make([]port, 0, ports+ports/8) // silent nodes have ports too
	for _, name := range snapshot.Focus {
		g.nodeNamed(name)
	}
	for i := range int32(len(g.nodes)) {
		if g.nodes[i].Report != nil {
			g.addReport(i, g.nodes[i].Report)
		}
	}
	g.groupByNetwork()
	g.learnWiring()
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
	g.ports = append(g.ports, port{node: node, name: rail, rail: rail, group: n.group, plugged: noSwitch})
	n.ports, n.rails = append(n.ports, p), append(n.rails, rail)
	return p
}

func (g *graph) addReport(from int32, report *api.Report) {
	g.oldestReport = max(g.oldestReport, -g.offset(report.Time))
	for _, watched := range report.Record() {
		g.nodes[from].watched = append(g.nodes[from].watched, g.spanOf(watched.Since, watched.Until))
	}
	for _, listed := range report.Peers {
		peer := g.nodeNamed(listed.Name)
		g.nodes[from].peers = append(g.nodes[from].peers, peer)
		g.nodes[peer].probers = append(g.nodes[peer].probers, from)
	}
	for i, rail := range report.Rails {
		number := g.portOf(from, g.rails.number(rail.Name))
		g.ports[number].described = &report.Rails[i]
		g.mixedSpeeds = g.mixedSpeeds || g.speedOf(number) != g.speedOf(0)
	}
	for i := range report.Bundles {
		g.addBundle(from, &report.Bundles[i])
	}
	g.nodes[from].episodes = make([]episode, 0, len(report.Episodes))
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
			g.links += bundle.Paths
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
			far[i] = g.portOf(peer, p.name)
		default:
			far[i] = g.portOf(peer, g.rails.number(name))
		}
	}
	return far
}

func (g *graph) addEpisode(from int32, listed *api.Episode) {
	e := episode{Episode: listed, node: from, span: g.spanOf(listed.Began, listed.Ended)}
	g.anyHeldUp = g.anyHeldUp || e.State == api.Transfer || e.State == api.Paused
	if e.State == api.Lossy && e.Count > len(e.Stalls) {
		g.longLossy++
	}
	file := func(own *map[api.State][]*episode) {
		if *own == nil {
			*own = map[api.State][]*episode{}
		}
		(*own)[e.State] = append((*own)[e.State], new(e))
	}
	switch {
	case listed.Peer == "" && listed.Rail == "":
		file(&g.nodes[from].own)
	case listed.Peer == "":
		number := g.portOf(from, g.rails.number(listed.Rail))
		file(&g.ports[number].own)
	case listed.Probe == "" && listed.State == api.Starved:
		peer := g.nodeNamed(listed.Peer)
		file(&g.nodes[peer].own)
	case listed.Probe == "" && listed.State == api.Absent:
		peer := g.nodeNamed(listed.Peer)
		g.nodes[peer].missed = append(g.nodes[peer].missed, new(e))
	default:
		near := g.portOf(from, g.rails.number(listed.Rail))
		i := slices.IndexFunc(g.ports[near].bundles, func(b *api.Bundle) bool { return b.Probe == listed.Probe })
		if i >= 0 && listed.Path >= 0 && listed.Path < g.ports[near].bundles[i].Paths {
			e.bundle = g.ports[near].bundles[i]
			e.route = route{near, g.portOf(g.nodeNamed(listed.Peer), g.rails.number(listed.PeerRail)), listed.Path}
			g.nodes[from].episodes = append(g.nodes[from].episodes, e)
		} else if listed.IsFault() {
			g.nodes[from].orphans = append(g.nodes[from].orphans, e.span)
		}
	}
}

// offset is a time in seconds after the snapshot's.
func (g *graph) offset(at time.Time) float64 { return at.Sub(g.Time).Seconds() }

// spanOf goes on if ended is zero.
func (g *graph) spanOf(began, ended time.Time) span {
	if ended.IsZero() {
		return span{g.offset(began), open}
	}
	return span{g.offset(began), max(g.offset(began), g.offset(ended))}
}

// timeAt is the reverse of offset. It is zero for open.
func (g *graph) timeAt(offset float64) time.Time {
	if offset == open {
		return time.Time{}
	}
	return g.Time.Add(duration(offset)).Round(time.Millisecond)
}

// isComplete reports whether a node's links that have no episode were healthy.
func (n *node) isComplete() bool { return n.Report != nil && !n.Report.Cut }

// speedOf is a port's nominal rate, or 0 if its node does not tell.
func (g *graph) speedOf(port int32) float64 {
	if rail := g.ports[port].described; rail != nil {
		return cmp.Or(rail.Rate, rail.Speed)
	}
	return 0
}

// eachLink visits the links of one of a port's bundles.
func (g *graph) eachLink(from int32, bundle int, visit func(route)) {
	p := &g.ports[from]
	for _, to := range p.far[bundle] {
		for path := 0; to != noPort && path < p.bundles[bundle].Paths; path++ {
			visit(route{from, to, path})
		}
	}
}

// linkEpisode makes up an episode for a link that has none of its own.
func (g *graph) linkEpisode(r route, b *api.Bundle, state api.State, during span) *episode {
	subject := api.Subject{
		Peer: g.nodeAt(r.to).Name, Rail: b.Rail, PeerRail: g.railAt(r.to), Probe: b.Probe, Path: r.path,
	}
	made := &api.Episode{Subject: subject, State: state, Began: g.timeAt(during.began), Ended: g.timeAt(during.ended)}
	return &episode{Episode: made, span: during, node: g.ports[r.from].node, route: r, bundle: b}
}

func (g *graph) membersOf(group string) []node {
	if g.members == nil {
		g.members = make([][]node, len(g.groups.list))
		for _, n := range g.nodes {
			g.members[n.group] = append(g.members[n.group], n)
		}
	}
	return g.members[g.groups.index[group]]
}

func (g *graph) nodeAt(port int32) *node { return &g.nodes[g.ports[port].node] }

func (g *graph) railAt(port int32) string { return g.rails.list[g.ports[port].name] }

func (g *graph) crosses(r route) bool { return g.ports[r.from].group != g.ports[r.to].group }

// shows reports whether the links of a bundle can show a symptom.
func (p *port) shows(bundle *api.Bundle, symptom Symptom) bool {
	switch symptom {
	case Bandwidth:
		return bundle.Kind == probe.Bandwidth
	case CM:
		return bundle.Kind == probe.CM
	case LargeOnly:
		return bundle.Kind == probe.Latency && bundle.Size > p.smallest
	case Loss:
		return bundle.Kind == probe.Latency && seesLoss(bundle)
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
