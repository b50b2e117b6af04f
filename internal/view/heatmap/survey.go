package heatmap

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Survey is the chosen links of every probed pair. If the snapshot has a focus,
// it is only the pairs that touch those nodes.
type Survey struct {
	Time   time.Time
	Window api.Window
	Total  Tally
	// Rails and Probes are all that a filter can choose from.
	Rails, Probes []string
	// Examples has, for each finding, a link that shows it, or nil.
	Examples []*Example

	filter   api.Filter
	findings []triage.Finding
	focused  bool
	gauge    gauge
	nodes    []api.Node // by group, and then by name
	index    map[string]int
	pairs    []Pair
}

// Example names a link.
type Example struct {
	Src string
	api.Subject
}

// Pair is the links from one node to another.
type Pair struct {
	Src, Dst string
	Tally
	Worst *Sign // nil if every link is sound

	src, dst int
	level    float32
}

// New surveys a snapshot, given what triage found in it. It changes neither.
func New(snapshot *api.Snapshot, findings []triage.Finding, filter api.Filter) *Survey {
	s := &Survey{Time: snapshot.Time, Window: snapshot.Window, Examples: make([]*Example, len(findings)), filter: filter, findings: findings}
	focus := map[string]bool{}
	for _, name := range snapshot.Focus {
		focus[name] = true
	}
	s.focused = len(focus) > 0
	matters := func(src, dst string) bool { return !s.focused || focus[src] || focus[dst] }
	s.listNodes(snapshot, matters)
	s.listChoices()
	s.gauge = newGauge(s.nodes, filter)
	for src := range s.nodes {
		if s.nodes[src].Report != nil {
			s.addReport(src, matters)
		}
	}
	return s
}

// listNodes includes those that a report knows and the gatherer's list lacks.
func (s *Survey) listNodes(snapshot *api.Snapshot, matters func(src, dst string) bool) {
	wanted := map[string]bool{}
	for _, n := range snapshot.Nodes {
		if matters(n.Name, n.Name) {
			wanted[n.Name] = true
		}
		for i := 0; n.Report != nil && i < len(n.Report.Peers); i++ {
			if peer := n.Report.Peers[i].Name; matters(n.Name, peer) {
				wanted[n.Name], wanted[peer] = true, true
			}
		}
	}
	for _, n := range snapshot.Nodes {
		if wanted[n.Name] {
			s.nodes = append(s.nodes, n)
			delete(wanted, n.Name)
		}
	}
	for name := range wanted {
		s.nodes = append(s.nodes, api.Node{Name: name})
	}
	slices.SortFunc(s.nodes, func(a, b api.Node) int { return cmp.Or(byNumber(a.Group, b.Group), byNumber(a.Name, b.Name)) })
	s.index = make(map[string]int, len(s.nodes))
	for i, n := range s.nodes {
		s.index[n.Name] = i
	}
}

func (s *Survey) listChoices() {
	rails, probes := map[string]bool{}, map[string]bool{}
	for _, n := range s.nodes {
		if n.Report == nil {
			continue
		}
		for _, rail := range n.Report.Rails {
			rails[rail.Name] = true
		}
		for i := range n.Report.Bundles {
			probes[n.Report.Bundles[i].Probe] = true
		}
	}
	s.Rails, s.Probes = slices.SortedFunc(maps.Keys(rails), byNumber), slices.SortedFunc(maps.Keys(probes), byNumber)
}

func (s *Survey) addReport(src int, matters func(src, dst string) bool) {
	n := &s.nodes[src]
	var bundles []*api.Bundle
	for i := range n.Report.Bundles {
		if b := &n.Report.Bundles[i]; s.filter.Allows(b.Rail, b.Probe, b.Kind) {
			bundles = append(bundles, b)
		}
	}
	episodes := map[string][]*api.Episode{}
	for i := range n.Report.Episodes {
		e := &n.Report.Episodes[i]
		episodes[e.Peer] = append(episodes[e.Peer], e)
	}
	doubtful := s.doubtfulBundles(bundles)
	// An incomplete report, or a daemon younger than the window, vouches for no link.
	vouches := !n.Report.Cut && (s.Window.IsZero() || !n.Report.Started.After(s.Window.Since))

	for at, peer := range n.Report.Peers {
		if !matters(n.Name, peer.Name) {
			continue
		}
		pair := Pair{Src: n.Name, Dst: peer.Name, src: src, dst: s.index[peer.Name]}
		if s.measure(&pair, at, bundles); pair.Links == 0 && hasLinks(n.Report, at) {
			continue // the filter has taken them all
		}
		s.judge(&pair, s.signs(&pair, at, bundles, doubtful, episodes[peer.Name]))
		if !vouches {
			pair.Unmeasured = pair.Links - pair.Bad()
		}
		s.Total.add(pair.Tally)
		s.pairs = append(s.pairs, pair)
	}
}

func hasLinks(told *api.Report, peer int) bool {
	return slices.ContainsFunc(told.Bundles, func(b api.Bundle) bool { return b.FarRail(peer) != "" })
}

// signs has the worst of each link of a pair that is not sound, in a fixed order.
func (s *Survey) signs(pair *Pair, at int, bundles, doubtful []*api.Bundle, episodes []*api.Episode) (signs []*Sign) {
	keep := func(sign *Sign, lasting bool) {
		if sign == nil || !s.explain(pair, sign) && !lasting {
			return
		}
		if i := slices.IndexFunc(signs, func(other *Sign) bool { return other.Subject == sign.Subject }); i >= 0 {
			signs[i] = worse(signs[i], sign)
		} else {
			signs = append(signs, sign)
		}
	}
	for _, e := range episodes {
		i := slices.IndexFunc(bundles, func(b *api.Bundle) bool { return b.Rail == e.Rail && b.Probe == e.Probe })
		if i >= 0 && bundles[i].FarRail(at) == e.PeerRail && e.Path < bundles[i].Paths {
			keep(s.read(e, bundles[i], s.crosses(pair)))
		}
	}
	for _, b := range doubtful {
		for path := 0; path < b.Paths && b.FarRail(at) != ""; path++ {
			keep(s.alwaysSlow(pair, b, api.Subject{Peer: pair.Dst, Rail: b.Rail, PeerRail: b.FarRail(at), Probe: b.Probe, Path: path}), false)
		}
	}
	return signs
}

func (s *Survey) judge(pair *Pair, signs []*Sign) {
	for _, sign := range signs {
		*pair.of(sign.Is)++
		pair.Worst = worse(pair.Worst, sign)
	}
}
