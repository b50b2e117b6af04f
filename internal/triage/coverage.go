package triage

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// measured counts a port's links that are measured, from it and to it, by kind.
type measured struct{ latency, bandwidth, cm int32 }

func (m *measured) of(kind probe.Kind) *int32 {
	switch kind {
	case probe.Latency:
		return &m.latency
	case probe.Bandwidth:
		return &m.bandwidth
	default:
		return &m.cm
	}
}

// describeCoverage says how much the diagnosis could see. An all-clear is only for what was seen.
func (j *judge) describeCoverage(d *Diagnosis) {
	d.Links = j.links
	ports := make([]measured, len(j.ports))
	count := func(r route, kind probe.Kind, links int32) {
		*ports[r.from].of(kind) += links
		*ports[r.to].of(kind) += links
	}
	for from := range int32(len(j.ports)) {
		for i, b := range j.ports[from].bundles {
			j.eachLink(from, i, func(r route) { count(r, b.Kind, 1) })
		}
	}
	planned := slices.Clone(ports)
	j.eachUnmeasured(func(e *episode) {
		d.Links--
		count(e.route, e.bundle.Kind, -1)
	})

	focus := j.focus()
	matters := func(n *node) bool { return focus == nil && !n.Maintenance || focus[n.Name] }
	nodesSeen := j.noteNodes(d, matters)
	var alone []int32
	var unprobed, interrupted, withoutRate, noisy []string
	var gaps map[devicePort][]span
	if !j.Window.IsZero() {
		gaps = j.portGaps(planned)
	}
	measuredAs := map[devicePort]bool{}
	for i := range int32(len(j.ports)) {
		if !j.Window.IsZero() && ports[i].latency > 0 {
			measuredAs[j.devicePortOf(i)] = true
		}
	}
	var firstGaps []span
	var watched []int32
	for i := range int32(len(j.ports)) {
		n, rail := j.nodeAt(i), j.ports[i].described
		switch name := n.Name + " " + j.railAt(i); {
		case !matters(n) || rail == nil || !rail.Up:
		case planned[i].latency == 0 && rail.NoPartner && !measuredAs[j.devicePortOf(i)]:
			alone = append(alone, i)
		case ports[i].latency <= 0 && !measuredAs[j.devicePortOf(i)]:
			unprobed = append(unprobed, name)
		default:
			if ofPort := gaps[j.devicePortOf(i)]; len(ofPort) > 0 {
				delete(gaps, j.devicePortOf(i))
				interrupted = append(interrupted, name)
				if firstGaps == nil {
					firstGaps = ofPort
				}
			}
			watched = append(watched, i)
			if j.tallies[i].noisy {
				noisy = append(noisy, name)
			}
			if ports[i].bandwidth <= 0 && planned[i].bandwidth > 0 {
				withoutRate = append(withoutRate, name)
			}
		}
	}
	j.notePartnerless(alone)
	j.note(unprobed, "up, and no latency probe measures it; `rdmaprobed status` there says why")
	if len(interrupted) > 0 {
		j.note(interrupted, "no latency probe measured it for a time ("+j.describeGaps(firstGaps)+")")
	}
	j.noteUnprobedAddresses(watched)
	j.note(noisy, "every rail stalls, and loss cannot be told from pauses of the hosts")
	if len(watched)+len(unprobed) == 0 {
		j.blind = append(j.blind, "no link is being measured; `rdmaprobed status` says why")
	}
	if j.Window.IsZero() && len(watched) > 0 {
		j.note(withoutRate, "no recent transfer, so bandwidth is not known")
		d.RulesOut = j.sensitivity(watched, ports)
	}
	if j.Window.IsZero() && focus == nil {
		j.noteUncrossed()
	}
	if j.congested > 0 {
		j.blind = append(j.blind, format.Plural(j.congested, "link")+
			" slow under jobs' load, which is taken for congestion; `rdmaprobed rank` shows where")
	}
	if focus != nil {
		d.Focus = j.describeFocus(focus)
	}
	d.Blind = append([]string{}, j.blind...)
	allWatched := len(watched) > 0 && len(alone)+len(unprobed)+len(interrupted)+len(noisy) == 0
	d.Conclusive = nodesSeen && allWatched && !j.inDoubt
}

