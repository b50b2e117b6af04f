package triage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// addReadings makes a run of each link's readings, and returns how many pairs of nodes were measured.
func (s *surveyor) addReadings(readings []api.Reading) (pairs int) {
	type link struct {
		route
		probe string
	}
	runs, measured, answered := map[link]*surveyRun{}, map[[2]string]bool{}, map[[2]string]bool{}
	for _, reading := range readings {
		from, to := s.knownPort(reading.Node, reading.Rail), s.knownPort(reading.Peer, reading.PeerRail)
		if from == noPort || to == noPort {
			continue
		}
		i := slices.IndexFunc(s.ports[from].bundles, func(b *api.Bundle) bool { return b.Probe == reading.Probe })
		if i < 0 { // its config was reloaded meanwhile
			continue
		}
		run := &surveyRun{reading, route{from: from, to: to}, s.ports[from].bundles[i], 0}
		if reading.Level > 0 {
			run.levels = 1
		}
		if before := runs[link{run.route, run.Probe}]; before == nil {
			runs[link{run.route, run.Probe}], s.runs = run, append(s.runs, run)
		} else {
			before.add(run)
		}
		answered[[2]string{reading.Node, reading.Peer}] = true
		if run.isEvidence() {
			measured[pairOf(reading)] = true
		}
	}
	var lost []api.Reading
	for _, reading := range readings {
		if direction := [2]string{reading.Node, reading.Peer}; !answered[direction] {
			answered[direction], lost = true, append(lost, reading)
		}
	}
	s.noteOpen(lost, "pair", noFigure)
	s.fileRuns()
	return len(measured)
}

// isFailure leaves out what a daemon may have caused.
func (r *surveyRun) isFailure() bool {
	return r.Reason.Failure() && r.Reason != probe.PeerDown && r.Reason != probe.NoReply
}

func (r *surveyRun) isOfDownPort() bool {
	return r.Reason == probe.RailDown || r.Reason == probe.PeerRailDown
}

func (r *surveyRun) isEvidence() bool { return r.Level > 0 || r.isFailure() }

// add lets no later reading clear a failure.
func (r *surveyRun) add(later *surveyRun) {
	isBetter := health.Worse(r.bundle.Kind, r.Level, later.Level) > 1
	if !r.isEvidence() || !r.isFailure() && (later.isFailure() || isBetter) {
		r.Reading = later.Reading
	}
	r.levels += later.levels
}

// MostRechecks is how often a pair may have to run again before its slowness is confirmed in software.
const MostRechecks = 2*health.Confirmed - 1

// isSlowConfirmed reports whether some runs had too many readings for all to be slow by chance.
func isSlowConfirmed(runs ...*surveyRun) bool {
	levels := 0
	for _, run := range runs {
		levels += run.levels
	}
	if runs[0].bundle.Software {
		return levels > MostRechecks
	}
	return levels >= health.Confirmed
}

func bestRun(runs []*surveyRun) *surveyRun {
	best := runs[0]
	for _, run := range runs {
		if best.Level == 0 || health.Worse(run.bundle.Kind, best.Level, run.Level) > 1 {
			best = run
		}
	}
	return best
}

// fileRuns holds a port that says it is down against that port alone.
func (s *surveyor) fileRuns() {
	s.sides = make([]map[surveySide][]*surveyRun, len(s.ports))
	for port := range s.sides {
		s.sides[port] = map[surveySide][]*surveyRun{}
	}
	for _, run := range s.runs {
		out, in := surveySide{run.Probe, false}, surveySide{run.Probe, true}
		if run.isEvidence() && run.Reason != probe.PeerRailDown {
			s.sides[run.from][out] = append(s.sides[run.from][out], run)
		}
		if run.isEvidence() && run.Reason != probe.RailDown {
			s.sides[run.to][in] = append(s.sides[run.to][in], run)
		}
	}
}

