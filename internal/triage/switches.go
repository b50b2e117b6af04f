package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

var wiredRemedies = map[Scope]string{
	ScopeCable:  "for the network team: check both switch ports, their optics and the cable",
	ScopeSwitch: "for the network team: check the switch and its uplinks",
}

func (g *graph) railNamed(rail int32) string {
	if rail < 0 {
		return ""
	}
	return g.rails.list[rail]
}

func (e cableEnd) name() string {
	if e.port == "" && e.address.IsValid() {
		return e.address.String()
	}
	return e.port
}

// wiredPlace names a cable or a switch, and remembers which part that name stands for.
func (g *graph) wiredPlace(p part) (place Place) {
	if p.level == switchLevel {
		place = Place{Scope: ScopeSwitch, Switch: g.switches[p.a].name, Rail: g.railNamed(g.switches[p.a].rail)}
	} else {
		c := g.cables[p.a]
		place = Place{
			Scope: ScopeCable, Rail: g.railNamed(c.rail), Switch: g.switches[c.ends[0].at].name, Port: c.ends[0].name(),
			FarSwitch: g.switches[c.ends[1].at].name, FarPort: c.ends[1].name(),
		}
	}
	g.wired[place] = p.on(bothSides)
	return place
}

// sameSwitch returns the switch that has exactly the ports of a group, a rail or the fabric, if one has.
func (g *graph) sameSwitch(p part) (part, bool) {
	at, count := int32(noSwitch), 0
	for i := 0; len(g.switches) > 0 && i < len(g.ports); i++ {
		port := &g.ports[i]
		inside := p.level == fabricLevel || p.level == planeLevel && port.rail == p.a ||
			p.level <= groupLevel && port.group == p.a && (p.level == groupLevel || port.rail == p.b)
		if !inside {
			continue
		}
		if port.plugged == noSwitch || count > 0 && port.plugged != at {
			return part{}, false
		}
		at, count = port.plugged, count+1
	}
	return part{level: switchLevel, a: at}, count > 1 && count == len(g.switches[at].ports)
}

// isCrossedBy reports whether a route of one of some nodes passes a cable or a switch.
func (g *graph) isCrossedBy(p part, nodes map[string]bool) bool {
	isChosen := func(port int32) bool { return nodes[g.nodeAt(port).Name] }
	if p.level == switchLevel && slices.ContainsFunc(g.switches[p.a].ports, isChosen) {
		return true
	}
	for i := range g.ways {
		if r := g.ways[i].route; (isChosen(r.from) || isChosen(r.to)) && g.covers(p, r) {
			return true
		}
	}
	return false
}

// subjectOf names all the cables that a fault may be of, since none of them is likelier than the others.
func subjectOf(f *finding) string {
	names := []string{f.String()}
	for _, other := range f.Alternatives {
		if f.Scope == ScopeCable && other.Scope == ScopeCable {
			names = append(names, other.String())
		}
	}
	return strings.Join(names, ", or ")
}

// tracing says what the traces leave open of a fault that may be a cable's.
func (in *inference) tracing(e *explanation) string {
	problem := in.traceProblem(e)
	switch {
	case e.untraced > 0:
		return "some routes without a trace are as bad, and may cross it too"
	case e.level == cableLevel:
		return ""
	case e.level > pairLevel && e.side != crossing && (e.share() >= whole || e.symptom == Loss):
		return ""
	case problem != "":
		return "which cable it is cannot be told: " + problem
	case in.wayOf(e.observations[0].route) != nil && (e.level != switchLevel || len(in.switches[e.a].ports) > 0):
		return "no one cable on the traces explains these probes"
	}
	return ""
}

// traceProblem is why none of an explanation's routes has a trace. It is empty if one has, or if none is routed.
func (j *judge) traceProblem(e *explanation) (problem string) {
	for _, o := range e.observations {
		if j.wayOf(o.route) != nil {
			return ""
		}
		if rail := j.ports[o.from].described; rail != nil {
			problem = cmp.Or(problem, rail.Traces.Problem)
		}
	}
	return problem
}

// judgeCabling finds a port on a switch that otherwise serves another rail alone, where its own rail has such switches too.
func (j *judge) judgeCabling() {
	const leastPorts = 4
	serves, hasOwn := make([]int32, len(j.switches)), map[int32]bool{}
	counts := make([]map[int32]int, len(j.switches))
	for at, s := range j.switches {
		serves[at], counts[at] = noRail, map[int32]int{}
		for _, port := range s.ports {
			rail := j.ports[port].rail
			counts[at][rail]++
			if counts[at][rail] >= leastPorts && float64(counts[at][rail]) >= whole*float64(len(s.ports)) {
				serves[at], hasOwn[rail] = rail, true
			}
		}
	}
	for i := range int32(len(j.ports)) {
		p := &j.ports[i]
		if p.plugged == noSwitch || serves[p.plugged] == noRail || serves[p.plugged] == p.rail || !hasOwn[p.rail] {
			continue
		}
		during, known := j.timeOfRails(j.nodeAt(i))
		if !known || p.described.Removed || j.isBlamed(route{from: i, to: i}, span{min(during.ended, 0), during.ended}, Down) {
			continue
		}
		s, rail := j.switches[p.plugged], serves[p.plugged]
		j.addRailFinding(j.nodeAt(i), j.railAt(i), Config, during, "is cabled unlike its neighbours",
			fmt.Sprintf("%d of the %d ports on its switch are of %s, so its traffic takes the spines where theirs does not",
				counts[p.plugged][rail], len(s.ports), j.rails.list[rail]), api.Miscabled.Remedy())
		j.findings[len(j.findings)-1].Cause = api.Miscabled
	}
}
