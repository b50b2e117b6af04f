package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	// A port flaps if it failed [health.Confirmed] times within flapWindow, the last within lastFlap.
	// A report of the present shows failures for lastFlap.
	flapWindow, lastFlap = 10 * time.Minute, 3 * api.Lookback
	// A failure must last unfitOutage seconds to make a node unfit, and any other fault unfitDecline.
	// By then a fault of the leaf shows on the neighbours too.
	unfitOutage, unfitDecline = 10, 30
)

// FitnessVerdict says whether a node may run jobs.
type FitnessVerdict string

// The verdicts on a node.
const (
	Fit            FitnessVerdict = "fit"
	Unfit          FitnessVerdict = "unfit" // the fault is shown to be its own
	FitnessUnknown FitnessVerdict = "unknown"
)

// Fitness is the JSON of `healthcheck` and of /api/v1/healthcheck.
type Fitness struct {
	Time    time.Time      `json:"time"`
	Node    string         `json:"node"`
	Verdict FitnessVerdict `json:"verdict"`
	Reason  string         `json:"reason"`
	// Finding is the one that the reason names.
	Finding  *Finding `json:"finding,omitempty"`
	Asked    int      `json:"nodes_asked"`
	Answered int      `json:"nodes_answered"`
}

// FitnessLookback is how much of the past [JudgeFitness] needs, given the node's own report of the present.
func FitnessLookback(own *api.Report, cleanFor time.Duration) time.Duration {
	if mayFlap(own) {
		return max(cleanFor, flapWindow)
	}
	return cleanFor
}

func mayFlap(own *api.Report) bool {
	return own != nil && slices.ContainsFunc(own.Episodes, func(e api.Episode) bool {
		return e.State == api.Down && !e.Open() && own.Time.Sub(e.Ended) <= lastFlap
	})
}

// JudgeFitness says whether the node that gathered a snapshot is fit for jobs, and has been for cleanFor.
// The snapshot needs the reports of that node, of its neighbours on the leaf, and of some of its peers.
func JudgeFitness(snapshot *api.Snapshot, cleanFor time.Duration) Fitness {
	asked := judgeOwn(snapshot, cleanFor)
	fitness := asked.fitness()
	if fitness.Verdict != Unfit && !snapshot.Window.IsZero() && mayFlap(asked.self().Report) {
		if flapping, flaps := judgeOwn(snapshot, flapWindow).flaps(); flaps {
			return flapping
		}
	}
	return fitness
}

// ownVerdict is a verdict on the node that gathered the snapshot.
type ownVerdict struct{ Verdict }

func judgeOwn(snapshot *api.Snapshot, past time.Duration) ownVerdict {
	narrowed := *snapshot
	narrowed.Focus, narrowed.Window = []string{snapshot.From}, api.Window{}
	if past > 0 {
		narrowed.Window = api.Window{Since: snapshot.Time.Add(-past), Until: snapshot.Time}
	}
	return ownVerdict{Judge(&narrowed)}
}

func (v ownVerdict) self() *node { return &v.judge.nodes[v.judge.nodeIndex[v.judge.From]] }

func (v ownVerdict) answer(verdict FitnessVerdict, reason string, f *finding) Fitness {
	fitness := Fitness{
		Time: v.Time, Node: v.judge.From, Verdict: verdict, Reason: reason, Asked: v.Asked, Answered: v.Answered,
	}
	if f != nil {
		fitness.Finding = &f.Finding
	}
	return fitness
}

// isOwn reports whether a place is this node's network, or one of its ports.
func (v ownVerdict) isOwn(p Place) bool {
	return p.Node == v.judge.From && (p.Scope == ScopeRail || p.Scope == ScopeNode)
}

func (v ownVerdict) fitness() Fitness {
	if !v.self().isComplete() {
		return v.answer(FitnessUnknown, "its own daemon gave no complete report; see `rdmaprobed status`", nil)
	}
	var doubts []Fitness
	var elsewhere *finding
	for _, f := range v.judge.findings {
		switch {
		case f.Scope == ScopeDaemon, f.Scope == ScopeHost, f.Cause == api.Congestion:
		case !v.isOwn(f.Place) && !slices.ContainsFunc(f.Alternatives, v.isOwn):
			elsewhere = cmp.Or(elsewhere, f)
		default:
			doubt := cmp.Or(doubtOfKind(f), v.doubtOfPlace(f), doubtOfLength(f))
			if doubt == "" {
				return v.answer(Unfit, v.headline(f), f)
			}
			doubts = append(doubts, v.answer(FitnessUnknown, f.Summary+", but "+doubt, f))
		}
	}
	switch {
	case len(doubts) > 0:
		return doubts[0]
	case !v.Conclusive:
		return v.answer(FitnessUnknown, v.blindSpot(), nil)
	case elsewhere == nil && v.Since.IsZero():
		return v.answer(Fit, "no fault found on "+format.Plural(len(v.self().Report.Rails), "rail"), nil)
	case elsewhere == nil:
		return v.answer(Fit, "no fault found in the last "+format.Age(v.Until.Sub(v.Since)), nil)
	case !v.Since.IsZero() && slices.ContainsFunc(v.self().ports, v.isHidden):
		return v.answer(FitnessUnknown, "its ports are not shown clean, since "+elsewhere.Summary, elsewhere)
	default:
		return v.answer(Fit, "the fault is not its own: "+elsewhere.Summary, elsewhere)
	}
}

