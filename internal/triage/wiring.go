package triage

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// wiring is the switches, and the cables between them, that the reports tell of.
type wiring struct {
	switches []netSwitch
	cables   []cable
	// ways has what the packets of each traced route pass, there and back. Those
	// of a port lie together, from its entry in firstWay to the next port's.
	ways     []way
	firstWay []int32
	// wired has the cables and switches that have been named.
	wired map[Place]part
}

type netSwitch struct {
	name   string
	ports  []int32 // the hosts' that are plugged into it alone
	rail   int32   // of all its routes, or manyRails
	routes []route // that are traced through it and another
	tier   int     // how many switches lie between it and the nearest host of a trace
}

const (
	noSwitch          = -1
	noRail, manyRails = -1, -2
)

// cable has the end with the lesser name first. Where the hops do not tell a
// switch's ports apart, it stands for all cables between two switches.
type cable struct {
	ends [2]cableEnd
	rail int32
}

type cableEnd struct {
	at      int32 // the switch
	port    string
	address netip.Addr
}

type way struct {
	route
	switches []int32
	cables   []crossed
}

// wayOf is nil for a route without a trace.
func (w *wiring) wayOf(r route) *way {
	if int(r.from)+1 >= len(w.firstWay) {
		return nil
	}
	for i := w.firstWay[r.from]; i < w.firstWay[r.from+1]; i++ {
		if w.ways[i].route == r {
			return &w.ways[i]
		}
	}
	return nil
}

// crossed is a cable, and whether packets pass it from its first end, from its second or both ways.
type crossed struct {
	cable int32
	side  side
}

// learnWiring reads the ports' switches and the routes' traces.
func (g *graph) learnWiring() {
	h := &hopSet{byAddress: map[netip.Addr]int32{}, named: map[config.SwitchPort]int32{}}
	plugged := make([]int32, len(g.ports))
	for i := range g.ports {
		plugged[i] = noSwitch
		if far, known := onlySwitch(g.ports[i].described); known {
			plugged[i] = h.switchNamed(far)
		}
	}
	traced := g.tracedWays(h)
	if len(h.hops) == 0 {
		return
	}
	g.wired = map[Place]part{}
	h.joinByName()
	h.joinGateways(traced, plugged)
	bits := h.joinPartners(traced)
	traced = slices.DeleteFunc(traced, h.passesASwitchTwice)

	switchOf := g.numberSwitches(h)
	for i, hop := range plugged {
		if hop != noSwitch {
			g.ports[i].plugged = switchOf[hop]
			s := &g.switches[switchOf[hop]]
			s.ports, s.rail = append(s.ports, int32(i)), joinRails(s.rail, g.ports[i].rail)
		}
	}
	g.addWays(h, traced, switchOf, bits)
}

// onlySwitch is false for a bond whose members lead to several, since it outlives each of them.
func onlySwitch(rail *api.Rail) (far config.SwitchPort, known bool) {
	if rail == nil || len(rail.NIC.Cables) == 0 {
		return far, false
	}
	far = rail.NIC.Cables[0].SwitchPort
	return far, !slices.ContainsFunc(rail.NIC.Cables, func(c api.Cable) bool {
		return c.Switch != far.Switch || c.Chassis != far.Chassis
	})
}

func joinRails(a, b int32) int32 {
	if a == noRail || a == b {
		return b
	}
	return manyRails
}

// tracedWays has both directions of each traced route. It leaves out what names no known peer, rail or hop.
func (g *graph) tracedWays(h *hopSet) []tracedWay {
	routes := 0
	for i := range g.ports {
		if rail := g.ports[i].described; rail != nil {
			routes += len(rail.Traces.Routes)
		}
	}
	traced := make([]tracedWay, 0, 2*routes)
	var numbers []int32
	for from := range int32(len(g.ports)) {
		rail := g.ports[from].described
		if rail == nil {
			continue
		}
		numbers = numbers[:0]
		for i := range rail.Traces.Hops {
			numbers = append(numbers, h.hopAt(&rail.Traces.Hops[i]))
		}
		isUnlisted := func(index int32) bool { return index < 0 || int(index) >= len(numbers) }
		for _, t := range rail.Traces.Routes {
			to := g.knownPort(t.Peer, cmp.Or(t.PeerRail, rail.Name))
			both := slices.Concat(t.Out, t.Back)
			if to == noPort || len(t.Out) == 0 || len(t.Back) == 0 || slices.ContainsFunc(both, isUnlisted) {
				continue
			}
			for i, index := range both {
				both[i] = numbers[index]
			}
			r := route{from, to, t.Path}
			traced = append(traced, tracedWay{r, from, both[:len(t.Out)]}, tracedWay{r, to, both[len(t.Out):]})
		}
	}
	return traced
}

func (g *graph) knownPort(node, rail string) int32 {
	n, isNode := g.nodeIndex[node]
	for i := 0; isNode && i < len(g.nodes[n].ports); i++ {
		if port := g.nodes[n].ports[i]; g.railAt(port) == rail {
			return port
		}
	}
	return noPort
}

