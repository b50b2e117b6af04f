package triage

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Link is a link that is not simply healthy.
type Link struct {
	Src  string
	Kind probe.Kind
	// The episode's state is Down, Lossy, Slow or Unclear. Its Usual is what a slow link was held against.
	api.Episode
	// Share is the share of a lossy link's attempts that were lost.
	Share float64
	// Finding is the index of the finding that accounts for it, or -1.
	Finding int
}

// Links returns the links that fail, that a finding rests on, or that were not measured
// throughout. A link may come more than once. All the others of a complete report are healthy.
func (v Verdict) Links() (links []Link) {
	j := v.judge
	add := func(e *episode, state api.State, finding int) *Link {
		link := Link{Src: j.nodes[e.node].Name, Kind: e.bundle.Kind, Episode: *e.Episode, Finding: finding}
		link.State = state
		links = append(links, link)
		return &links[len(links)-1]
	}
	explained := map[*episode]bool{}
	for i, latest := range j.findings {
		for f := latest; f != nil && f.explained != nil; f = f.earlier {
			for _, o := range f.explained.observations {
				for _, e := range o.episodes {
					if explained[e] || e.State != api.Lossy && !j.isAsked(e.span) {
						continue
					}
					explained[e] = true
					link := add(e, e.State, i)
					if e.State == api.Apart {
						link.State, link.Usual = api.Slow, float32(o.typical)
					}
					attempts := float64(e.bundle.PerSecond) * max(e.length(), api.LossWindow.Seconds())
					link.Share = float64(e.Count) / max(attempts, float64(e.Count), 1)
				}
			}
		}
	}
	j.eachUnmeasured(func(e *episode) { add(e, api.Unclear, j.daemonFinding(e.route)) })
	for i := range j.nodes {
		for at := range j.nodes[i].episodes {
			e := &j.nodes[i].episodes[at]
			if e.State == api.Down && e.shows != "" && !explained[e] && j.isAsked(e.span) {
				add(e, api.Down, -1)
			}
		}
	}
	return links
}

func (j *judge) isAsked(during span) bool {
	return during.isOpen() && during.began <= j.asked.ended+settle || !j.Window.IsZero() && during.overlaps(j.asked)
}

// daemonFinding is the index of a finding on the daemon at a route's far end, or -1.
func (j *judge) daemonFinding(r route) int {
	return slices.IndexFunc(j.findings, func(f *finding) bool {
		return f.Scope == ScopeDaemon && f.Node == j.nodeAt(r.to).Name
	})
}

// eachUnmeasured visits, once each, the links that say nothing about the fabric throughout the
// time that was asked about. The last result of a link to a daemon that has gone no longer holds.
func (j *judge) eachUnmeasured(visit func(*episode)) {
	throughout := func(s span) bool {
		return s.began <= j.asked.began+settle && s.ended >= j.asked.ended && j.isAsked(s)
	}
	isAway := func(node int32) bool { return slices.ContainsFunc(j.away[node], throughout) }
	type link struct {
		route
		bundle *api.Bundle
	}
	visited := map[link]bool{}
	once := func(e *episode) {
		if !visited[link{e.route, e.bundle}] {
			visited[link{e.route, e.bundle}] = true
			visit(e)
		}
	}
	for i := range j.nodes {
		n := &j.nodes[i]
		for at := range n.episodes {
			e := &n.episodes[at]
			ran := slices.Contains([]api.State{api.Lossy, api.Slow, api.Apart, api.Burst}, e.State)
			if !ran && e.shows == "" && throughout(e.span) {
				once(e)
			}
		}
		if !slices.ContainsFunc(n.peers, isAway) {
			continue
		}
		for _, from := range n.ports {
			for at, b := range j.ports[from].bundles {
				j.eachLink(from, at, func(r route) {
					if isAway(j.ports[r.to].node) {
						e := j.linkEpisode(r, b, api.Unclear, span{j.asked.began, open})
						e.Reason = probe.PeerDown
						once(e)
					}
				})
			}
		}
	}
}
