package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// Seen from one node, a dead leaf looks like a fault of its own port. So a finding on that port
// counts against the node only if other ports show, on routes that avoid the node, that they are healthy.

const (
	// alikeShare is how much of a port's trouble another must have to share its fault.
	alikeShare = 1 / 3.
	// healthyPerFaulty is how many healthy neighbours outweigh one with a separate fault of the same kind.
	healthyPerFaulty = 3
	// sameOnset is the most seconds between the beginnings of two faults that may be one.
	sameOnset = 30
)

// trouble is what some routes showed of one symptom at one time.
type trouble struct {
	// planned and unmeasured are trials, as an [exposure] counts them.
	planned, unmeasured, events float64
	onsets                      []float64
}

func (t *trouble) isMeasured() bool { return t.planned > 0 && t.unmeasured < whole*t.planned }

func (t *trouble) rate() float64 { return t.events / (t.planned - t.unmeasured) }

// witnesses is what some ports say about a fault of another.
type witnesses struct {
	healthy int
	// faulty have the same trouble, and simultaneous counts those whose trouble began at the same time.
	faulty       []int32
	simultaneous int
}

// doubtOfPlace is why a finding may not be this node's own fault, or "".
func (v ownVerdict) doubtOfPlace(f *finding) string {
	isOthers := func(p Place) bool { return !v.isOwn(p) }
	switch {
	case isOthers(f.Place):
		return "that cannot be told from a fault of this node"
	case slices.ContainsFunc(f.Alternatives, isOthers):
		return "the fault may be of " + f.Alternatives[slices.IndexFunc(f.Alternatives, isOthers)].String()
	case f.explained == nil:
		return v.doubtOfState(f)
	}
	doubt := "none of its ports is known"
	for _, port := range v.self().ports {
		isOnPort := func(o *observation) bool { return o.from == port || o.to == port }
		if (f.Rail == "" || f.Rail == v.judge.railAt(port)) && slices.ContainsFunc(f.explained.observations, isOnPort) {
			if doubt = v.doubtOfPort(f, port); doubt == "" {
				break
			}
		}
	}
	return doubt
}

// doubtOfState is for what no route shows: a rail that is down, missing or set up wrongly.
// Every like node that answered must be free of it.
func (v ownVerdict) doubtOfState(f *finding) string {
	j, self, healthy := v.judge, v.self(), 0
	if f.Scope == ScopeNode && len(self.Report.Rails) > 0 {
		return "no probe shows that"
	}
	described := v.ownRail(f.Rail)
	if len(j.nodes) == 1 && described != nil {
		return ""
	}
	neighbours := 0
	for i := range j.nodes {
		n := &j.nodes[i]
		if n == self || n.Report == nil || n.Maintenance || described == nil && stem(n.Name) != stem(self.Name) {
			continue
		}
		works := func(r api.Rail) bool {
			return r.Up && (f.Rail == "" || r.Name == f.Rail) && (f.Cause != api.SmallMTU || r.MTU > leastMTU(described))
		}
		if !slices.ContainsFunc(n.Report.Rails, works) {
			return n.Name + " is no better"
		}
		healthy++
		if n.group == self.group {
			neighbours++
		}
	}
	if neighbours == 0 || 2*healthy < v.Asked-1 {
		return "too few neighbours are shown healthy"
	}
	return ""
}

func (v ownVerdict) ownRail(name string) *api.Rail {
	if port := v.judge.knownPort(v.judge.From, name); port != noPort {
		return v.judge.ports[port].described
	}
	return nil
}

// doubtOfPort holds the bad routes of one of this node's ports against those of its neighbours and its peers.
func (v ownVerdict) doubtOfPort(f *finding, port int32) string {
	j, e := v.judge, f.explained
	admitted := e.symptom == Down && j.admitsDown(part{level: portLevel, a: port}, e.span)
	if admitted && len(j.nodes) == 1 {
		return ""
	}
	if !admitted && e.symptom != Loss && e.share() < whole {
		return "its other routes work"
	}
	troubles := j.troubles(e, j.ports[port].node)
	ask := func(chosen func(other int32) bool) (w witnesses) {
		for other := range int32(len(j.ports)) {
			if j.ports[other].node != j.ports[port].node && chosen(other) {
				j.addWitness(&w, e, other, &troubles[other], &troubles[port], admitted)
			}
		}
		return w
	}
	isNeighbour, leafKnown := j.sharesLeafWith(port)
	neighbours := ask(isNeighbour)
	peers := ask(func(other int32) bool {
		return slices.ContainsFunc(e.observations, func(o *observation) bool {
			return o.from == port && o.to == other || o.from == other && o.to == port
		})
	})
	outweighed := leafKnown && neighbours.simultaneous == 0 && neighbours.healthy >= healthyPerFaulty*len(neighbours.faulty)
	switch {
	case len(neighbours.faulty) > 0 && !outweighed:
		return j.nodeAt(neighbours.faulty[0]).Name + " is no better"
	case neighbours.healthy == 0, !leafKnown && 2*neighbours.healthy < v.Asked-1:
		return "too few neighbours are shown healthy"
	case peers.healthy <= len(peers.faulty):
		return "its peers are not shown healthy"
	case !leafKnown && j.beganElsewhereToo(e, port, troubles):
		return "other ports went bad with it"
	default:
		return ""
	}
}

