package fleetsim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Clos is a routed fabric for each rail, with a leaf for each group. The zero Clos is none.
type Clos struct {
	// Spines is how many each leaf is cabled to.
	Spines int
	// Cores is how many each spine is cabled to. With any, each [podSize] leaves have spines of their own.
	Cores int
	// Named gives the hops the names of a topology file, and Untyped leaves the groups out of the peer list.
	Named, Untyped bool
	// Unnumbered switches answer from one address. Untraced ones do not answer.
	Unnumbered, Untraced bool
	// Misleading switches hash what a trace cannot copy, so that a steady trace is not the probes' way.
	Misleading bool
}

// Switch is one of a rail's: a leaf, a spine or a core.
type Switch struct{ Rail, Tier, Number int }

func (s Switch) String() string {
	return fmt.Sprintf("r%d%s%d", s.Rail, [...]string{"leaf", "spine", "core"}[s.Tier], s.Number)
}

// Cable joins a switch to one of the next tier.
type Cable struct{ Lower, Upper Switch }

// hop is how a packet comes into a switch from the one before.
type hop struct{ from, to Switch }

func (h hop) cable() Cable {
	if h.from.Tier < h.to.Tier {
		return Cable{h.from, h.to}
	}
	return Cable{h.to, h.from}
}

// switchesOn lists those that packets pass from one node to another. Each salt is another hash.
func (f *Fleet) switchesOn(r route, salt int) []Switch {
	from, to := f.groupOf[r.from], f.groupOf[r.to]
	hash := rand.NewPCG(uint64(r.from<<20|r.to), uint64(r.rail<<16|r.path<<1|salt)).Uint64()
	spine, core := int(hash>>8)%f.Spines, int(hash>>32)%max(f.Cores, 1)
	switch first, last := (Switch{r.rail, 0, from}), (Switch{r.rail, 0, to}); {
	case from == to:
		return []Switch{first}
	case f.Cores == 0:
		return []Switch{first, {r.rail, 1, spine}, last}
	case from/podSize == to/podSize:
		return []Switch{first, {r.rail, 1, from/podSize*f.Spines + spine}, last}
	default:
		return []Switch{
			first, {r.rail, 1, from/podSize*f.Spines + spine}, {r.rail, 2, spine*f.Cores + core},
			{r.rail, 1, to/podSize*f.Spines + spine}, last,
		}
	}
}

func (r route) reversed() route { return route{r.to, r.from, r.rail, r.path} }

// hopsOf has those of a route's packets between switches, there and back.
func (f *Fleet) hopsOf(r route) (hops []hop) {
	for _, way := range [...]route{r, r.reversed()} {
		switches := f.switchesOn(way, 0)
		for i := 1; i < len(switches); i++ {
			hops = append(hops, hop{switches[i-1], switches[i]})
		}
	}
	return hops
}

func (f *Fleet) crosses(fault *Fault, r route) bool {
	if fault.Scope == triage.ScopeSwitch {
		return slices.Contains(f.switchesOn(r, 0), fault.Switch) ||
			slices.Contains(f.switchesOn(r.reversed(), 0), fault.Switch)
	}
	return slices.ContainsFunc(f.hopsOf(r), func(h hop) bool {
		return h.cable() == fault.Cable && (!fault.OneWay || h.to == fault.Cable.Lower)
	})
}

// addressOf gives each cable a /31, and each switch an address of its own.
func (f *Fleet) addressOf(h hop) netip.Addr {
	key, upper := h.cable(), h.to.Tier > h.from.Tier
	if f.Unnumbered || h.from == h.to {
		key, upper = Cable{h.to, h.to}, false
	}
	if f.subnets[key] == 0 {
		f.subnets[key] = len(f.subnets) + 1
	}
	n := f.subnets[key]
	if !f.Unnumbered {
		n *= 2
	}
	if upper {
		n++
	}
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}

func (f *Fleet) describeWiring(rail *api.Rail, node, number int) {
	leaf := config.SwitchPort{Switch: Switch{number, 0, f.groupOf[node]}.String(), Port: fmt.Sprint("swp", node%64)}
	rail.NIC.Cables = []api.Cable{{Interface: fmt.Sprint("eth", number), SwitchPort: leaf}}
	if f.Untraced {
		rail.Traces.Problem = "a switch answered no trace"
		return
	}
	salt := 0
	if f.Misleading {
		salt = 1
	}
	trace := func(r route) (indexes []int32) {
		switches := f.switchesOn(r, salt)
		for i, s := range switches {
			before := switches[max(i-1, 0)]
			seen := api.Hop{Address: f.addressOf(hop{before, s})}
			if f.Named {
				seen.Switch, seen.Port = s.String(), "to-"+before.String()
			}
			if !slices.Contains(rail.Traces.Hops, seen) {
				rail.Traces.Hops = append(rail.Traces.Hops, seen)
			}
			indexes = append(indexes, int32(slices.Index(rail.Traces.Hops, seen)))
		}
		return indexes
	}
	for _, peer := range f.targets[node] {
		for path := range f.Paths {
			r := route{node, peer, number, path}
			rail.Traces.Routes = append(rail.Traces.Routes,
				api.Trace{Peer: Name(peer), Path: path, Out: trace(r), Back: trace(r.reversed())})
		}
	}
}