// numberSwitches returns each hop's switch. One without a name is known by its lowest address,
// and switches that share a name by their chassis too.
func (g *graph) numberSwitches(h *hopSet) (switchOf []int32) {
	switchOf = make([]int32, len(h.hops))
	numbers := map[int32]int32{}
	var best []api.Hop
	for i, hop := range h.hops {
		root := h.root(int32(i))
		if _, known := numbers[root]; !known {
			numbers[root], best = int32(len(best)), append(best, hop)
		}
		switchOf[i] = numbers[root]
		b := &best[switchOf[i]]
		if hop.Switch != "" && (b.Switch == "" || hop.Switch < b.Switch) ||
			b.Switch == "" && hop.Address.Less(b.Address) {
			*b = hop
		}
	}
	uses := map[string]int{}
	for _, hop := range best {
		uses[hop.Switch]++
	}
	for _, hop := range best {
		name := hop.Switch
		if name == "" {
			name = hop.Address.String()
		} else if uses[name] > 1 && hop.Chassis != "" {
			name += " (" + hop.Chassis + ")"
		}
		g.switches = append(g.switches, netSwitch{name: name, rail: noRail})
	}
	return switchOf
}

// addWays makes the cables. Both directions of a route come together, in the order of the ports.
// A hop's address is that of the port where packets come in.
func (g *graph) addWays(h *hopSet, traced []tracedWay, switchOf []int32, bits byte) {
	g.ways, g.firstWay = make([]way, 0, len(traced)/2), make([]int32, len(g.ports)+1)
	steps := map[[2]int32]crossed{} // by the switch before, and the hop
	numbers := map[[2]cableEnd]int32{}
	for _, t := range traced {
		if len(g.ways) == 0 || g.ways[len(g.ways)-1].route != t.route {
			g.ways = append(g.ways, way{t.route, make([]int32, 0, 2*len(t.hops)-2), make([]crossed, 0, 2*len(t.hops)-2)})
			g.firstWay[t.route.from+1] = int32(len(g.ways))
		}
		w, rail := &g.ways[len(g.ways)-1], g.ports[t.from].rail
		for i, hop := range t.hops {
			if at := switchOf[hop]; !slices.Contains(w.switches, at) {
				w.switches, g.switches[at].rail = append(w.switches, at), joinRails(g.switches[at].rail, rail)
				if len(t.hops) > 1 {
					g.switches[at].routes = append(g.switches[at].routes, t.route)
				}
			}
			g.switches[switchOf[hop]].tier = min(i, len(t.hops)-1-i)
			if i == 0 {
				continue
			}
			step := [2]int32{switchOf[t.hops[i-1]], hop}
			c, known := steps[step]
			if !known {
				c = g.cableBetween(h.endsOf(step[0], hop, switchOf[hop], bits), numbers)
				steps[step] = c
			}
			g.cables[c.cable].rail = joinRails(g.cables[c.cable].rail, rail)
			if j := slices.IndexFunc(w.cables, func(other crossed) bool { return other.cable == c.cable }); j < 0 {
				w.cables = append(w.cables, c)
			} else if w.cables[j].side != c.side {
				w.cables[j].side = bothSides
			}
		}
	}
	for port := range g.ports { // one without a way has none between its entries
		g.firstWay[port+1] = max(g.firstWay[port+1], g.firstWay[port])
	}
}

func (g *graph) cableBetween(ends [2]cableEnd, numbers map[[2]cableEnd]int32) crossed {
	direction := outbound
	if g.switches[ends[1].at].name < g.switches[ends[0].at].name {
		ends[0], ends[1], direction = ends[1], ends[0], inbound
	}
	if _, known := numbers[ends]; !known {
		numbers[ends], g.cables = int32(len(g.cables)), append(g.cables, cable{ends, noRail})
	}
	return crossed{numbers[ends], direction}
}

// appendSwitches appends the switches that a route is known to pass.
func (g *graph) appendSwitches(switches []int32, r route) []int32 {
	if w := g.wayOf(r); w != nil {
		switches = append(switches, w.switches...)
	}
	for _, end := range [...]int32{r.from, r.to} {
		if at := g.ports[end].plugged; at != noSwitch && !slices.Contains(switches, at) {
			switches = append(switches, at)
		}
	}
	return switches
}

// appendWired appends the cables or the switches of a route, each with the side of it that the route passes.
func (g *graph) appendWired(parts []part, r route, l level) []part {
	if len(g.switches) == 0 {
		return parts
	}
	if l == switchLevel {
		var room [8]int32
		switches := g.appendSwitches(room[:0], r)
		for _, at := range switches {
			parts = append(parts, part{level: l, a: at})
			if len(switches) > 1 {
				parts = append(parts, part{level: l, a: at, side: crossing})
			}
		}
		return parts
	}
	if w := g.wayOf(r); w != nil {
		for _, c := range w.cables {
			parts = append(parts, part{level: l, a: c.cable})
			for _, s := range [...]side{outbound, inbound} {
				if c.side == s || c.side == bothSides {
					parts = append(parts, part{level: l, a: c.cable, side: s})
				}
			}
		}
	}
	return parts
}
