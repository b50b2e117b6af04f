package triage

import (
	"maps"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// maxPieces is into how many stretches the stalls of an episode are cut, where it does not list them.
	maxPieces = 32
	// manyStalls is about how many observations the episodes that list only some of their stalls may give together.
	manyStalls = 1 << 16
)

// piecesEach is fewer when many links are lossy, which bounds the work. The rate of loss stays exact.
func (g *graph) piecesEach() int {
	return min(max(manyStalls/max(g.longLossy, 1)/2, 1), maxPieces)
}

// observeStalls takes a lossy episode. Its earlier stalls are spread evenly, and count as the listed ones do.
func (j *judge) observeStalls(e *episode) {
	if e.Count <= 0 || e.isOpen() {
		return
	}
	heldUp := append(j.heldUp(e.route, e.bundle), j.slowOnThisRailAlone(e)...)
	heldUpShare := func(during span) float64 {
		if slices.ContainsFunc(heldUp, during.overlaps) {
			return 1
		}
		return 0
	}
	listed, pieces := e.Stalls[max(0, len(e.Stalls)-e.Count):], j.piecesEach()
	apart := len(listed) // how many of the last ones are observations of their own
	if pieces < maxPieces && e.Count > len(listed) {
		apart = min(apart, pieces-1)
	}
	held, resent := 0.0, 0
	for i, stall := range listed {
		at := e.ended - float64(stall.Before)
		share := heldUpShare(span{at - float64(stall.Seconds), at})
		if i >= len(listed)-apart {
			j.observeStall(e, stall, span{at, at}, 1, share)
		}
		held += share
		if stall.Resent {
			resent++
		}
	}
	earlier, like := float64(e.Count-apart), api.Stall{Resent: 2*resent > len(listed)}
	from, last := max(e.began, j.asked.began-api.LossLookback.Seconds()), e.ended
	if len(listed) > 0 {
		like.Seconds = listed[0].Seconds
	}
	if apart > 0 {
		last -= float64(listed[len(listed)-apart].Before) + e.length()/float64(e.Count)
	}
	if last > e.began {
		earlier *= max(0, last-from) / (last - e.began)
	}
	observe := func(during span, stalls float64) {
		share := heldUpShare(span{during.ended, during.ended})
		if len(listed) > 0 {
			share = held / float64(len(listed))
		}
		j.observeStall(e, like, during, stalls, share)
	}
	if from = min(from, last); earlier > 0 {
		observe(span{from, from}, min(earlier, 1))
	}
	times := min(math.Ceil(earlier-1), float64(pieces))
	for i, length := 0.0, (last-from)/times; i < times; i++ {
		observe(span{from + i*length, from + (i+1)*length}, (earlier-1)/times)
	}
}

// observeStall adds the stalls of some time, of which a share was held up.
func (j *judge) observeStall(e *episode, stall api.Stall, during span, stalls, heldUp float64) {
	at := during.ended
	loaded := j.isLoaded(e.route, span{during.began - float64(stall.Seconds), at})
	// No queue holds a packet for as long as a sender waits to resend it.
	if loaded && !stall.Resent && (stall.Seconds == 0 || stall.Seconds < e.bundle.Resend) {
		j.tallies[e.route.from].queued += stalls
		j.tallies[e.route.to].queued += stalls
		return
	}
	o := &observation{
		route: e.route, span: span{at, at}, over: during.length(), events: stalls * (1 - heldUp),
		heldUp: stalls * heldUp, resent: stall.Resent, firm: true, episodes: []*episode{e},
	}
	if loaded || e.bundle.Software {
		o.background = mostBackground
	}
	j.seen[Loss] = append(j.seen[Loss], o)
}

// setAttemptsAside takes out the attempts among which a graver fault's stalls came. They would else count as healthy.
func (j *judge) setAttemptsAside(stalls []*observation) {
	type linkInFault struct {
		link  *episode
		fault *explanation
	}
	var keys []linkInFault // in a fixed order
	spans := map[linkInFault]span{}
	for _, o := range stalls {
		key, during := linkInFault{o.episodes[0], j.faultOf(o.route, o.span, Loss)}, span{o.began - o.over, o.ended}
		if before, known := spans[key]; known {
			during = during.joined(before)
		} else {
			keys = append(keys, key)
		}
		spans[key] = during
	}
	for _, key := range keys {
		j.correct(Loss, key.link.route, spans[key], -float64(key.link.bundle.PerSecond))
	}
}

// tally is what one port has to show for loss, over the routes from it and to it.
type tally struct {
	// attempts were made lately, at perSecond.
	attempts, perSecond float64
	// stalls count as loss, and queued ones were put down to a job's load. Both are of the whole lookback.
	stalls, queued float64
	lastStall      float64
	// noise is the highest background that its hosts' pauses have given a stall, and noisy
	// is set if that was high at the time that is asked about.
	noisy    bool
	noise    float64
	software bool
}

// watched is for how many seconds a bundle's attempts are known to have been made, lately.
func (j *judge) watched(from int32, b *api.Bundle) float64 {
	if b.Resend > 0 {
		return float64(b.Watched)
	}
	// The first release does not tell, and reports stalls only this far back.
	return max(0, min(api.Lookback.Seconds(), -j.offset(j.nodeAt(from).Report.Started)))
}

