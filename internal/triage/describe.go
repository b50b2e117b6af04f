package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// String names the place for people.
func (p Place) String() string {
	var name string
	switch p.Scope {
	case ScopeRail:
		return p.Node + " " + p.Rail
	case ScopeDaemon:
		return "the daemon on " + p.Node
	case ScopeNode, ScopeHost:
		return p.Node
	case ScopeFabric:
		name = "the fabric"
	case ScopeSwitch:
		name = "switch " + p.Switch
	case ScopeCable:
		name = strings.Join(strings.Fields(fmt.Sprint("cable ", p.Switch, " ", p.Port, " <-> ", p.FarSwitch, " ", p.FarPort)), " ")
	case ScopeGroup:
		name = "group " + p.Group
	default:
		if name = "the pair " + p.Src + " and " + p.Dst; p.Path != nil {
			name = fmt.Sprintf("path %d between %s and %s", *p.Path, p.Src, p.Dst)
		}
	}
	if p.Rail != "" {
		name += " on " + p.Rail
	}
	return name
}

// maxAlternativeSize is how many times larger than a part another can be, and still be taken for it.
const maxAlternativeSize = 64

// What a part does, now and in the past, and what its routes do.
var wordings = map[Symptom]struct{ does, did, routes string }{
	Down:      {"is down", "was down", "fail"},
	LargeOnly: {"drops large packets", "dropped large packets", "fail with large packets only"},
	Loss:      {"loses packets", "lost packets", "stall"},
	Latency:   {"is slow", "was slow", "are slow"},
	Bandwidth: {"is short of bandwidth", "was short of bandwidth", "carry transfers slowly or not at all"},
	CM:        {"has trouble with rdma_cm", "had trouble with rdma_cm", "set up connections slowly or not at all"},
}

func (in *inference) describe(e *explanation) *finding {
	manner := ""
	if e.symptom != Loss && e.share() < whole {
		manner = " in part"
	}
	switch {
	case e.side != crossing:
	case e.level == switchLevel:
		manner += " towards other switches"
	case e.level <= groupLevel:
		manner += " towards other groups"
	default:
		manner += " between groups"
	}
	wording := wordings[e.symptom]
	f := &finding{span: e.span, explained: e, does: wording.does + manner, did: wording.did + manner}
	f.Finding = Finding{
		Place: in.place(e.part), Symptom: e.symptom, Direction: in.direction(e),
		Alternatives: in.alternatives(e), Next: in.next(e),
	}
	f.Evidence = slices.DeleteFunc([]string{
		f.flow(), in.extent(e), figures(e), in.testimony(e), in.contrast(e, f.Alternatives), doubt(f.Alternatives),
		in.tracing(e), wiredRemedies[f.Scope],
	}, func(sentence string) bool { return sentence == "" })
	return f
}

// widest leaves the rail out of the name of a group, or a fabric, that has no other.
func (in *inference) widest(p part) part {
	wider := map[level]part{
		leafLevel:  {level: groupLevel, side: p.side, a: p.a},
		planeLevel: {level: fabricLevel, side: p.side},
	}
	if w, has := wider[p.level]; has && in.exposure.of(w) == in.exposure.of(p) {
		return w
	}
	return p
}

func (in *inference) extent(e *explanation) string {
	reasons, peers := map[probe.Reason]bool{}, map[int32]bool{}
	for _, o := range e.observations {
		reasons[o.episodes[0].Reason] = true
		peers[in.ports[o.from].node], peers[in.ports[o.to].node] = true, true
	}
	delete(reasons, "")
	where := "between them"
	switch {
	case e.level == cableLevel:
		where = "that cross it"
	case e.level == switchLevel:
		where = "through it"
	case e.side == crossing:
		where = "between groups there"
	case e.level == portLevel, e.level == nodeLevel:
		ends := [...]string{"between it and ", "that it probes to ", "that are probed from "}
		where = ends[e.side] + format.Plural(max(1, len(peers)-1), "peer")
	case e.level > nodeLevel:
		where = "that touch it"
	case e.side != bothSides:
		where = "that " + in.place(e.part).Src + " probes"
	}
	if e.symptom == Loss {
		proof := "this rests on stalls, which pause frames also cause"
		if e.isConfirmed() {
			proof = "retransmission counters confirm it"
		}
		return fmt.Sprintf("%s of attempts are lost on the routes %s (%.0f of %s), against at most %s when healthy; %s",
			format.Percent(e.share()), where, e.events, format.Number(int(e.trials)),
			format.Percent(e.background), proof)
	}
	share := fmt.Sprintf("%.0f of %.0f routes", e.events, e.trials)
	if e.trials < 1.5 {
		share = "the routes"
	} else if e.trials-e.events < 0.5 {
		share = fmt.Sprintf("all %.0f routes", e.events)
	}
	sentence := share + " " + where + " " + wordings[e.symptom].routes
	if len(reasons) > 0 {
		sentence += " (" + strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(reasons))), "[]") + ")"
	}
	return sentence
}

// figures are those of the median slow route.
func figures(e *explanation) string {
	slow := slices.DeleteFunc(slices.Clone(e.observations), func(o *observation) bool { return o.level == 0 })
	if len(slow) == 0 {
		return ""
	}
	slices.SortStableFunc(slow, func(a, b *observation) int { return cmp.Compare(a.level, b.level) })
	o, write := slow[len(slow)/2], seconds
	if e.symptom == Bandwidth {
		write = format.Rate
	}
	var against []string
	if usual := o.episodes[0].Usual; usual > 0 && !o.isStanding() {
		against = append(against, "a baseline of "+write(float64(usual)))
	}
	if o.typical > 0 {
		against = append(against, write(o.typical)+" on like ports")
	}
	return fmt.Sprintf("probe %s reads %s there, against %s",
		o.episodes[0].Probe, write(o.level), strings.Join(against, " and "))
}

