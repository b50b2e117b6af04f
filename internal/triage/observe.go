package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// slowSymptoms are what a slow link of each kind shows. A bandwidth or cm link that fails shows the same.
var slowSymptoms = map[probe.Kind]Symptom{probe.Latency: Latency, probe.Bandwidth: Bandwidth, probe.CM: CM}

// observe turns every report's episodes into observations.
func (j *judge) observe() {
	var undecided []*episode
	j.lastBad = map[symptomRoute]*observation{}
	for i := range j.nodes {
		clear(j.lastBad)
		episodes := j.nodes[i].episodes
		slices.SortFunc(episodes, byRoute)
		for start, end := 0, 0; start < len(episodes); start = end {
			for end < len(episodes) && episodes[end].route == episodes[start].route {
				end++
			}
			undecided = append(undecided, j.observeRoute(episodes[start:end])...)
		}
		j.observeBundles(int32(i))
	}
	// A large probe that fails beside a small one that is not measured goes by its ports' other routes.
	passSmall := map[int32]bool{}
	for _, o := range j.seen[LargeOnly] {
		if o.events > 0 {
			passSmall[o.from], passSmall[o.to] = true, true
		}
	}
	for _, e := range undecided {
		if passSmall[e.route.from] || passSmall[e.route.to] {
			j.observeFailure(LargeOnly, e, e.span)
		} else {
			j.observeFailure(Down, e, e.span)
		}
	}
	j.learnBackground()
}

func byRoute(a, b episode) int {
	if a.route != b.route {
		return cmp.Or(int(a.route.from-b.route.from), int(a.route.to-b.route.to), a.route.path-b.route.path)
	}
	return cmp.Or(cmp.Compare(a.began, b.began), cmp.Compare(a.Probe, b.Probe), cmp.Compare(a.State, b.State))
}

// observeRoute takes the episodes of one route. It returns the failures that it cannot class.
func (j *judge) observeRoute(episodes []episode) (undecided []*episode) {
	for i := range episodes {
		switch e := &episodes[i]; {
		case e.State == api.Lossy:
			j.observeStalls(e)
		case e.State == api.Burst && !e.isOpen():
			during := span{e.began - 1/4., e.ended}
			j.correct(Loss, e.route, during, float64(e.Count)/(during.ended-during.began))
		case e.State == api.Slow, e.State == api.Apart:
			j.observeLevel(e)
		case !j.isFailure(e):
			j.observeUnmeasured(e, episodes)
		case e.bundle.Kind != probe.Latency:
			j.observeFailure(slowSymptoms[e.bundle.Kind], e, e.span)
		case !j.classFailure(e, episodes):
			undecided = append(undecided, e)
		}
	}
	return undecided
}

// isFailure reports whether an episode is one of the fabric's, and not of a daemon at either end.
func (j *judge) isFailure(e *episode) bool {
	return e.State == api.Down && e.Reason != probe.PeerDown && e.Reason != probe.NoReply && !j.isDaemonsDoing(e)
}

// classFailure tells loss of large packets from loss of all, by the smaller probes on the route.
func (j *judge) classFailure(e *episode, episodes []episode) (decided bool) {
	j.correct(Loss, e.route, e.span, -float64(e.bundle.PerSecond))
	if e.bundle.Size <= j.ports[e.route.from].smallest {
		j.observeFailure(Down, e, e.span)
		return true
	}
	during := e.span
	for i := range episodes {
		other := &episodes[i]
		smaller := other.bundle.Kind == probe.Latency && other.bundle.Size < e.bundle.Size
		switch {
		case !smaller || !other.overlaps(e.widened(settle)):
		case other.State == api.Down && other.ended+2*settle >= min(e.ended, 0):
			e.shows = Down
			return true
		case other.State == api.Down:
			during.began = max(during.began, other.ended)
		case other.State == api.Unclear && other.ended >= e.ended:
			return false
		}
	}
	j.observeFailure(LargeOnly, e, during)
	return true
}

