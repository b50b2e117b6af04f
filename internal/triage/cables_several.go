package triage

import (
	"cmp"
	"math"
	"slices"
)

// maxRounds bounds how many lossy cables that share routes are found one after another.
const maxRounds = 4

// competeAgain looks for lossy cables on the routes that the worst ones leave. The stalls of a
// worse cable would otherwise decide when a weaker one seems to have begun, or ended.
func (in *inference) competeAgain(all []*observation, before []*explanation) {
	settled := map[*explanation]bool{}
	aside := routeTimes{times: map[route][]span{}}
	for range maxRounds {
		known := len(settled)
		for _, e := range in.clearWinners(all) {
			if !settled[e] {
				settled[e] = true
				in.setRoutesAside(&aside, e)
			}
		}
		if len(settled) == 0 {
			return
		}
		var rest []*observation
		for i, o := range all {
			if settled[o.owner] {
				continue
			}
			if o.isTakenAt(cableLevel) {
				o.owner = before[i]
			}
			if o.events == 0 || !slices.ContainsFunc(aside.times[o.route], o.overlaps) {
				rest = append(rest, o)
			}
		}
		disown(rest, settled)
		rest = append(rest, in.withoutAttemptsOf(aside)...)
		slices.SortStableFunc(rest, func(a, b *observation) int { return cmp.Compare(a.began, b.began) })
		in.compete(cableLevel, rest, anyPart)
		if len(settled) == known {
			return
		}
	}
}

// clearWinners are the proven cables that lose on every route, that no other has taken
// stalls from, and that neither end as a worse one begins nor begin as it ends.
func (in *inference) clearWinners(all []*observation) []*explanation {
	winners := slices.DeleteFunc(in.provenAt(cableLevel, all), func(e *explanation) bool {
		return e.reweighed || !e.hitsEveryRoute(in.routesOf(e))
	})
	return slices.DeleteFunc(slices.Clone(winners), func(e *explanation) bool {
		slack := settle + recoveryScore/e.stallsPerSecond()
		return slices.ContainsFunc(winners, func(worse *explanation) bool {
			adjoins := math.Abs(e.ended-worse.began) < slack || math.Abs(e.began-worse.ended) < slack
			return adjoins && worse.share() > e.share()
		})
	})
}

// disown frees stalls from the smaller parts that have lost most of their others to settled cables.
func disown(stalls []*observation, settled map[*explanation]bool) {
	outdated := map[*explanation]bool{}
	for _, o := range stalls {
		if _, known := outdated[o.owner]; !known && o.owner != nil {
			outdated[o.owner] = o.owner.mostly(func(o *observation) bool { return settled[o.owner] })
		}
		if outdated[o.owner] {
			o.owner = nil
		}
	}
}

// routeTimes is when each of some routes does not count.
type routeTimes struct {
	routes []route // in a fixed order
	times  map[route][]span
}

// setRoutesAside adds the routes over a cable, for the time of its loss.
func (in *inference) setRoutesAside(aside *routeTimes, e *explanation) {
	for _, r := range in.switches[in.cables[e.a].ends[0].at].routes {
		if !in.covers(e.part, r) {
			continue
		}
		if aside.times[r] == nil {
			aside.routes = append(aside.routes, r)
		}
		aside.times[r] = union(append(aside.times[r], e.span))
	}
}

// withoutAttemptsOf returns the corrections that take the attempts on some routes out of the count.
func (in *inference) withoutAttemptsOf(aside routeTimes) (corrections []*observation) {
	for _, r := range aside.routes {
		in.exposure.routesFrom(r.from, in.ports[r.to].node, func(measured route, perSecond float64) {
			for i := 0; measured == r && i < len(aside.times[r]); i++ {
				corrections = append(corrections, &observation{route: r, span: aside.times[r][i], trials: -perSecond})
			}
		})
	}
	return corrections
}