// sharesLeafWith returns the test for a port's neighbours. Where the leaf is not known, any port of the rail may be one.
func (g *graph) sharesLeafWith(port int32) (isNeighbour func(other int32) bool, known bool) {
	own := &g.ports[port]
	if own.plugged != noSwitch {
		return func(other int32) bool { return g.ports[other].plugged == own.plugged }, true
	}
	return func(other int32) bool {
		return g.ports[other].rail == own.rail && (own.group == noGroup || g.ports[other].group == own.group)
	}, own.group != noGroup
}

// addWitness adds what a port shows. Beside a port that has lost its link, it is enough that another has kept its own.
func (j *judge) addWitness(w *witnesses, e *explanation, port int32, its, own *trouble, admitted bool) {
	n, at := j.nodeAt(port), e.timeOfTest()
	if !n.isComplete() || j.ports[port].described == nil || !j.ranAt(j.ports[port].node, min(at.ended, 0)) {
		return
	}
	lostLink := slices.ContainsFunc(j.portsDown[port], at.overlaps) || e.isOpen() && !j.ports[port].described.Up
	isAlike := its.isMeasured() && its.events > 0 && its.rate() >= alikeShare*own.rate()
	switch {
	case !lostLink && !isAlike:
		if its.isMeasured() || admitted {
			w.healthy++
		}
	case !n.Maintenance:
		w.faulty = append(w.faulty, port)
		if len(its.onsets) == 0 || math.Abs(median(its.onsets)-e.began) <= sameOnset {
			w.simultaneous++
		}
	}
}

// beganElsewhereToo reports whether a port of the rail that gave no report went bad when another did.
func (j *judge) beganElsewhereToo(e *explanation, port int32, troubles []trouble) bool {
	for other := range int32(len(j.ports)) {
		its, p := &troubles[other], &j.ports[other]
		if p.node == j.ports[port].node || p.rail != j.ports[port].rail || j.nodeAt(other).Report != nil {
			continue
		}
		// One stall is chance.
		isBad := its.events > 0 && (e.symptom != Loss || its.events > 1) && its.isMeasured()
		if isBad && its.rate() >= alikeShare*troubles[port].rate() && math.Abs(median(its.onsets)-e.began) <= sameOnset {
			return true
		}
	}
	return false
}

// timeOfTest is when other ports are held against a fault: now if it lasts, and else in its middle.
// Stalls are rare, so loss takes all of its time.
func (e *explanation) timeOfTest() span {
	if e.symptom == Loss {
		return e.span
	}
	at := 0.0
	if !e.isOpen() {
		at = (e.began + e.ended) / 2
	}
	return span{at, at}.widened(settle)
}

// troubles returns those of each port at the time of a fault. The routes of one node count only for its own ports.
func (j *judge) troubles(e *explanation, node int32) []trouble {
	troubles, at := make([]trouble, len(j.ports)), e.timeOfTest()
	atEnds := func(r route, add func(*trouble)) {
		ofNode := j.ports[r.from].node == node || j.ports[r.to].node == node
		for _, end := range [...]int32{r.from, r.to} {
			if !ofNode || j.ports[end].node == node {
				add(&troubles[end])
			}
		}
	}
	for from := range int32(len(j.ports)) {
		j.exposureTo(e.symptom).routesFrom(from, anyPeer, func(r route, trials float64) {
			atEnds(r, func(t *trouble) { t.planned += trials })
		})
	}
	for _, c := range j.corrections[e.symptom] {
		if c.trials < 0 && c.overlaps(at) {
			atEnds(c.route, func(t *trouble) { t.unmeasured -= c.trials * c.shareOf(at) })
		}
	}
	for _, o := range j.seen[e.symptom] {
		if o.events > 0 && o.overlaps(at) {
			atEnds(o.route, func(t *trouble) {
				t.events += o.events
				t.onsets = append(t.onsets, o.began)
			})
		}
	}
	return troubles
}

// shareOf is how much of another stretch of time, up to the snapshot's, lies within this one.
func (s span) shareOf(other span) float64 {
	return max(0, span{max(s.began, other.began), min(s.ended, other.ended)}.length()) / cmp.Or(other.length(), 1)
}
