package heatmap

import (
	"cmp"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// gauge is the probe whose figures stand for healthy pairs.
type gauge struct {
	probe string
	kind  probe.Kind
	// perPair is set if reports give that figure for each pair. Of the others they
	// give only a median for each rail.
	perPair bool
}

// newGauge takes the smallest latency probe that the filter allows, or else its first probe.
func newGauge(nodes []api.Node, filter api.Filter) gauge {
	var chosen *api.Bundle
	for _, n := range nodes {
		for i := 0; n.Report != nil && i < len(n.Report.Bundles); i++ {
			b := &n.Report.Bundles[i]
			if !filter.Allows(b.Rail, b.Probe, b.Kind) {
				continue
			}
			if chosen == nil || b.Kind == probe.Latency && (chosen.Kind != probe.Latency || b.Size < chosen.Size) {
				chosen = b
			}
		}
	}
	chosen = cmp.Or(chosen, &api.Bundle{Kind: probe.Latency})
	g := gauge{probe: chosen.Probe, kind: chosen.Kind}
	g.perPair = g.kind == probe.Latency && filter.Rail == "" && filter.Probe == ""
	return g
}

// Figures says in words what the figures of healthy cells are.
func (f *Fleet) Figures() string {
	names := map[probe.Kind]string{probe.Latency: "round trip", probe.Bandwidth: "rate", probe.CM: "setup time"}
	what := names[f.gauge.kind]
	switch {
	case !f.Window.IsZero() || f.gauge.probe == "":
		return ""
	case f.gauge.perPair:
		return "the " + what + " of probe " + f.gauge.probe + " on the pair's slowest rail"
	default:
		return "the median " + what + " of probe " + f.gauge.probe +
			" from that node on " + cmp.Or(f.filter.Rail, "its slowest rail") + ", not the pair's own"
	}
}

// measure counts a pair's links and finds its figure. The past has no figures.
func (f *Fleet) measure(pair *Pair, bundles []*api.Bundle) {
	for _, b := range bundles {
		if b.FarRail(pair.at) == "" {
			continue
		}
		pair.Links += b.Paths
		level := levelOf(b, pair.across)
		if b.Probe == f.gauge.probe && (pair.level == 0 || excess(b.Kind, level, pair.level) > 1) {
			pair.level = level
		}
	}
	switch {
	case !f.Window.IsZero():
		pair.level = 0
	case f.gauge.perPair:
		pair.level = f.nodes[pair.src].Report.Peers[pair.at].Latency
	}
}

func levelOf(b *api.Bundle, across bool) float32 {
	if across {
		return b.Across
	}
	return b.Inside
}

// median sorts levels, and is 0 if there are none.
func median(levels []float32) float32 {
	if len(levels) == 0 {
		return 0
	}
	slices.Sort(levels)
	return levels[len(levels)/2]
}