func (j *judge) observeFailure(symptom Symptom, e *episode, during span) {
	o := observation{route: e.route, span: during, score: certain, firm: !during.isOpen() || during.length() >= settle}
	o.firm = o.firm && !e.Overdue       // its run may yet pass
	if e.bundle.Kind != probe.Latency { // one such failure may be a lost packet, or a busy peer
		failures := float64(e.Count) * unexplainedShare(e.span, j.contention(e.route, e.bundle))
		if failures == 0 {
			j.correct(symptom, e.route, during, -1)
			return
		}
		o.score = readingsScore(failures)
		o.firm = failures >= health.Confirmed || failures > 1 && during.length() >= warmUp
	}
	switch e.Reason {
	case probe.RailDown:
		j.portsDown[e.route.from] = append(j.portsDown[e.route.from], during)
	case probe.PeerRailDown:
		j.portsDown[e.route.to] = append(j.portsDown[e.route.to], during)
	}
	j.observeBad(symptom, e, o)
}

func readingsScore(readings float64) float64 {
	return -math.Log(chanceOfSlow) * min(readings, maxReadings)
}

// observeBad adds a bad route. A route counts once, however many of its links are bad at the time.
func (j *judge) observeBad(symptom Symptom, e *episode, o observation) {
	if symptom == "" {
		return
	}
	e.shows = symptom
	o.events, o.episodes = 1, []*episode{e}
	key := symptomRoute{symptom, o.route}
	last := j.lastBad[key]
	if last == nil || !last.overlaps(o.widened(settle)) {
		j.lastBad[key] = &o
		j.seen[symptom] = append(j.seen[symptom], &o)
		return
	}
	if o.score > last.score {
		last.score, last.level, last.typical = o.score, o.level, o.typical
	}
	switch {
	case last.isStanding() && !o.isStanding():
		last.span = o.span
		last.episodes = slices.Insert(last.episodes, 0, e)
	case o.isStanding():
		last.episodes = append(last.episodes, e)
	default:
		last.span = last.joined(o.span)
		last.episodes = append(last.episodes, e)
	}
	last.firm = last.firm || o.firm
}

// isStanding reports whether a route is only unlike others. Nothing then says when that began.
func (o *observation) isStanding() bool { return o.episodes[0].State == api.Apart }

type symptomRoute struct {
	symptom Symptom
	route   route
}

// observeUnmeasured takes a route out of the trials of each symptom that none of its other links can show.
func (j *judge) observeUnmeasured(e *episode, episodes []episode) {
	p := &j.ports[e.route.from]
	if p.shows(e.bundle, Loss) {
		j.correct(Loss, e.route, e.span, -float64(e.bundle.PerSecond))
	}
	for _, symptom := range fabricSymptoms {
		if symptom == Loss || !p.shows(e.bundle, symptom) {
			continue
		}
		// Of several links that are all unmeasured, the first bundle's stands for the route.
		other := func(b *api.Bundle) bool {
			unmeasured := func(o episode) bool {
				return o.bundle == b && (o.State == api.Unclear || o.State == api.Down) && o.overlaps(e.span)
			}
			earlier := slices.Index(p.bundles, b) < slices.Index(p.bundles, e.bundle)
			return b != e.bundle && p.shows(b, symptom) && (earlier || !slices.ContainsFunc(episodes, unmeasured))
		}
		if !j.anyOn(e.route, other) {
			j.correct(symptom, e.route, e.span, -1)
		}
	}
}

// correct changes the count of a route's trials for a time.
func (j *judge) correct(symptom Symptom, r route, during span, trials float64) {
	if j.nodeAt(r.from).isComplete() {
		j.corrections[symptom] = append(j.corrections[symptom], correction{r, during, trials})
	}
}

type correction struct {
	route
	span
	trials float64
}