// lookback is the share of a port's tallied stalls that fell among its tallied attempts, at a steady rate.
func (t *tally) lookback() float64 {
	if t.attempts >= t.perSecond*health.WatchedTime.Seconds()*(1-math.Exp(-2)) {
		return t.attempts / t.perSecond / api.LossLookback.Seconds()
	}
	watched := t.attempts / t.perSecond / health.WatchedTime.Seconds()
	return watched / -math.Log1p(-watched)
}

// lossShare is the share of a port's attempts that were lost.
func (t *tally) lossShare() float64 { return t.stalls * t.lookback() / t.attempts }

// learnBackground tallies the ports' stalls, and measures the loss of the healthy ones.
func (j *judge) learnBackground() {
	stalls := j.seen[Loss]
	sortByStart(stalls)
	lately := span{j.asked.ended - api.LossLookback.Seconds(), j.asked.ended + settle}
	for _, o := range stalls {
		for _, end := range [...]int32{o.from, o.to} {
			if t := &j.tallies[end]; o.events > 0 && o.overlaps(lately) {
				t.stalls += o.events
				t.lastStall = max(t.lastStall, o.began)
			}
		}
	}
	var shares, attempts []float64
	for i := range j.tallies {
		if t := &j.tallies[i]; t.attempts > 0 {
			shares = append(shares, t.lossShare())
			attempts = append(attempts, t.attempts/t.lookback())
		}
	}
	typical := median(shares)
	j.background = min(max(min(typical, j.lossOfMedianRoute(lately)), leastBackground), mostBackground)
	if len(shares) >= manyPorts && typical > 0 {
		// What is left of the ports' variance, after that of counting, is how much they really differ.
		variance := math.Pow(deviation(shares, typical), 2) - typical/median(attempts)
		// Few stalls give a variance by chance, so they are taken to differ by no more than they lose.
		j.lossVariance = min(max(skew*variance, 0), math.Pow(min(typical, j.background), 2))
	}
	for _, o := range stalls {
		o.background = max(o.background, j.background)
	}
	j.addHostNoise(stalls)
}

// lossOfMedianRoute bounds the background from above. A lossy cable raises the share of most ports of a small
// fabric, and of few of its routes. It is 1 where no trace tells of cables.
func (j *judge) lossOfMedianRoute(lately span) float64 {
	if len(j.ways) == 0 {
		return 1
	}
	stalls, attempts, routes := map[route]float64{}, 0.0, 0
	for _, o := range j.seen[Loss] {
		if o.overlaps(lately) {
			stalls[o.route] += o.events
		}
	}
	for i := range int32(len(j.ports)) {
		if t := &j.tallies[i]; t.attempts > 0 {
			attempts += t.attempts / t.lookback() / 2 // each route counts at both ends
		}
		j.exposureTo(Down).routesFrom(i, anyPeer, func(route, float64) { routes++ })
	}
	counts := slices.AppendSeq(make([]float64, max(0, routes-len(stalls))), maps.Values(stalls))
	if attempts == 0 {
		return 1
	}
	// The mean of a Poisson count is at most ln 2 above its median.
	return (median(counts) + math.Ln2) * float64(routes) / attempts
}

// tallyAttempts adds a bundle's attempts to the ports at both ends.
func (j *judge) tallyAttempts(from int32, bundle int) {
	b := j.ports[from].bundles[bundle]
	attempts := float64(b.PerSecond) * j.watched(from, b)
	j.eachLink(from, bundle, func(r route) {
		if j.anyHeldUp || b.Software {
			for _, s := range j.heldUp(r, b) {
				j.correct(Loss, r, s, -float64(b.PerSecond))
			}
		}
		for _, end := range [...]int32{r.from, r.to} {
			t := &j.tallies[end]
			t.attempts += attempts
			t.perSecond += float64(b.PerSecond)
			t.software = t.software || b.Software
		}
	})
}

// dispersion is by how much a score overstates the evidence, because healthy ports differ.
func (j *judge) dispersion(attempts, background float64) float64 {
	return 1 + attempts*j.lossVariance/background
}

// independentPorts is over how many ports' differences the loss of a part is an average.
func (e *explanation) independentPorts() float64 {
	if e.level <= nodeLevel {
		return 1
	}
	// A route's loss is the sum of its ends', so the busiest end decides.
	stalls, most := map[int32]float64{}, 0.0
	for _, o := range e.observations {
		stalls[o.from] += o.events
		stalls[o.to] += o.events
		most = max(most, stalls[o.from], stalls[o.to])
	}
	return max(1, e.events/most)
}

// repetition is by how much it does so because one pause of a port stalls a whole batch of links.
func (e *explanation) repetition() float64 {
	type batch struct {
		port int32
		at   int64 // in tenths of a second
	}
	batches := map[batch]bool{}
	for _, o := range e.observations {
		batches[batch{o.from, int64(10 * o.began)}] = true
	}
	return float64(len(e.observations)) / float64(len(batches))
}

func median(values []float64) float64 { return health.BetterMedian(probe.Latency, values) }

// deviation estimates a standard deviation from the median distance to a centre.
func deviation(values []float64, centre float64) float64 {
	distances := make([]float64, len(values))
	for i, value := range values {
		distances[i] = math.Abs(value - centre)
	}
	return 1.4826 * median(distances)
}
