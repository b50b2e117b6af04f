package triage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// How many times worse than its past or its like a link must be to be slow.
	// Healthy links drift by a factor of two or three in time, and far less in rate.
	latencyFactor = 4
	setupFactor   = 10
	// Bandwidth is held to the spread of comparable links, within these bounds.
	leastRateFactor, mostRateFactor = 1.6, 2.5
	// doubtful is the share of its factor from which a link is no longer called sound.
	doubtful = 0.7

	leastComparable = 3 // nodes, for a typical level
	leastForSpread  = 8
	// warmUp is how long a link's usual level takes to mean something.
	warmUp = 15 * time.Second
)

// class is links that are comparable.
type class struct {
	probe  string
	rail   int32
	across bool
}

type link struct {
	route
	bundle *api.Bundle
}

// norm is what is expected of a class.
type norm struct {
	typical        float64 // 0 if too few nodes tell
	factor         float64
	higherIsBetter bool
}

func newNorm(kind probe.Kind, levels []float64) norm {
	n := norm{factor: latencyFactor}
	switch kind {
	case probe.Bandwidth:
		n.factor, n.higherIsBetter = mostRateFactor, true
	case probe.CM:
		n.factor = setupFactor
	}
	if len(levels) < leastComparable {
		return n
	}
	slices.Sort(levels)
	if n.typical = levels[(len(levels)-1)/2]; n.higherIsBetter {
		n.typical = levels[len(levels)/2]
	}
	if n.higherIsBetter && len(levels) >= leastForSpread {
		quartiles := levels[len(levels)*3/4] / levels[len(levels)/4]
		n.factor = min(max(math.Pow(quartiles, 5), leastRateFactor), mostRateFactor)
	}
	return n
}

// excess is 1 for a level that is just slow, against usual or against the typical one.
func (n norm) excess(level, usual float64) (excess float64) {
	for _, reference := range [...]float64{usual, n.typical} {
		switch {
		case reference <= 0 || level <= 0:
		case n.higherIsBetter:
			excess = max(excess, reference/level)
		default:
			excess = max(excess, level/reference)
		}
	}
	return excess / n.factor
}

func (g *graph) learnNorms() map[class]norm {
	levels, kinds := map[class][]float64{}, map[string]probe.Kind{}
	for i := range g.ports {
		for _, bundle := range g.ports[i].bundles {
			kinds[bundle.Probe] = bundle.Kind
			for across, level := range [...]float32{bundle.Inside, bundle.Across} {
				if c := (class{bundle.Probe, g.ports[i].rail, across == 1}); level > 0 {
					levels[c] = append(levels[c], float64(level))
				}
			}
		}
	}
	norms := make(map[class]norm, len(levels))
	for c := range levels {
		norms[c] = newNorm(kinds[c.probe], levels[c])
	}
	return norms
}

// norm expects no more of a route than the rate that the config gives either end.
func (q *inquiry) norm(r route, bundle *api.Bundle) norm {
	n, known := q.norms[class{bundle.Probe, q.ports[r.from].rail, q.crosses(r)}]
	if !known {
		return newNorm(bundle.Kind, nil)
	}
	for _, end := range [...]int32{r.from, r.to} {
		if rail := q.describedRail(end); n.higherIsBetter && rail != nil && rail.Rate > 0 {
			n.typical = min(n.typical, rail.Rate)
		}
	}
	return n
}

// observeBundles finds the links that have always been slow, with all their bundle:
// at their best, against the others as they usually are.
func (m *moment) observeBundles() {
	for from := range int32(len(m.ports)) {
		p, n := &m.ports[from], m.nodeAt(from)
		for b, bundle := range p.bundles {
			for across, level := range [...]float32{cmp.Or(bundle.InsideBest, bundle.Inside), cmp.Or(bundle.AcrossBest, bundle.Across)} {
				if level > 0 && n.vouches(m.at) && m.norms[class{bundle.Probe, p.rail, across == 1}].excess(float64(level), 0) >= doubtful {
					m.observeBundle(from, bundle, p.far[b], across == 1, float64(level))
				}
			}
		}
	}
}

func (m *moment) observeBundle(from int32, bundle *api.Bundle, far []int32, across bool, level float64) {
	n := m.nodeAt(from)
	for _, to := range far {
		for path := 0; path < bundle.Paths && to != noPort; path++ {
			r := route{from, to, path}
			if m.crosses(r) == across && !m.apart[link{r, bundle}] && !m.unclear[link{r, bundle}] {
				m.judgeStanding(clue{route: r, events: 1, level: level, probe: bundle.Probe, began: n.Report.Started}, bundle)
			}
		}
	}
}
