package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

const (
	// everyRoute is the share of a cable's routes that a fault other than loss must show on.
	everyRoute = 0.95
	// fewRoutes may agree with the traces by chance, until each has stalled several times.
	fewRoutes = 64
	// firstStalls of a cable may fall on the routes of one host or switch by chance.
	firstStalls = 64
)

// competeWired is compete for cables, and then for switches.
func (in *inference) competeWired(all []*observation) {
	if len(in.switches) == 0 {
		return
	}
	before := make([]*explanation, len(all))
	for i, o := range all {
		before[i] = o.owner
	}
	in.compete(cableLevel, all, func(e *explanation) bool { return e.symptom == Loss || e.share() >= everyRoute })
	if in.symptom == Loss {
		in.competeAgain(all, before)
		restoreOwners(all, before)
	}
	in.refuteCables(all, before)
	in.foldUntraced(cableLevel, all)
	in.compete(switchLevel, all, anyPart)
	restoreOwners(all, before)
	in.foldUntraced(switchLevel, all)
}

// restoreOwners gives the observations that nothing has taken back to their owners from before.
func restoreOwners(all []*observation, before []*explanation) {
	for i, o := range all {
		if o.events > 0 {
			o.owner = cmp.Or(o.owner, before[i])
		}
	}
}

// provenAt returns the owners of some observations that are of a level and would be findings, each once.
func (in *inference) provenAt(l level, all []*observation) (owners []*explanation) {
	for _, o := range all {
		if o.isTakenAt(l) && in.isProven(o.owner) && !slices.Contains(owners, o.owner) {
			owners = append(owners, o.owner)
		}
	}
	return owners
}

// refuteCables gives the observations of a cable that the probes do not bear out back to their owners from before.
// Lossy pairs that a cable beat have a common cause all the same, so they do not compete with its switches.
func (in *inference) refuteCables(all []*observation, before []*explanation) {
	winners := in.provenAt(cableLevel, all)
	refuted := map[*explanation]bool{}
	for _, e := range winners {
		ends := in.cables[e.a].ends
		refuted[e] = !e.hitsEveryRoute(in.routesOf(e)) ||
			!in.standsOutAt(e, ends[0].at, winners) || !in.standsOutAt(e, ends[1].at, winners)
	}
	for i, o := range all {
		switch {
		case !refuted[o.owner]:
		case in.symptom == Loss && before[i] != nil && before[i].level <= pairLevel:
			o.owner = nil
		default:
			o.owner = before[i]
		}
	}
}

// isEarlyForCable reports whether a cable has too few routes and stalls to tell if the stalls bear the traces out.
func (in *inference) isEarlyForCable(e *explanation) bool {
	if e.symptom != Loss || e.level != cableLevel {
		return false
	}
	_, measured := in.routesOf(e)
	return measured < fewRoutes && e.events < health.Confirmed*measured*whole
}

// mayBeOfCable reports whether the first stalls of a port or a larger part keep to the
// routes over one cable, although loss at that part would hit its other routes too.
func (in *inference) mayBeOfCable(e *explanation) bool {
	if e.symptom != Loss || e.level < portLevel || e.level == cableLevel || !e.isOpen() || e.events > firstStalls {
		return false
	}
	stalls := map[part]float64{}
	for _, o := range e.observations {
		for _, cable := range in.appendWired(nil, o.route, cableLevel) {
			stalls[cable] += o.events
		}
	}
	for cable, over := range stalls {
		beside := e.events - over
		if beside > 1 { // one stall may be the background's
			continue
		}
		shared := 0.0
		for _, r := range in.switches[in.cables[cable.a].ends[0].at].routes {
			if in.covers(cable, r) && in.covers(e.part, r) {
				shared++
			}
		}
		seen, expected := over/e.events, shared/in.exposureTo(Down).of(e.part)
		if seen > expected && fit(over, beside, seen)-fit(over, beside, expected) > namingCost {
			return true
		}
	}
	return false
}

// routesOf counts the routes of a cable that are bad or have stalled, and those that are measured.
func (in *inference) routesOf(e *explanation) (bad, measured float64) {
	if e.symptom != Loss {
		return e.events, e.trials
	}
	at, stalled := in.cables[e.a].ends[0].at, map[route]bool{}
	for _, o := range in.throughSwitch(at) {
		if o.events > 0 && o.overlaps(e.span) && in.covers(e.part, o.route) {
			stalled[o.route] = true
		}
	}
	for _, r := range in.switches[at].routes {
		if stalled[r] || in.covers(e.part, r) && in.nodeAt(r.from).isComplete() && !in.isBlamed(r, e.span, Loss) {
			measured++
		}
	}
	return float64(len(stalled)), measured
}

