package heatmap

import (
	"cmp"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// unlike is how many times worse than the fleet's a bundle must be for a
// finding to make its links slow.
const unlike = 1.6

// gauge is the probe whose figures stand for sound pairs, and what is typical of each.
type gauge struct {
	probe string
	kind  probe.Kind
	// perPair is set if reports give that figure for each pair. Of the others they
	// give only a median for each rail.
	perPair bool
	typical map[class]float32
}

// class is bundles that are comparable.
type class struct {
	rail, probe string
	across      bool
}

// newGauge takes the smallest latency probe that the filter allows, or else its first probe.
func newGauge(nodes []api.Node, filter api.Filter) gauge {
	var chosen *api.Bundle
	levels := map[class][]float32{}
	for _, n := range nodes {
		for i := 0; n.Report != nil && i < len(n.Report.Bundles); i++ {
			b := &n.Report.Bundles[i]
			if !filter.Allows(b.Rail, b.Probe, b.Kind) {
				continue
			}
			if chosen == nil || b.Kind == probe.Latency && (chosen.Kind != probe.Latency || b.Size < chosen.Size) {
				chosen = b
			}
			for _, across := range [...]bool{false, true} {
				if c := (class{b.Rail, b.Probe, across}); levelOf(b, across) > 0 {
					levels[c] = append(levels[c], levelOf(b, across))
				}
			}
		}
	}
	chosen = cmp.Or(chosen, &api.Bundle{Kind: probe.Latency})
	g := gauge{probe: chosen.Probe, kind: chosen.Kind, typical: map[class]float32{}}
	g.perPair = g.kind == probe.Latency && filter.Rail == "" && filter.Probe == ""
	for c := range levels {
		g.typical[c] = median(levels[c])
	}
	return g
}

// Figures says in words what the figures of sound cells are.
func (s *Survey) Figures() string {
	what := map[probe.Kind]string{probe.Latency: "round trip", probe.Bandwidth: "rate", probe.CM: "setup time"}[s.gauge.kind]
	switch {
	case !s.Window.IsZero() || s.gauge.probe == "":
		return ""
	case s.gauge.perPair:
		return "the " + what + " of probe " + s.gauge.probe + " on the pair's slowest rail"
	default:
		return "the median " + what + " of probe " + s.gauge.probe + " from that node on " + cmp.Or(s.filter.Rail, "its slowest rail") + ", not the pair's own"
	}
}

// measure counts a pair's links and finds its figure. The past has no figures.
func (s *Survey) measure(pair *Pair, at int, bundles []*api.Bundle) {
	across := s.crosses(pair)
	for _, b := range bundles {
		if b.FarRail(at) == "" {
			continue
		}
		pair.Links += b.Paths
		if level := levelOf(b, across); b.Probe == s.gauge.probe && (pair.level == 0 || excess(b.Kind, level, pair.level) > 1) {
			pair.level = level
		}
	}
	switch {
	case !s.Window.IsZero():
		pair.level = 0
	case s.gauge.perPair:
		pair.level = s.nodes[pair.src].Report.Peers[at].Latency
	}
}

// doubtfulBundles are far from typical. Links that have always been slow, with
// all their bundle, have no episode to say so.
func (s *Survey) doubtfulBundles(bundles []*api.Bundle) (doubtful []*api.Bundle) {
	for _, b := range bundles {
		if len(s.findings) > 0 && s.Window.IsZero() && (s.gauge.isUnlike(b, false) || s.gauge.isUnlike(b, true)) {
			doubtful = append(doubtful, b)
		}
	}
	return doubtful
}

func (s *Survey) alwaysSlow(pair *Pair, b *api.Bundle, link api.Subject) *Sign {
	across := s.crosses(pair)
	if !s.gauge.isUnlike(b, across) {
		return nil
	}
	return &Sign{Is: Slow, Kind: b.Kind, Episode: api.Episode{
		Subject: link, Began: s.nodes[pair.src].Report.Started, Level: levelOf(b, across), Usual: s.gauge.typical[class{b.Rail, b.Probe, across}],
	}}
}

func (g gauge) isUnlike(b *api.Bundle, across bool) bool {
	return excess(b.Kind, levelOf(b, across), g.typical[class{b.Rail, b.Probe, across}]) >= unlike
}

func (s *Survey) crosses(pair *Pair) bool { return s.nodes[pair.src].Group != s.nodes[pair.dst].Group }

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
