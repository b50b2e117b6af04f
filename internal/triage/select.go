package triage

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// selectFindings joins the outages of one fault, and returns the findings that were asked about, worst first.
func (j *judge) selectFindings() (selected []*finding) {
	slices.SortStableFunc(j.findings, func(a, b *finding) int { return cmp.Compare(a.began, b.began) })
	var joined []*finding
	latest := map[string]*finding{}
	for _, f := range j.findings {
		f.ID = f.id()
		if before := latest[f.ID]; before != nil && f.began-before.ended <= api.Lookback.Seconds() {
			f.takeOver(before)
		}
		latest[f.ID] = f
		joined = append(joined, f)
	}
	focus := j.focus()
	for _, f := range joined {
		// A part that keeps failing is not back while it happens to work.
		if f.Outages >= health.Confirmed && f.ended > -api.LossWindow.Seconds() && f.Scope != ScopeHost {
			f.ended = open
		}
		bears := func(p Place) bool { return j.bearsOn(p, focus) }
		asked := f.isOpen() && f.began <= j.asked.ended || !j.Window.IsZero() && f.overlaps(j.asked)
		if f.ID != "" && asked && (focus == nil || bears(f.Place) || slices.ContainsFunc(f.Alternatives, bears)) {
			j.finish(f)
			selected = append(selected, f)
		}
	}
	slices.SortStableFunc(selected, mostImportantFirst)
	return selected
}

// takeOver makes a finding stand for an earlier one of the same fault as well, and voids that.
func (f *finding) takeOver(before *finding) {
	f.Outages = before.Outages
	if f.began > before.ended && !before.isUnfinished() {
		f.Outages = max(before.Outages, 1) + 1
	} else if before.weight() > f.weight() {
		f.Finding, f.subject, f.does, f.did = before.Finding, before.subject, before.does, before.did
	}
	f.span = f.joined(before.span)
	f.earlier, before.ID = before, ""
}

func (f *finding) id() string {
	path := -1
	if f.Path != nil {
		path = *f.Path
	}
	key := fmt.Sprintf("%q %d", []string{
		string(f.Symptom), string(f.Scope), f.Node, f.Rail, f.Group, min(f.Src, f.Dst), max(f.Src, f.Dst),
	}, path)
	if f.Switch != "" { // which rails use it depends on who was asked
		key = fmt.Sprintf("%q", []string{string(f.Symptom), string(f.Scope), f.Switch, f.Port, f.FarSwitch, f.FarPort})
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(key)))
}

func (j *judge) finish(f *finding) {
	f.Began, f.Ended = j.timeAt(f.began), j.timeAt(f.ended)
	f.Maintenance = j.inMaintenance(f.Place)
	j.addEnds(f)
	predicate := f.does
	if !f.isOpen() {
		predicate = f.did
	}
	f.Summary = cmp.Or(f.subject, subjectOf(f)) + " " + predicate
	if f.Outages > 1 && f.isOpen() {
		f.Summary += " again and again"
	}
	if f.Outages > 1 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("it came and went %d times", f.Outages))
	}
	if !f.isOpen() && f.isUnfinished() {
		f.Evidence = append(f.Evidence, "its recovery was not seen, so it may have lasted longer")
	}
}

// isUnfinished reports whether a fault ends only because the record of it does.
func (f *finding) isUnfinished() bool {
	if f.explained == nil {
		return f.unfinished
	}
	var episodes []*episode
	for _, o := range f.explained.observations {
		episodes = append(episodes, o.episodes...)
	}
	return endUnfinished(episodes)
}

func endUnfinished(episodes []*episode) bool {
	byEnd := func(a, b *episode) int { return cmp.Compare(a.ended, b.ended) }
	return len(episodes) > 0 && slices.MaxFunc(episodes, byEnd).Unfinished
}

func (f *finding) weight() int {
	if f.explained == nil {
		return 0
	}
	return len(f.explained.observations)
}

func mostImportantFirst(a, b *finding) int {
	rank := func(f *finding) int {
		rank := slices.Index(fabricSymptoms, f.Symptom)
		if f.explained != nil { // knowing its cause makes it no less grave
			rank = slices.Index(fabricSymptoms, f.explained.symptom)
		}
		if rank < 0 || f.Scope == ScopeDaemon { // jobs do not need the daemon
			rank = len(fabricSymptoms)
		}
		if f.Scope == ScopeHost {
			rank++
		}
		if f.Maintenance {
			rank += 2 * len(fabricSymptoms)
		}
		return rank
	}
	return cmp.Or(rank(a)-rank(b), b.weight()-a.weight(),
		strings.Compare(a.Summary, b.Summary), cmp.Compare(a.began, b.began))
}

func (g *graph) inMaintenance(place Place) bool {
	inService := func(n node) bool { return !n.Maintenance }
	switch place.Scope {
	case ScopeGroup:
		return !slices.ContainsFunc(g.membersOf(place.Group), inService)
	case ScopeFabric, ScopeSwitch, ScopeCable:
		return !slices.ContainsFunc(g.nodes, inService)
	}
	return slices.ContainsFunc([]string{place.Node, place.Src, place.Dst}, func(name string) bool {
		i, known := g.nodeIndex[name]
		return known && g.nodes[i].Maintenance
	})
}
