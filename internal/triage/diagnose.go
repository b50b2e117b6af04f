package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

var fabricSymptoms = []Symptom{Down, LargeOnly, Loss, Latency, Bandwidth, CM}

// judge is the work on one snapshot.
type judge struct {
	*graph
	// asked is the snapshot's window, or the moment of its time.
	asked span

	norms   map[class]norm
	loads   [][]span // by rail
	tallies []tally  // by port
	// background is the share of attempts that a healthy port loses, and lossVariance
	// the variance of that among healthy ports.
	background, lossVariance float64

	// These are by node: when its daemon was stopped, and when nothing answered for it.
	away, dark map[int32][]span
	portsDown  map[int32][]span

	seen        map[Symptom][]*observation
	corrections map[Symptom][]correction
	lastBad     map[symptomRoute]*observation // of the report at hand
	exposures   map[Symptom]*exposure

	findings []*finding
	// blamed is when each part was at fault, including the faults that are too young to report.
	blamed       map[part][]*explanation
	blamedLevels [levels]bool
	congested    int      // links that are slow under a job's load
	blind        []string // what could not be judged
	inDoubt      bool     // something was seen that may be a fault
}

// finding is a Finding with what it rests on.
type finding struct {
	Finding
	span
	explained  *explanation // nil if it rests on no route
	earlier    *finding     // the outage before, which it also stands for
	unfinished bool         // its end is only that of a record
	// does and did are what its summary says of the place, now and in the past.
	does, did string
	subject   string // of its summary, if that is not its place
}

// Verdict is what a snapshot shows.
type Verdict struct {
	Diagnosis
	judge *judge
}

// Diagnose says what is broken, or what was in the snapshot's window. If the
// snapshot has a focus, it says only what bears on those nodes.
func Diagnose(snapshot *api.Snapshot) Diagnosis { return Judge(snapshot).Diagnosis }

// Judge is Diagnose for a caller that also wants the links' states, or the ports' rank.
func Judge(snapshot *api.Snapshot) Verdict {
	j := newJudge(snapshot)
	j.learnNorms()
	j.learnLoads()
	j.judgeControl()
	absences := j.findAbsences()
	j.observe()
	for _, symptom := range fabricSymptoms {
		j.judgeSymptom(symptom)
	}
	j.judgeAbsences(absences)
	j.judgeHosts()
	j.judgeRails()
	j.judgeCabling()
	j.nameCauses()
	j.namePortCauses()

	d := Diagnosis{Time: j.Time, Since: j.Window.Since, Until: j.Window.Until, Findings: []Finding{}}
	j.findings = j.selectFindings()
	for _, f := range j.findings {
		d.Findings = append(d.Findings, f.Finding)
	}
	j.describeCoverage(&d)
	return Verdict{d, j}
}

func newJudge(snapshot *api.Snapshot) *judge {
	j := &judge{
		graph: newGraph(snapshot), norms: map[class]norm{},
		away: map[int32][]span{}, dark: map[int32][]span{}, portsDown: map[int32][]span{},
		seen: map[Symptom][]*observation{}, corrections: map[Symptom][]correction{},
		exposures: map[Symptom]*exposure{}, blamed: map[part][]*explanation{},
	}
	j.tallies = slices.Repeat([]tally{{lastStall: math.Inf(-1)}}, len(j.ports))
	if !j.Window.IsZero() {
		j.asked = span{j.offset(j.Window.Since), min(0, j.offset(cmp.Or(j.Window.Until, j.Time)))}
	}
	return j
}

func (j *judge) exposureTo(symptom Symptom) *exposure {
	if symptom == Latency { // the same routes can show both
		symptom = Down
	}
	if j.exposures[symptom] == nil {
		j.exposures[symptom] = j.newExposure(symptom)
	}
	return j.exposures[symptom]
}