func (v ownVerdict) headline(f *finding) string {
	headline := f.Summary
	if !f.isOpen() {
		headline += " until " + format.Age(duration(-f.ended)) + " ago"
	}
	if f.Cause != "" && f.Symptom != Config {
		headline += " (" + string(f.Cause) + ")"
	}
	return headline
}

// blindSpot prefers what is unknown of this node to what is unknown of its witnesses.
func (v ownVerdict) blindSpot() string {
	for _, blind := range v.Blind {
		if strings.Contains(blind, v.judge.From) {
			return blind
		}
	}
	if len(v.Blind) > 0 {
		return v.Blind[0]
	}
	return "too little is measured; `rdmaprobed status` says why"
}

// doubtOfKind is why a fault of this kind makes no node unfit, or "".
func doubtOfKind(f *finding) string {
	switch {
	case f.Symptom == CM:
		return "jobs may not use that"
	case f.Cause == api.OtherNamespace:
		return "jobs may still reach it"
	case f.Cause == api.Miscabled && f.explained == nil:
		return "it works"
	case f.Symptom == Loss && f.Cause == "" && !f.explained.isConfirmed():
		return "no counter confirms it"
	case f.Cause == "" && f.explained != nil && f.explained.mostly((*observation).isSlightlyUnlike):
		return "only a little, beside few like ports"
	default:
		return ""
	}
}

// isSlightlyUnlike reports whether a route has always been a little worse than like ones. A check
// sees too few ports to know how much healthy ones differ.
func (o *observation) isSlightlyUnlike() bool {
	return o.isStanding() && max(o.level/o.typical, o.typical/o.level) < looseTolerance
}

func doubtOfLength(f *finding) string {
	least := float64(unfitDecline)
	if f.explained == nil || f.explained.symptom == Down || f.explained.symptom == LargeOnly {
		least = unfitOutage
	}
	lasted := f.length()
	if f.Outages > 1 && f.explained != nil { // the time between two outages is no fault
		lasted = f.explained.length()
	}
	if lasted < least {
		return "only for " + format.Age(duration(lasted))
	}
	return ""
}

// flaps finds a port that keeps failing, each time too briefly or too long ago to be a fault now.
func (v ownVerdict) flaps() (fitness Fitness, found bool) {
	outages := map[Place][]span{}
	for _, f := range v.judge.findings {
		for outage := f; outage != nil; outage = outage.earlier {
			if v.isOwnOutage(outage) {
				outages[f.Place] = union(append(outages[f.Place], outage.explained.span))
			}
		}
		times := outages[f.Place]
		if len(times) >= health.Confirmed && times[len(times)-1].ended >= -lastFlap.Seconds() {
			reason := fmt.Sprintf("%s flaps: %d outages in %s", f.Place, len(times), format.Age(flapWindow))
			return v.answer(Unfit, reason, f), true
		}
	}
	return fitness, false
}

// isOwnOutage leaves out one that a stall of this host may have caused, unless the port lost its link.
func (v ownVerdict) isOwnOutage(f *finding) bool {
	if f.Symptom != Down || f.explained == nil || v.doubtOfPlace(f) != "" {
		return false
	}
	during, own := f.explained.widened(settle), v.self().own
	hostStalled := anyOverlaps(own[api.Late], during) || anyOverlaps(own[api.Paused], during)
	return !hostStalled || slices.ContainsFunc(v.self().ports, func(port int32) bool {
		return v.judge.admitsDown(part{level: portLevel, a: port}, during)
	})
}

// isHidden reports whether faults elsewhere struck so many of a port's routes that one of its own would not show.
func (v ownVerdict) isHidden(port int32) bool {
	struck := map[route]bool{}
	for _, f := range v.judge.findings {
		if f.explained == nil || f.Symptom == CM {
			continue
		}
		for _, o := range f.explained.observations {
			if o.from == port {
				struck[o.route] = true
			}
		}
	}
	routes := v.judge.exposureTo(Down).of(part{level: portLevel, side: outbound, a: port})
	return len(struck) > 0 && float64(len(struck)) >= whole*routes
}
