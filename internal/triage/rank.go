package triage

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Ranking is the JSON of `rank`.
type Ranking struct {
	Time time.Time `json:"time"`
	// Against is the earlier time. Without it, ports are held against like ports.
	Against time.Time `json:"against,omitzero"`
	// Ports are worst first.
	Ports []RankedPort `json:"ports"`
}

// RankedPort is one port's figures. One that is not known is absent.
type RankedPort struct {
	Node string `json:"node"`
	Rail string `json:"rail"`
	// The ratios are its level over the expected one, for its worst probe and direction.
	Bandwidth float64 `json:"bandwidth_ratio,omitempty"`
	Latency   float64 `json:"latency_ratio,omitempty"`
	// Loss is the share of the attempts from it and to it that were lost.
	Loss *float64 `json:"loss,omitempty"`
	// Findings are the symptoms of those that name the port or its node.
	Findings []Symptom `json:"findings,omitempty"`
	// Busy is set while jobs load it. Its levels are then from before.
	Busy bool `json:"busy,omitempty"`

	// badness is its worst figure, as a share of the least that would be a finding.
	badness float64
}

// portLevels are the medians of a port's links, from it and to it.
type portLevels map[levelKey]float64

type levelKey struct {
	class
	kind    probe.Kind
	inbound bool
}

// Rank orders the ports, of the focus if there is one. earlier may be nil.
func (v Verdict) Rank(earlier *Verdict) Ranking {
	j := v.judge
	ranking := Ranking{Time: j.Time, Ports: []RankedPort{}}
	expected := func(_ int32, key levelKey) float64 { return j.norms[key.class].typical }
	if earlier != nil {
		ranking.Against = earlier.judge.timeAt(earlier.judge.asked.ended)
		expected = earlier.judge.levelsFor(j)
	}
	symptoms := map[[2]string][]Symptom{}
	for _, f := range v.Findings {
		if f.Scope == ScopeRail || f.Scope == ScopeNode {
			symptoms[[2]string{f.Node, f.Rail}] = append(symptoms[[2]string{f.Node, f.Rail}], f.Symptom)
		}
	}
	focus, levels := j.focus(), j.portLevels()
	for port := range int32(len(j.ports)) {
		r := RankedPort{Node: j.nodeAt(port).Name, Rail: j.railAt(port)}
		if focus != nil && !focus[r.Node] {
			continue
		}
		r.Findings = slices.Concat(symptoms[[2]string{r.Node, r.Rail}], symptoms[[2]string{r.Node, ""}])
		r.Busy = slices.ContainsFunc(j.ports[port].own[api.Busy], (*episode).isOpen)
		for key, level := range levels[port] {
			r.addLevel(key.kind, level, expected(port, key), j.norms[key.class].tolerance)
		}
		if t := &j.tallies[port]; t.attempts >= 1 {
			r.Loss = new(min(1, t.lossShare()))
			r.badness = max(r.badness, *r.Loss/j.visibleLoss(port))
		}
		ranking.Ports = append(ranking.Ports, r)
	}
	slices.SortFunc(ranking.Ports, func(a, b RankedPort) int {
		return cmp.Or(a.gravity()-b.gravity(), cmp.Compare(b.badness, a.badness),
			strings.Compare(a.Node, b.Node), strings.Compare(a.Rail, b.Rail))
	})
	return ranking
}

func (r *RankedPort) addLevel(kind probe.Kind, level, expected, tolerance float64) {
	if expected == 0 {
		return
	}
	switch kind {
	case probe.Bandwidth:
		r.Bandwidth = min(cmp.Or(r.Bandwidth, open), level/expected)
	case probe.Latency:
		r.Latency = max(r.Latency, level/expected)
	default:
		return
	}
	tolerance = cmp.Or(tolerance, health.Tolerance(kind, false, 0, expected))
	r.badness = max(r.badness, math.Log(health.Worse(kind, level, expected))/math.Log(tolerance))
}

// gravity puts first the ports that do not work, and then those with any other finding.
func (r *RankedPort) gravity() int {
	switch {
	case slices.Contains(r.Findings, Down), slices.Contains(r.Findings, LargeOnly):
		return 0
	case len(r.Findings) > 0:
		return 1
	default:
		return 2
	}
}

// portLevels has an inbound level only where most of the links to a port differ from their
// own bundles, since a report gives no other link's level.
func (j *judge) portLevels() []portLevels {
	levels := make([]portLevels, len(j.ports))
	set := func(port int32, key levelKey, level float64) {
		if levels[port] == nil {
			levels[port] = portLevels{}
		}
		levels[port][key] = level
	}
	type inbound struct {
		port int32
		levelKey
	}
	listed := map[inbound][]float64{}
	for i := range j.nodes {
		for _, e := range j.nodes[i].episodes {
			if (e.State == api.Apart || e.State == api.Slow) && e.Level > 0 && e.holdsAt(j.measuredAt(&j.nodes[i])) {
				key := inbound{e.route.to, levelKey{j.classOf(e.route, e.bundle), e.bundle.Kind, true}}
				listed[key] = append(listed[key], float64(e.Level))
			}
		}
	}
	for key, ofLinks := range listed {
		n, probers := j.nodeAt(key.port), 0
		for _, prober := range n.probers {
			if (j.nodes[prober].group != n.group) == key.across {
				probers++
			}
		}
		if 2*len(ofLinks) > probers && len(ofLinks) > 1 {
			set(key.port, key.levelKey, health.BetterMedian(key.kind, ofLinks))
		}
	}
	for port := range int32(len(j.ports)) {
		j.eachLevel(port, func(bundle int, c class, level float64) {
			set(port, levelKey{c, j.ports[port].bundles[bundle].Kind, false}, level)
		})
	}
	return levels
}

// levelsFor returns a function that gives this snapshot's level for a port of a later one, or 0.
// The port's speed may have changed between them, which is one of the things to show.
func (j *judge) levelsFor(later *judge) func(port int32, key levelKey) float64 {
	levels := j.portLevels()
	return func(port int32, wanted levelKey) (level float64) {
		node, known := j.nodeIndex[later.nodeAt(port).Name]
		if !known || !j.hasLevelsOfTheTime(&j.nodes[node]) {
			return 0
		}
		for _, same := range j.nodes[node].ports {
			if !isSame(j.railIdentity(same), later.railIdentity(port)) {
				continue
			}
			for key, earlier := range levels[same] {
				matches := key.across == wanted.across &&
					isSame(j.probeIdentity(same, key.probe), later.probeIdentity(port, wanted.probe))
				if matches && (key.inbound == wanted.inbound || level == 0 && !key.inbound) {
					level = earlier
				}
			}
		}
		return level
	}
}

// hasLevelsOfTheTime is false for a daemon that answers a question about the past with today's levels.
func (j *judge) hasLevelsOfTheTime(n *node) bool {
	return n.Report == nil || math.Abs(j.measuredAt(n)-j.asked.ended) <= 2*api.Lookback.Seconds()
}

// identity is a rail's or a probe's name, and what it stands for if the report tells.
type identity struct{ name, id string }

func isSame(a, b identity) bool {
	if a.id == "" || b.id == "" {
		return a.name == b.name
	}
	return a.id == b.id
}

func (g *graph) railIdentity(port int32) identity {
	return identity{g.railAt(port), cmp.Or(g.ports[port].described, &api.Rail{}).ID}
}

func (g *graph) probeIdentity(port int32, name string) identity {
	for _, b := range g.ports[port].bundles {
		if b.Probe == name {
			return identity{name, b.Settings}
		}
	}
	return identity{name: name}
}