// groupByPairing puts the ports that were paired, under any names, on one rail. A rail's number is that of its first port.
func (s *surveyor) groupByPairing() {
	for i := range s.ports {
		s.ports[i].rail = int32(i)
	}
	root := func(port int32) int32 {
		for s.ports[port].rail != port {
			s.ports[port].rail = s.ports[s.ports[port].rail].rail
			port = s.ports[port].rail
		}
		return port
	}
	for _, run := range s.runs {
		a, b := root(run.from), root(run.to)
		s.ports[max(a, b)].rail = min(a, b)
	}
	for i := range s.ports {
		s.ports[i].rail = root(int32(i))
	}
}

// learnTypical needs enough like ports.
func (s *surveyor) learnTypical() {
	bests, medians, kinds := map[likeSides][]float64{}, map[likeSides][]float64{}, map[likeSides]probe.Kind{}
	for port, sides := range s.sides {
		for side, runs := range sides {
			best, like := bestRun(runs), likeSides{s.ports[port].rail, side}
			if best.Level == 0 {
				continue
			}
			level, middle := best.Level, medianOf(runs, func(*surveyRun) bool { return true })
			if best.bundle.Software {
				level = middle
			}
			kinds[like] = best.bundle.Kind
			bests[like], medians[like] = append(bests[like], level), append(medians[like], middle)
		}
	}
	s.typical, s.typicalRoute = map[likeSides]float64{}, map[likeSides]float64{}
	for like, kind := range kinds {
		if len(bests[like]) >= fewPorts {
			s.typical[like] = health.BetterMedian(kind, bests[like])
			s.typicalRoute[like] = health.BetterMedian(kind, medians[like])
		}
	}
}

// medianOf is that of the chosen runs that have a level, or 0.
func medianOf(runs []*surveyRun, chosen func(*surveyRun) bool) float64 {
	var levels []float64
	var kind probe.Kind
	for _, run := range runs {
		if run.Level > 0 && chosen(run) {
			levels, kind = append(levels, run.Level), run.bundle.Kind
		}
	}
	return health.BetterMedian(kind, levels)
}

// storeLevels gives each bundle the medians of its runs, as a daemon's report has them.
func (s *surveyor) storeLevels() {
	for port, p := range s.ports {
		for _, b := range p.bundles {
			runs := s.sides[port][surveySide{probe: b.Probe}]
			b.Inside = float32(medianOf(runs, func(run *surveyRun) bool { return !s.crosses(run.route) }))
			b.Across = float32(medianOf(runs, func(run *surveyRun) bool { return s.crosses(run.route) }))
		}
	}
}

func (s *surveyor) noteUnmeasured() {
	var skipped []api.Reading
	for _, run := range s.runs {
		if !run.isEvidence() && s.graded[run.from].Verdict != Fail && s.graded[run.to].Verdict != Fail {
			skipped = append(skipped, run.Reading)
		}
	}
	s.noteOpen(skipped, "link", noFigure)
	for _, n := range s.nodes {
		if n.Silence != nil {
			s.blind = append(s.blind, n.Name+" took no part: "+n.Silence.Detail)
		} else if len(n.ports) == 0 {
			s.blind = append(s.blind, n.Name+" has no rail")
		}
	}
}

const noFigure = "gave no figure"

// noteOpen tells of the first of some readings that settle nothing, and asks for all of them again.
func (s *surveyor) noteOpen(readings []api.Reading, noun, what string) {
	if len(readings) == 0 {
		return
	}
	for _, reading := range readings {
		s.askAgain(reading)
	}
	first := readings[0]
	note := fmt.Sprintf("%s %s, as from %s to %s", format.Plural(len(readings), noun), what, first.Node, first.Peer)
	if first.Level == 0 {
		note += ": " + cmp.Or(first.Detail, string(first.Reason), "a host was too busy to time it")
	}
	s.blind = append(s.blind, note)
}

func (s *surveyor) askAgain(reading api.Reading) { s.recheck[pairOf(reading)] = true }

func pairOf(r api.Reading) [2]string { return [2]string{min(r.Node, r.Peer), max(r.Node, r.Peer)} }