func (j *judge) note(names []string, what string) {
	const few = 5
	listed := strings.Join(names[:min(len(names), few)], ", ")
	if len(names) > few {
		listed += fmt.Sprintf(" and %d more", len(names)-few)
	}
	if len(names) > 0 {
		j.blind = append(j.blind, listed+": "+what)
	}
}

// noteNodes counts the answers, and reports whether every node that matters told of the whole time.
func (j *judge) noteNodes(d *Diagnosis, matters func(*node) bool) (seen bool) {
	named := map[string]bool{}
	for _, f := range j.findings {
		named[f.Node] = named[f.Node] || f.isOpen() && (f.Scope == ScopeNode || f.Scope == ScopeDaemon)
		if f.isOpen() && f.Scope == ScopeGroup && f.Symptom == Down && f.Rail == "" {
			for _, member := range j.membersOf(f.Group) {
				named[member.Name] = named[member.Name] || member.Report == nil
			}
		}
	}
	// Nodes that lack the same share a note, with the detail of the first.
	var notes []string
	nodes, details := map[string][]string{}, map[string]string{}
	seen = true
	for i := range j.nodes {
		n := &j.nodes[i]
		if n.Silence != nil || n.Report != nil {
			d.Asked++
		}
		if n.Report != nil {
			d.Answered++
		}
		note, detail, conclusive := j.lackOf(n)
		if note == "" || named[n.Name] {
			continue
		}
		if nodes[note] == nil {
			notes, details[note] = append(notes, note), detail
		}
		nodes[note] = append(nodes[note], n.Name)
		seen = seen && (conclusive || !matters(n))
	}
	for _, note := range notes {
		j.note(nodes[note], note+details[note])
	}
	return seen
}

// lackOf says what a node's report leaves unknown, if anything, and whether an all-clear can stand without that.
func (j *judge) lackOf(n *node) (note, detail string, conclusive bool) {
	const narrow = "; narrow --since and --until"
	switch {
	case n.Report == nil && n.Silence == nil && !slices.Contains(j.Focus, n.Name):
		return "", "", true
	case n.Report == nil:
		return "no report", " (" + cmp.Or(n.Silence, &api.Silence{Detail: "it was not asked"}).Detail + ")", false
	case n.Report.Cut:
		return "too many episodes for one report" + narrow, "", false
	case j.Window.IsZero():
		return "", "", true
	}
	switch gaps := j.nodeGaps(n); {
	case n.Report.Unread != "":
		return "its history could not be read", " (" + n.Report.Unread + ")", false
	case len(gaps) > 0:
		return "no record of a part of that time", " (" + j.describeGaps(gaps) + ")", false
	case n.Report.NoLevels, len(n.Report.Watched) > 0 && !j.hasLevelsOfTheTime(n):
		return "no levels of that time, so a port that was slow all along would not show", "", false
	case slices.ContainsFunc(n.orphans, j.asked.overlaps):
		return "links that have since left its config failed or were slow", "", false
	case n.Report.Thinned:
		return "single stalls were left out, so light loss may not show" + narrow, "", true
	default:
		return "", "", true
	}
}

// Beyond these ratios an all-clear rules out nothing of use.
const maxStatedLatency, minStatedBandwidth = 100, 0.05