// judgeSymptom explains the observations that no graver fault accounts for.
func (j *judge) judgeSymptom(symptom Symptom) {
	in := inference{judge: j, symptom: symptom}
	rails, nodes, earliest := make([]bool, len(j.rails.list)), make([]bool, len(j.nodes)), 0.0
	var blamedStalls []*observation
	for _, o := range j.seen[symptom] {
		switch {
		case !j.isBlamed(o.route, o.span, symptom):
			in.all = append(in.all, o)
			rails[j.ports[o.from].rail] = true
			nodes[j.ports[o.from].node], nodes[j.ports[o.to].node] = true, true
			earliest = min(earliest, o.began)
		case symptom == Loss:
			blamedStalls = append(blamedStalls, o)
		default:
			j.correct(symptom, o.route, o.span, -1)
		}
	}
	if len(in.all) == 0 {
		return
	}
	j.setAttemptsAside(blamedStalls)
	in.exposure = j.exposureTo(symptom)
	j.correctForRestarts(in.exposure, symptom, earliest)
	if symptom == LargeOnly || symptom == Latency { // a route that is down shows neither
		for _, o := range j.seen[Down] {
			j.correct(symptom, o.route, o.span, -1)
		}
	}
	for _, c := range j.corrections[symptom] {
		// Only these can bear on a part that is bad. Stray stalls are on every node, so loss goes by rails alone.
		from, to := &j.ports[c.from], &j.ports[c.to]
		if rails[from.rail] || symptom != Loss && (nodes[from.node] || nodes[to.node]) {
			in.all = append(in.all, &observation{route: c.route, span: c.span, trials: c.trials})
		}
	}
	found := in.explain()
	if symptom == Loss {
		found = in.joinStretches(found)
	}
	slices.SortStableFunc(found, func(a, b *explanation) int { return cmp.Compare(b.events, a.events) })
	for _, e := range found {
		in.accept(e)
	}
}

// correctForRestarts takes out the routes of the daemons that were not watching, from the first fault on.
func (j *judge) correctForRestarts(exposure *exposure, symptom Symptom, earliest float64) {
	for from := int32(0); symptom != Loss && int(from) < len(j.ports); from++ {
		for _, gap := range j.gapsSince(j.ports[from].node, earliest) {
			exposure.routesFrom(from, anyPeer, func(r route, _ float64) { j.correct(symptom, r, gap, -1) })
		}
	}
}

func (j *judge) isBlamed(r route, during span, symptom Symptom) bool {
	return j.faultOf(r, during, symptom) != nil
}

// faultOf returns a known fault of a route that accounts for a lesser symptom at a time, or nil.
// Loss and failures leave a link slow for a while. Before they were proven, they made it slow too.
func (j *judge) faultOf(r route, during span, symptom Symptom) *explanation {
	margin := float64(3 * settle)
	if symptom == Bandwidth || symptom == CM {
		margin = api.Lookback.Seconds()
	}
	within := func(fault *explanation) bool {
		if fault.symptom == Bandwidth && symptom == CM {
			return false
		}
		bothGoOn := during.isOpen() && fault.isOpen()
		beganWithin := during.began <= fault.ended+3*settle && (bothGoOn || during.began >= fault.began-margin)
		return beganWithin && min(during.ended, 0) <= fault.ended+margin
	}
	var room [16]part
	for l := range levels {
		if !j.blamedLevels[l] {
			continue
		}
		for _, p := range j.partsOf(room[:0], r, l) {
			if i := slices.IndexFunc(j.blamed[p], within); i >= 0 {
				return j.blamed[p][i]
			}
		}
	}
	return nil
}

// accept makes a finding of an explanation that the evidence proves.
func (in *inference) accept(e *explanation) {
	if !in.isFault(e) {
		return
	}
	if e.symptom == Loss && in.isHostsLoss(e) {
		in.withhold(e, ": "+format.Percent(e.share())+" of attempts stall, and loss cannot be told from pauses of the hosts")
		return
	}
	if e.symptom == Bandwidth && e.mostly(in.mayBeHostsSpeed) {
		in.withhold(e, " is as slow on other rails, which in software cannot be told from slow hosts")
		return
	}
	if e.symptom == Down && in.isHostsOutage(e) {
		in.withhold(e, " fails while a host is short of CPU; it is too early to tell")
		return
	}
	firm := e.isFirm() && !in.isEarlyForCable(e) && !in.mayBeOfCable(e)
	e.part = in.widest(e.part)
	wide := e.part
	if wide.side != crossing && wide.level != cableLevel {
		wide.side = bothSides
	}
	if firm || e.isOpen() {
		in.blamed[wide] = append(in.blamed[wide], e)
		in.blamedLevels[e.level] = true
	}
	if firm {
		in.findings = append(in.findings, in.describe(e))
	} else if e.isOpen() {
		in.withhold(e, " may be at fault; it is too early to tell")
	}
}

