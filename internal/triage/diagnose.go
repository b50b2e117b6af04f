package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// Diagnose says what is broken, or what was in the snapshot's window. If the
// snapshot has a focus, it says only what bears on those nodes.
func Diagnose(snapshot *api.Snapshot) Diagnosis {
	g := newGraph(snapshot)
	q := &inquiry{graph: g, norms: g.learnNorms(), exposures: map[Symptom]*exposure{}}
	d := Diagnosis{Time: g.Time, Since: g.Window.Since, Until: g.Window.Until, Links: g.links, Findings: []Finding{}}

	var verdicts []verdict
	present := q.now()
	if g.Window.IsZero() {
		verdicts = present.judge()
	} else {
		for _, m := range q.moments(g.Window) {
			verdicts = append(verdicts, m.judge()...)
		}
		verdicts = g.join(verdicts)
	}
	for i := range verdicts {
		verdicts[i].Maintenance = g.inMaintenance(verdicts[i].Place)
	}
	slices.SortStableFunc(verdicts, mostImportantFirst)
	focus := g.focus()
	for _, v := range verdicts {
		if focus == nil || g.bearsOn(v.Place, focus) || slices.ContainsFunc(v.Alternatives, func(p Place) bool { return g.bearsOn(p, focus) }) {
			d.Findings = append(d.Findings, v.Finding)
		}
	}
	if focus != nil {
		d.Focus = present.describeFocus(focus)
	}
	q.takeStock(&d, verdicts)
	return d
}

func mostImportantFirst(a, b verdict) int {
	rank := func(v verdict) int {
		rank := gravity(v.Symptom)
		if v.Scope == ScopeDaemon { // jobs do not need it
			rank = len(fabricSymptoms)
		}
		if v.Maintenance {
			rank += 2 * len(fabricSymptoms)
		}
		return rank
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.weight(), a.weight()), strings.Compare(a.Summary, b.Summary), a.Began.Compare(b.Began))
}

func (g *graph) nodesOf(place Place) (nodes []*node) {
	for _, name := range [...]string{place.Node, place.Src, place.Dst} {
		if i, known := g.nodeIndex[name]; known && name != "" {
			nodes = append(nodes, &g.nodes[i])
		}
	}
	return nodes
}

func (g *graph) inMaintenance(place Place) bool {
	if place.Scope == ScopeGroup {
		return !slices.ContainsFunc(g.membersOf(g.groups.number(place.Group)), func(n node) bool { return !n.Maintenance })
	}
	return slices.ContainsFunc(g.nodesOf(place), func(n *node) bool { return n.Maintenance })
}

// takeStock says how much of the fleet the diagnosis could see.
func (q *inquiry) takeStock(d *Diagnosis, verdicts []verdict) {
	named := map[string]bool{}
	for _, v := range verdicts {
		named[v.Node] = named[v.Node] || v.Scope == ScopeNode || v.Scope == ScopeDaemon
	}
	var silent, young, cut []string
	firstSilence, witnesses := "", 0
	for i := range q.nodes {
		switch n := &q.nodes[i]; {
		case n.Silence != nil:
			if d.Asked++; !named[n.Name] {
				silent, firstSilence = append(silent, n.Name), cmp.Or(firstSilence, n.Silence.Detail)
			}
		case n.Report != nil:
			d.Asked, d.Answered = d.Asked+1, d.Answered+1
			switch {
			case n.Report.Cut:
				cut = append(cut, n.Name)
			case !q.Window.IsZero() && n.Report.Started.After(q.Window.Since):
				young = append(young, n.Name)
			default:
				witnesses++
			}
		}
	}
	note := func(names []string, what string) {
		if len(names) > 0 {
			q.blind = append(q.blind, some(names)+": "+what)
		}
	}
	note(silent, "no report ("+firstSilence+")")
	note(young, "the daemon started after the window did, and knows nothing earlier")
	note(cut, "too many episodes for one report; narrow --since and --until")
	forgotten := !q.Window.IsZero() && q.Time.Sub(q.Window.Since) > api.Kept+time.Minute
	if forgotten {
		q.blind = append(q.blind, "daemons remember only a day")
	}
	measured := q.measuredLinks()
	anyMeasured := slices.ContainsFunc(slices.Collect(maps.Values(measured)), func(links int) bool { return links > 0 })
	if !anyMeasured {
		q.blind = append(q.blind, "no link is being measured; `rdmaprobed status` says why")
	}
	unseen := slices.DeleteFunc(slices.Clone(q.Focus), func(name string) bool { return named[name] || measured[q.nodeNamed(name)] > 0 })
	note(unseen, "none of its links is known to be measured")
	d.Blind = append([]string{}, q.blind...)
	d.Conclusive = anyMeasured && !forgotten && !q.skimmed && 2*witnesses > d.Asked && len(unseen) == 0
}

// measuredLinks counts them by the node that they start at.
func (g *graph) measuredLinks() map[int32]int {
	measured := map[int32]int{}
	for i := range g.nodes {
		measured[int32(i)] = g.nodes[i].links
	}
	for i := range g.episodes {
		if e := &g.episodes[i]; e.bundle != nil && e.State == api.Unclear && e.Open() {
			measured[e.node]--
		}
	}
	return measured
}

// some names the first few.
func some(names []string) string {
	const few = 5
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
