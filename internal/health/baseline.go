package health

import (
	"maps"
	"slices"
	"time"
)

// inheritedSpread is how many readings a spread from before is worth.
const inheritedSpread = 16

// Measure is what a link measures. It has no name that a reload can change, but for the peer's.
type Measure struct {
	Peer     string `json:"peer"`
	Port     string `json:"port"`     // the ID of the rail
	Settings string `json:"settings"` // those of the bundle
	Path     int    `json:"path,omitempty"`
}

// Baseline is a link's healthy level. It outlives the link, so that a restart or a
// reload during a slowdown does not take that for normal.
type Baseline struct {
	Measure
	Level  float32 `json:"level"`
	Spread float32 `json:"spread"`
	// Learned is when a reading last agreed with it.
	Learned time.Time `json:"learned"`
}

func (l *link) measure() Measure {
	return Measure{Peer: l.subject.Peer, Port: l.Port, Settings: l.Settings, Path: l.subject.Path}
}

// Baselines returns those that were learned within baselineMemory, of links that are gone too.
func (n *Node) Baselines(now time.Time) []Baseline {
	for _, l := range n.links {
		n.keepBaseline(l)
	}
	maps.DeleteFunc(n.baselines, func(_ Measure, b Baseline) bool { return now.Sub(b.Learned) > baselineMemory })
	return slices.Collect(maps.Values(n.baselines))
}

// Restore takes the baselines of an earlier daemon.
func (n *Node) Restore(baselines []Baseline, now time.Time) {
	for _, b := range baselines {
		if b.Level > 0 && now.Sub(b.Learned) <= baselineMemory {
			n.baselines[b.Measure] = b
		}
	}
	for _, l := range n.links {
		n.inherit(l)
	}
}

func (n *Node) keepBaseline(l *link) {
	if l.Port == "" || l.count <= Confirmed || l.isSlow() && l.inherited.Level == float32(l.baseline) {
		return
	}
	n.baselines[l.measure()] = Baseline{
		Measure: l.measure(), Level: float32(l.baseline), Spread: float32(l.spread.share),
		Learned: l.learned.Truncate(time.Second),
	}
}

func (n *Node) inherit(l *link) {
	b, known := n.baselines[l.measure()]
	if !known || l.learned.Sub(l.learnedFrom) > learningTime {
		return
	}
	l.inherited = b
	if l.spread.readings < inheritedSpread && b.Spread > 0 {
		*l.spread = spread{float64(b.Spread), inheritedSpread}
	}
	l.applyInherited()
}

// applyInherited replaces a young baseline that is worse than the inherited one by more than the tolerance.
func (l *link) applyInherited() {
	level := float64(l.inherited.Level)
	if Worse(l.Kind, l.baseline, level) > Tolerance(l.Kind, l.Software, l.spread.share, level) {
		l.baseline = level
	}
}
