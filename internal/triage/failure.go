package triage

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// flaps is how many outages within the lookback make a link down even while it is up.
const flaps = 3

// failure is a latency link that fails. What that means depends on the others of its route.
type failure struct {
	clue
	bundle *api.Bundle
}

// failures wait for the rest of their report, which has all the links of their routes.
type failures struct {
	links   []failure
	outages []*episode // lately
	// undecided wait for all reports, and go by the ports that pass small packets.
	undecided []clue
	passSmall map[int32]bool
}

func (m *moment) observeFailure(c clue, bundle *api.Bundle) {
	if c.surprise, c.proof = certain, 1; bundle.Kind == probe.Latency {
		m.failures.links = append(m.failures.links, failure{c, bundle})
	} else if symptom := slowSymptoms[bundle.Kind]; symptom != "" {
		m.observed(symptom).add(c, false)
	}
	switch c.reason {
	case probe.RailDown:
		m.portsDown[c.from] = true
	case probe.PeerRailDown:
		m.portsDown[c.to] = true
	}
}

// observeFlaps uses up the outages of one report.
func (m *moment) observeFlaps() {
	byLink := func(a, b *episode) int {
		return cmp.Or(compareRoutes(a.route, b.route), cmp.Compare(a.Probe, b.Probe))
	}
	slices.SortStableFunc(m.failures.outages, byLink)
	byStart := func(a, b *episode) int { return a.Began.Compare(b.Began) }
	for outages := range runsOf(m.failures.outages, byLink) {
		if last := slices.MaxFunc(outages, byStart); len(outages) >= flaps && last.Overlaps(m.lossFrom, m.at) {
			first := slices.MinFunc(outages, byStart)
			m.observeFailure(clue{route: last.route, events: 1, firm: true, flaps: true, began: first.Began, reason: last.Reason}, last.bundle)
		}
	}
	m.failures.outages = m.failures.outages[:0]
}

// runsOf yields the stretches of equal items.
func runsOf[T any](sorted []T, compare func(a, b T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for start, end := 0, 0; start < len(sorted); start = end {
			for end < len(sorted) && compare(sorted[start], sorted[end]) == 0 {
				end++
			}
			if !yield(sorted[start:end]) {
				return
			}
		}
	}
}

// sortFailures uses up those of one report, and tells loss of large packets from loss of all.
func (m *moment) sortFailures() {
	failing := make(map[link]bool, len(m.failures.links))
	for _, f := range m.failures.links {
		failing[link{f.route, f.bundle}] = true
	}
	for _, f := range m.failures.links {
		anySmaller := func(test func(link) bool) bool {
			return m.anyOn(f.route, func(b *api.Bundle) bool {
				return b.Kind == probe.Latency && b.Size < f.bundle.Size && test(link{f.route, b})
			})
		}
		switch {
		case !anySmaller(func(link) bool { return true }), anySmaller(func(l link) bool { return failing[l] }):
			m.observed(Down).add(f.clue, false)
		case anySmaller(func(l link) bool { return !m.unclear[l] }):
			m.observed(LargeOnly).add(f.clue, false)
			m.failures.passSmall[f.from], m.failures.passSmall[f.to] = true, true
		default:
			m.failures.undecided = append(m.failures.undecided, f.clue)
		}
	}
	m.failures.links = m.failures.links[:0]
}

// decideFailures is for the routes whose smaller probes are not measured.
func (m *moment) decideFailures() {
	for _, c := range m.failures.undecided {
		if m.failures.passSmall[c.from] || m.failures.passSmall[c.to] {
			m.observed(LargeOnly).add(c, false)
		} else {
			m.observed(Down).add(c, false)
		}
	}
}
