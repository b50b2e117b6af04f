package triage

import (
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// domain is how many of its owner's trials an observation brings to a part with a share. An
// owner with a lower share has healthy routes outside that part.
func (o *observation) domain(share float64) float64 {
	switch {
	case o.owner == nil:
		return o.events
	case o.owner.isAlike(share):
		return o.events / o.owner.share()
	default:
		return o.events / max(o.owner.share(), share)
	}
}

// isAlike reports whether a part that is not wholly at fault has about a share. No fault hits all its routes alike.
func (e *explanation) isAlike(share float64) bool {
	return e.share() < min(whole, alike*share) && share < alike*e.share()
}

// isNeeded is false if a smaller part stands for the same observations.
func (in *inference) isNeeded(p part, through []*observation) bool {
	first := slices.IndexFunc(through, func(o *observation) bool { return o.events > 0 })
	if first < 0 {
		return false
	}
	anyOther := func(differs func(a, b *observation) bool) bool {
		return slices.ContainsFunc(through, func(o *observation) bool {
			return o.events > 0 && differs(o, through[first])
		})
	}
	onOtherRail := func(a, b *observation) bool { return in.ports[a.from].rail != in.ports[b.from].rail }
	switch {
	case in.symptom == Down && in.admitsDown(p, through[first].span):
		return true
	case p.level == pathLevel:
		return in.exposure.of(part{level: portPairLevel, a: p.a, b: p.b}) > in.exposure.of(p.on(bothSides))
	case p.level.spansRails() && !anyOther(onOtherRail):
		return false
	default:
		return anyOther(func(a, b *observation) bool { return a.owner == nil || a.owner != b.owner })
	}
}

// weigh works out an explanation's score and gain, and reports whether it has any. It first gives
// up what a like part has taken, and what a smaller part shows to be a fault of its own.
func (in *inference) weigh(e *explanation) bool {
	latest := e.lastBegan()
	e.giveUp(func(o *observation) bool { return o.isTakenAt(e.level) })
	share, shared := e.share(), e.sharedStalls()
	e.giveUp(func(o *observation) bool {
		return o.owner != nil && (in.isWorse(o, share) || in.reachesBeyond(o.owner, shared))
	})
	if len(e.observations) == 0 || !in.isNeeded(e.part, e.observations) {
		return false
	}
	if e.symptom == Loss {
		e.shorten(latest)
	}
	share = e.share()
	e.score, e.gain = in.fit(e.events, e.trials-e.events, share, e.background), -in.cost(e.part)
	unclaimed := e.trials
	var owners []*explanation // the first two that would be findings, and that have more than a stray stall in it
	for _, o := range e.observations {
		e.score += o.score
		unclaimed -= o.domain(share)
		if o.owner == nil {
			e.gain += o.score + in.fit(o.events, 0, share, e.background)
			continue
		}
		e.gain += in.changeFor(o, share) + e.narrowing(o)
		if len(owners) < 2 && !slices.Contains(owners, o.owner) && in.isProven(o.owner) {
			if stalls, counted := shared[o.owner]; !counted || stalls >= health.Confirmed {
				owners = append(owners, o.owner)
			}
		}
	}
	if e.symptom == Loss { // the owners' stretches of time do not match to the attempt
		unclaimed -= (1 - whole) / 2 * e.trials
	}
	e.gain += in.fit(0, unclaimed, share, e.background)
	if e.symptom != Loss && share < whole {
		e.gain -= namingCost // the share is one more thing to name
	}
	e.support = e.score
	dispersion := in.dispersionOf(e)
	e.score /= dispersion
	if e.symptom == Down && in.admitsDown(e.part, e.span) {
		e.gain += 2 * namingCost
	} else if len(owners) == 1 && owners[0].level >= portLevel { // a stray route must not widen a fault
		e.gain -= 2 * namingCost * dispersion
	}
	return e.gain > 0 && (e.symptom != Loss || share > e.background && e.score > in.cost(e.part))
}

// sharedStalls counts the stalls that a switch or a larger part shares with each port or larger part that owns them.
func (e *explanation) sharedStalls() map[*explanation]float64 {
	if e.symptom != Loss || e.level <= cableLevel {
		return nil
	}
	shared := map[*explanation]float64{}
	for _, o := range e.observations {
		if o.owner != nil && o.owner.level >= portLevel {
			shared[o.owner] += o.events
		}
	}
	return shared
}

// isWorse reports whether an observation's owner has a share that is clearly above another.
func (in *inference) isWorse(o *observation, share float64) bool {
	return o.owner.share() > share && in.changeFor(o, share)/o.events*o.owner.events < -monthlyTests
}

// reachesBeyond reports whether a lossy cable or larger part would be a finding without the stalls that it shares.
func (in *inference) reachesBeyond(owner *explanation, shared map[*explanation]float64) bool {
	if owner.level < cableLevel || shared == nil {
		return false
	}
	within := shared[owner] / owner.events
	return within < everyRoute && owner.score*(1-within) >= in.threshold(owner.part)
}

func (in *inference) dispersionOf(e *explanation) float64 {
	if e.symptom != Loss {
		return 1
	}
	return in.dispersion(e.trials/e.independentPorts(), e.background)
}

func (in *inference) isProven(e *explanation) bool { return e.score >= in.threshold(e.part) }

// giveUp drops some observations that have owners, with their trials. That never raises the share.
func (e *explanation) giveUp(drop func(*observation) bool) {
	share := e.share()
	e.observations = slices.DeleteFunc(e.observations, func(o *observation) bool {
		if !drop(o) {
			return false
		}
		e.events -= o.events
		e.trials -= o.events / max(o.owner.share(), share)
		return true
	})
	e.trials = max(e.trials, e.events)
}

// lastBegan is the time of the latest observation.
func (e *explanation) lastBegan() float64 { return e.observations[len(e.observations)-1].began }

// shorten ends loss at the last stall that it has kept, if the time from there to the
// last that it gave up rules out half of its rate.
func (e *explanation) shorten(givenUp float64) {
	own := span{e.observations[0].began, e.lastBegan()}
	missed := (givenUp - own.ended) * e.events / max(own.length(), settle)
	if missed/2 >= recoveryScore {
		e.ended = own.ended
	}
}

// narrowing is what a lossy cable gains on a host's stall by leaving out the healthy routes of that host.
func (e *explanation) narrowing(o *observation) float64 {
	ofHost := o.isTakenAt(portLevel) || o.isTakenAt(nodeLevel)
	if e.symptom != Loss || e.level != cableLevel || !ofHost || !o.owner.isAlike(e.share()) {
		return 0
	}
	return o.events * max(0, math.Log(e.share()/o.owner.share()))
}

// fit scores bad and good trials under a share: stalls against their background, and routes by themselves.
func (in *inference) fit(bad, good, share, background float64) float64 {
	if in.symptom == Loss {
		return fit(bad, good, share) - fit(bad, good, background)
	}
	return routeWeight * fit(bad, good, share)
}

// changeFor is what the model gains if an observation moves from its owner to a part with another share.
func (in *inference) changeFor(o *observation, share float64) float64 {
	owner := o.owner
	change := in.fit(o.events, o.domain(share)-o.events, share, owner.background) -
		in.fit(o.events, o.domain(0)-o.events, owner.share(), owner.background)
	if owner.isAlike(share) {
		change = 0
	}
	return change + in.cost(owner.part)*o.events/owner.events
}