// isFault settles an explanation's score and time, and reports whether it is a fault of its own.
func (in *inference) isFault(e *explanation) bool {
	if e.symptom == Loss {
		e.score /= e.repetition()
		return in.isProven(e) && e.share() >= max(leastLoss, 2*e.background) && !in.isSumOfOthers(e)
	}
	e.span = e.extent()
	// A fault in one direction also slows the other, which is then no second fault.
	unblamed := func(o *observation) bool { return !in.isBlamed(o.route, o.span, e.symptom) }
	return in.isProven(e) && slices.ContainsFunc(e.observations, unblamed)
}

// isSumOfOthers reports whether a pair loses no more than the larger faults on its way account for.
func (in *inference) isSumOfOthers(e *explanation) bool {
	if e.level > pairLevel {
		return false
	}
	sum := 0.0
	for l := portLevel; l < levels; l++ {
		for _, p := range in.partsOf(nil, e.observations[0].route, l) {
			for _, fault := range in.blamed[p] {
				if fault.symptom == Loss {
					sum += fault.share() * (1 - unexplainedShare(e.span, []span{fault.widened(settle)}))
				}
			}
		}
	}
	return e.share() < alike*sum
}

// withhold withholds the all-clear for something that may be a fault, if it was asked about.
// It says why only for the first of each symptom, which is the widest.
func (in *inference) withhold(e *explanation, why string) {
	place, focus := in.place(e.part), in.focus()
	matters := focus == nil && !in.inMaintenance(place) || focus != nil && in.bearsOn(place, focus)
	if matters && in.isAsked(e.span) && !in.withheld {
		in.inDoubt, in.withheld = true, true
		in.blind = append(in.blind, place.String()+why)
	}
}

// extent leaves out the earliest tenth of the routes, which may have been bad for reasons of their own.
func (e *explanation) extent() span {
	timed := slices.DeleteFunc(slices.Clone(e.observations), (*observation).isStanding)
	if len(timed) == 0 {
		timed = e.observations
	}
	early := len(timed) / 10
	if e.level == cableLevel { // many of its routes may cross another cable that failed before
		early = len(timed) / 2
	}
	extent := timed[early].span
	for _, o := range e.observations {
		extent.ended = max(extent.ended, o.ended)
	}
	return extent
}

// isFirm reports whether a fault has lasted for long enough to be placed.
func (e *explanation) isFirm() bool {
	if e.symptom == Loss {
		return e.outlastsAPause()
	}
	needed := 1
	if e.level > pairLevel && e.symptom != Down && e.symptom != LargeOnly { // one stray reading must not widen a slow pair
		needed = min(2, len(e.observations))
	}
	// Routes recover one after another, and the fault stands until the last firm one has.
	stands := false
	for _, o := range e.observations {
		if o.firm {
			needed--
			stands = stands || o.isOpen() == e.isOpen()
		}
	}
	return needed <= 0 && stands
}

// outlastsAPause is false for stalls that came at about one time, which are not loss.
func (e *explanation) outlastsAPause() bool { return e.lastBegan()-e.began >= settle }

func (e *explanation) isConfirmed() bool {
	return e.mostly(func(o *observation) bool { return o.resent })
}

func (e *explanation) mostly(holds func(*observation) bool) bool {
	count := 0
	for _, o := range e.observations {
		if holds(o) {
			count++
		}
	}
	return 2*count > len(e.observations)
}