// hitsEveryRoute is false for a cable of which more routes are fine than chance allows.
func (e *explanation) hitsEveryRoute(bad, measured float64) bool {
	const deviations = 2.5
	chance := 1.0 // that a route shows the fault
	if e.symptom == Loss {
		chance = -math.Expm1(-e.events / measured)
	}
	return bad >= measured*chance*everyRoute-deviations*math.Sqrt(measured*chance*(1-chance))
}

// standsOutAt is false for a cable that is no worse than the others of one of its switches. The fault is then the
// switch's, or the switches spray packets or hash more than a trace can copy, so that no trace is a probe's way.
func (in *inference) standsOutAt(e *explanation, at int32, winners []*explanation) bool {
	own, besides := 0.0, 0.0
	like := slices.DeleteFunc(slices.Clone(winners), func(other *explanation) bool {
		during := other.span
		if other.symptom != Loss { // its span is as yet only the moment of its peak
			during = other.extent()
		}
		return !during.overlaps(e.span) || other.share() <= e.share()/alike
	})
	control := map[route]bool{} // the routes that cross no suspect like it
	for _, r := range in.switches[at].routes {
		switch {
		case in.covers(e.part, r):
			own++
		case slices.ContainsFunc(like, func(other *explanation) bool { return in.covers(other.part, r) }):
			besides++
		default:
			control[r] = true
		}
	}
	if len(control) == 0 {
		mayBeSame := func(other *explanation) bool {
			return other != e && other.share() < alike*e.share() && e.beganWith(other)
		}
		return besides == 0 || !slices.ContainsFunc(winners, mayBeSame)
	}
	bad := 0.0
	for _, o := range in.throughSwitch(at) {
		isPorts := o.owner != nil && o.owner.level >= portLevel && o.owner.level <= nodeLevel &&
			o.owner.share() >= min(whole, alike*e.share())
		if control[o.route] && !isPorts && o.overlaps(e.span) {
			bad += o.events
		}
	}
	return bad/float64(len(control)) <= besideShare*e.events/own
}

// beganWith is false for loss that began so long before or after another that chance cannot be why.
func (e *explanation) beganWith(other *explanation) bool {
	if e.symptom != Loss {
		return true
	}
	return math.Abs(e.began-other.began)*min(e.stallsPerSecond(), other.stallsPerSecond()) < 2*monthlyTests
}

func (e *explanation) stallsPerSecond() float64 { return e.events / e.length() }

// besideShare is how bad the other routes of a faulty cable's switches may be, against its own.
const besideShare = 0.6

func (in *inference) throughSwitch(at int32) []*observation {
	if in.bySwitch == nil {
		in.bySwitch = make([][]*observation, len(in.switches))
		var room [8]int32
		for _, o := range in.all {
			for _, s := range in.appendSwitches(room[:0], o.route) {
				in.bySwitch[s] = append(in.bySwitch[s], o)
			}
		}
	}
	return in.bySwitch[at]
}

// foldUntraced lets the faulty cables or spines of a level stand for the scattered bad routes of their rail
// and time that have no trace yet, since those may cross them. They then count as not measured.
func (in *inference) foldUntraced(l level, all []*observation) {
	isLeaf := func(e *explanation) bool { return l == switchLevel && len(in.switches[e.a].ports) > 0 }
	faults := slices.DeleteFunc(in.provenAt(l, all), isLeaf)
	if len(faults) == 0 {
		return
	}
	for _, o := range all {
		from := &in.ports[o.from]
		if o.events == 0 || in.wayOf(o.route) != nil || from.described == nil ||
			from.described.Traces.Problem == "" || from.plugged != noSwitch && from.plugged == in.ports[o.to].plugged {
			continue
		}
		i := slices.IndexFunc(faults, func(e *explanation) bool {
			isScattered := o.owner == nil || o.owner.level <= pairLevel || o.owner.share() < min(whole, e.share())
			return isScattered && e.overlaps(o.span) && in.ports[e.observations[0].from].rail == from.rail
		})
		if i < 0 {
			continue
		}
		faults[i].untraced++
		o.owner, o.events, o.score = nil, 0, 0
		if in.symptom != Loss {
			o.trials = -1
		}
	}
}