func seconds(s float64) string { return format.Duration(duration(s)) }

// testimony is what the part's own node has to say.
func (in *inference) testimony(e *explanation) string {
	admits := e.symptom == Down && in.admitsDown(e.on(bothSides), e.span)
	switch {
	case e.symptom != Down:
	case e.level == portLevel && admits:
		if rail := in.ports[e.a].described; rail != nil && !rail.Up {
			return "its own daemon says: " + rail.Detail
		}
		return "its own daemon saw the port go down"
	case e.level == nodeLevel && admits:
		return "nothing answers for it on the management network either: it is off, hung or rebooting"
	case e.level == nodeLevel && in.ranAt(e.a, e.began):
		return "its daemon runs, so the host is up and its RDMA is not"
	case e.level == portLevel && in.ranAt(in.ports[e.a].node, e.began):
		return "its port is up by its own account, so packets vanish beyond it or in the NIC"
	}
	return ""
}

// healthyTrials counts those of a part that are neither bad nor unmeasured during an explanation.
func (in *inference) healthyTrials(p part, e *explanation) float64 {
	healthy := in.exposure.of(p)
	for _, o := range in.near(p) {
		if !o.overlaps(span{min(e.ended, 0), e.ended}.widened(settle)) || !in.covers(p, o.route) {
			continue
		}
		healthy += min(o.trials, 0)
		if o.owner != nil && e.symptom != Loss {
			healthy -= o.events
		}
	}
	return healthy
}

// near returns some observations, among which are all that pass through a part.
func (in *inference) near(p part) []*observation {
	switch {
	case p.level == cableLevel:
		return in.throughSwitch(in.cables[p.a].ends[0].at)
	case p.level == switchLevel:
		return in.throughSwitch(p.a)
	case p.level > nodeLevel:
		return in.all
	}
	if in.byNode == nil {
		in.byNode = make([][]*observation, len(in.nodes))
		for _, o := range in.all {
			from, to := in.ports[o.from].node, in.ports[o.to].node
			in.byNode[from] = append(in.byNode[from], o)
			if to != from {
				in.byNode[to] = append(in.byNode[to], o)
			}
		}
	}
	if p.level.spansRails() {
		return in.byNode[p.a]
	}
	return in.byNode[in.ports[p.a].node]
}

// alternatives are the other parts that these observations, and no more healthy routes, pass through.
func (in *inference) alternatives(e *explanation) (places []Place) {
	if e.symptom == Down && in.admitsDown(e.part, e.span) {
		return nil
	}
	own, healthy := in.place(e.part), in.healthyTrials(e.part, e)
	var room [4]part
	for l := portLevel; l < levels && (len(places) == 0 || l <= e.level); l++ {
		for _, other := range in.partsOf(room[:0], e.observations[0].route, l) {
			place := in.place(other)
			if other.side == outbound || other.side == inbound || place == own || slices.Contains(places, place) ||
				in.exposure.of(other) > maxAlternativeSize*in.exposure.of(e.part) ||
				slices.ContainsFunc(e.observations, func(o *observation) bool { return !in.covers(other, o.route) }) {
				continue
			}
			if in.healthyTrials(other, e) < healthy+0.5 {
				places = append(places, place)
			}
		}
	}
	slices.SortFunc(places, func(a, b Place) int { return strings.Compare(a.String(), b.String()) })
	return places
}

// contrast says what is fine beside the fault, which is why no larger part is blamed.
func (in *inference) contrast(e *explanation, alternatives []Place) string {
	var larger part
	var fine string
	switch {
	case e.level == cableLevel:
		larger = part{level: switchLevel, a: in.cables[e.a].ends[0].at, side: crossing}
		fine = "the routes over the other cables of " + in.switches[larger.a].name + " are fine"
	case e.level == switchLevel && e.side == crossing:
		larger, fine = e.on(bothSides), "routes between its own ports are fine"
	case e.side == crossing:
		larger, fine = e.on(bothSides), "routes inside a group are fine"
	case e.side != bothSides:
		larger, fine = e.on(bothSides), "the same probes from the other end are fine"
	case e.level == pathLevel:
		larger = part{level: portPairLevel, a: e.a, b: e.b}
		fine = "their other paths are fine, which points at one ECMP route"
	case e.level == portLevel:
		larger, fine = part{level: nodeLevel, a: in.ports[e.a].node}, "its other rails are fine"
	case e.level == leafLevel:
		larger, fine = part{level: groupLevel, a: e.a}, "the group's other rails are fine"
	case e.level == planeLevel:
		larger, fine = part{level: fabricLevel}, "the other rails are fine"
	case e.level <= pairLevel && len(alternatives) == 0:
		return "both reach other peers"
	default:
		return ""
	}
	others := in.exposure.of(larger) - in.exposure.of(e.part)
	if others <= 0 || e.symptom != Down && in.hasGraverFault(larger, e) ||
		in.healthyTrials(larger, e)-in.healthyTrials(e.part, e) < whole*others {
		return ""
	}
	return fine
}

// hasGraverFault reports whether an earlier finding of that time has a route through a part.
func (in *inference) hasGraverFault(p part, e *explanation) bool {
	return slices.ContainsFunc(in.findings, func(f *finding) bool {
		return f.explained != nil && f.overlaps(e.span) && in.covers(p, f.explained.observations[0].route)
	})
}

func doubt(alternatives []Place) string {
	if len(alternatives) == 0 {
		return ""
	}
	names := make([]string, len(alternatives))
	for i, place := range alternatives {
		names[i] = place.String()
	}
	return "the evidence cannot tell this from a fault of " + strings.Join(names, " or of ")
}