// isCable reports whether a finding names exactly a cable.
func (f *Fleet) isCable(c Cable, finding triage.Finding) bool {
	isEnd := func(h hop) bool {
		return slices.ContainsFunc(finding.Ends, func(end triage.End) bool {
			return end.Address == f.addressOf(h) || f.Named && end.Switch == h.to.String()
		})
	}
	return finding.Scope == triage.ScopeCable && isEnd(hop{c.Lower, c.Upper}) && isEnd(hop{c.Upper, c.Lower})
}

// RandomClos makes a fabric of two or three tiers and 64 to most nodes, with one to three cables that
// are dead or lose from 0.1% of attempts. Each of them lies on some probed route.
func RandomClos(seed uint64, most int) *Fleet {
	dice := rand.New(rand.NewPCG(seed, 2))
	shape := Shape{
		Nodes: int(64 * math.Pow(float64(most)/64, dice.Float64())), GroupSize: 16 << dice.IntN(2), Rails: 1, Paths: 1,
		Clos: Clos{Spines: 2 << dice.IntN(3), Cores: []int{0, 0, 2, 4}[dice.IntN(4)], Named: dice.IntN(2) == 0},
	}
	shape.GroupSize = min(shape.GroupSize, shape.Nodes/8)
	if shape.Nodes < 4*podSize*shape.GroupSize { // so few leaves need no third tier
		shape.Cores = 0
	}
	f := New(seed, shape)
	for count := 1 + dice.IntN(3); len(f.Faults) < count; {
		node := dice.IntN(f.Nodes)
		hops := f.hopsOf(route{node, f.targets[node][dice.IntN(len(f.targets[node]))], 0, 0})
		if len(hops) == 0 {
			continue
		}
		fault := Fault{
			Scope: triage.ScopeCable, Cable: hops[dice.IntN(len(hops))].cable(), OneWay: dice.IntN(3) == 0,
			Symptom: []triage.Symptom{triage.Down, triage.Loss, triage.Loss}[dice.IntN(3)], Severity: f.between(0.001, 0.05),
			Age: time.Duration(f.between(5, 30) * float64(time.Minute)),
		}
		if fault.Symptom == triage.Down { // a simulated link shows only its gravest fault, and none from before that
			fault.Age += api.LossLookback
		}
		if !slices.ContainsFunc(f.Faults, func(other Fault) bool { return other.Cable == fault.Cable }) {
			f.Break(fault)
		}
	}
	return f
}

// Vote is the plain way to find cables, for comparison. Each route that fails or stalls thrice gives its
// cables a vote between them. The cable with the most takes its routes away, while it has 1% of all votes.
func (f *Fleet) Vote(snapshot *api.Snapshot) (blamed []Cable) {
	index := map[string]int{}
	for node := range f.Nodes {
		index[Name(node)] = node
	}
	counts := map[route]int{}
	for node, listed := range snapshot.Nodes {
		for _, e := range cmp.Or(listed.Report, &api.Report{}).Episodes {
			if e.State == api.Down || e.State == api.Lossy {
				counts[route{node, index[e.Peer], 0, e.Path}] += e.Count
			}
		}
	}
	var bad [][]hop
	for r, count := range counts {
		if hops := f.hopsOf(r); count >= 3 && len(hops) > 0 {
			bad = append(bad, hops)
		}
	}
	for least := 0.01 * float64(len(bad)); len(bad) > 0; {
		votes := map[Cable]int{} // in eighths, which keeps ties exact
		for _, hops := range bad {
			for _, h := range hops {
				votes[h.cable()] += 8 / len(hops)
			}
		}
		best := bad[0][0].cable()
		for c, count := range votes {
			if count > votes[best] || count == votes[best] && fmt.Sprint(c) > fmt.Sprint(best) {
				best = c
			}
		}
		if float64(votes[best])/8 < least {
			break
		}
		blamed = append(blamed, best)
		bad = slices.DeleteFunc(bad, func(hops []hop) bool {
			return slices.ContainsFunc(hops, func(h hop) bool { return h.cable() == best })
		})
	}
	return blamed
}