// sensitivity is that of the least sensitive of some ports.
func (j *judge) sensitivity(watched []int32, ports []measured) *Sensitivity {
	s := &Sensitivity{Seconds: open}
	dscps := map[int]bool{}
	var lossUnseen, slownessUnseen []string
	for _, port := range watched {
		if t := &j.tallies[port]; t.attempts >= 1 {
			s.Loss = max(s.Loss, j.visibleLoss(port))
			s.Seconds = min(s.Seconds, t.attempts/t.perSecond/t.lookback())
		} else if t.perSecond == 0 {
			lossUnseen = append(lossUnseen, j.nodeAt(port).Name+" "+j.railAt(port))
		}
		for _, b := range j.ports[port].bundles {
			dscps[b.DSCP] = dscps[b.DSCP] || b.Resend > 0
		}
		excused := false
		j.eachLevel(port, func(bundle int, c class, level float64) {
			b := j.ports[port].bundles[bundle]
			tolerance := health.Tolerance(b.Kind, b.Software, float64(b.Spread), level)
			// A level at the tolerance is beyond it in only half of its readings.
			margin := math.Exp(2 * float64(b.Spread))
			switch {
			case b.Kind == probe.CM:
			case j.isExcusedNow(port, bundle, c.across):
				excused = true
			case b.Kind == probe.Latency:
				s.Latency = max(s.Latency, tolerance*margin)
			case b.Kind == probe.Bandwidth && ports[port].bandwidth > 0:
				s.Bandwidth = min(cmp.Or(s.Bandwidth, 1), 1/max(tolerance, j.norms[c].tolerance)/margin)
			}
		})
		if excused {
			slownessUnseen = append(slownessUnseen, j.nodeAt(port).Name+" "+j.railAt(port))
		}
	}
	j.note(slownessUnseen, "jobs load its routes or its host is short of CPU, so new slowness may not show")
	j.note(lossUnseen, "stall_threshold is above the time to resend, so loss cannot be seen")
	if s.Latency > maxStatedLatency || s.Bandwidth > 0 && s.Bandwidth < minStatedBandwidth {
		j.blind = append(j.blind, "readings vary too much to rule out all slowness")
	}
	if s.Latency > maxStatedLatency {
		s.Latency = 0
	}
	if s.Bandwidth < minStatedBandwidth {
		s.Bandwidth = 0
	}
	if s.Loss == 0 || s.Loss >= 1 {
		s.Loss, s.Seconds = 0, 0
	}
	maps.DeleteFunc(dscps, func(_ int, told bool) bool { return !told })
	s.DSCPs = slices.Sorted(maps.Keys(dscps))
	s.PairsProbed, s.Pairs = len(j.probedPairs(j.focus())), len(j.nodes)*(len(j.nodes)-1)/2
	if len(j.Focus) > 0 {
		s.Pairs = len(j.Focus) * (len(j.Focus) - 1) / 2
	}
	return s
}

// isExcusedNow reports whether slowness of a bundle's links, inside its group or across, would be set aside now.
func (j *judge) isExcusedNow(port int32, bundle int, across bool) bool {
	p := &j.ports[port]
	loads := j.loadsOn(route{from: port, to: port})
	if across {
		loads = j.loads[p.rail]
	}
	hosts := j.contention(route{from: port, to: port}, p.bundles[bundle])
	return slices.ContainsFunc(loads, span{}.overlaps) || slices.ContainsFunc(hosts, span{}.overlaps)
}

// visibleLoss is the share of loss that, kept up over a port's tallied attempts, would all but surely be a finding.
func (j *judge) visibleLoss(port int32) float64 {
	t := &j.tallies[port]
	attempts, background := t.attempts/t.lookback(), j.background
	if t.software || len(j.loads[j.ports[port].rail]) > 0 {
		background = mostBackground
	}
	background = max(background, t.noise)
	expected := attempts * background
	needed := j.threshold(part{level: portLevel}) * j.dispersion(attempts, background)
	stalls := max(alike*expected, leastLoss*attempts, alike)
	for excessScore(stalls, expected) < needed {
		stalls *= 1.1
	}
	// Three deviations allow for chance. Stalls that were put down to jobs may hide as much loss.
	return (stalls + alike*math.Sqrt(stalls) + t.queued) / attempts
}
