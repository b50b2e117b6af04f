package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// union makes one layout of those of some periods. Each rail and bundle is described as it last was.
// A link is unmeasured in the periods that lack it, which the episodes of the result say.
func union(periods []period) *api.Report {
	last := periods[len(periods)-1].layout
	joined := &api.Report{
		Problems: last.Problems, Excused: last.Excused, Rails: []api.Rail{}, Peers: []api.Peer{}, Bundles: []api.Bundle{},
	}
	lasted := map[*api.Report]time.Duration{}
	var layouts []*api.Report // the latest first
	for _, p := range slices.Backward(periods) {
		if _, known := lasted[p.layout]; !known {
			layouts = append(layouts, p.layout)
		}
		lasted[p.layout] += p.Until.Sub(p.Since) + 1
	}
	peerIndex := map[string]int{}
	for _, layout := range layouts {
		for _, rail := range layout.Rails {
			joinRail(joined, rail, layout != last)
		}
		for _, peer := range layout.Peers {
			if _, known := peerIndex[peer.Name]; !known {
				peerIndex[peer.Name] = len(joined.Peers)
				joined.Peers = append(joined.Peers, peer)
			}
		}
		for _, b := range layout.Bundles {
			if known := findBundle(joined, b.Rail, b.Probe); known != nil {
				known.Paths = max(known.Paths, b.Paths)
			} else {
				joined.Bundles = append(joined.Bundles, b)
			}
		}
	}
	for i := range joined.Bundles {
		joinFarRails(&joined.Bundles[i], layouts, lasted, peerIndex)
	}
	joined.Episodes = absences(joined, periods)
	return joined
}

// joinRail takes a rail's descriptions from the latest back.
func joinRail(joined *api.Report, rail api.Rail, earlier bool) {
	i := slices.IndexFunc(joined.Rails, func(r api.Rail) bool { return r.Name == rail.Name })
	if i < 0 {
		rail.Removed = earlier
		joined.Rails = append(joined.Rails, rail)
	} else if later := &joined.Rails[i]; rail.Up && rail.MTU > 0 && rail.MTU < cmp.Or(later.LeastMTU, later.MTU) {
		later.LeastMTU = rail.MTU
	}
}

func findBundle(report *api.Report, rail, probe string) *api.Bundle {
	i := slices.IndexFunc(report.Bundles, func(b api.Bundle) bool { return b.Rail == rail && b.Probe == probe })
	if i < 0 {
		return nil
	}
	return &report.Bundles[i]
}

// joinFarRails gives a bundle, for each peer, the far rail that it probed for the longest time.
func joinFarRails(b *api.Bundle, layouts []*api.Report, lasted map[*api.Report]time.Duration, peerIndex map[string]int) {
	type farEnd struct {
		peer int
		rail string
	}
	probed := map[farEnd]time.Duration{}
	b.To = make([]string, len(peerIndex))
	for _, layout := range layouts {
		then := findBundle(layout, b.Rail, b.Probe)
		for at := 0; then != nil && at < len(layout.Peers); at++ {
			end := farEnd{peerIndex[layout.Peers[at].Name], then.FarRail(at)}
			if end.rail != "" {
				probed[end] += lasted[layout]
			}
			if probed[end] > probed[farEnd{end.peer, b.To[end.peer]}] {
				b.To[end.peer] = end.rail
			}
		}
	}
	if !slices.ContainsFunc(b.To, func(far string) bool { return far != b.Rail }) {
		b.To = nil
	}
}

func absences(joined *api.Report, periods []period) (episodes []api.Episode) {
	latest := map[api.Subject]int{}
	var layout *api.Report
	var lacking []api.Subject
	for _, p := range periods {
		if p.layout != layout {
			layout, lacking = p.layout, linksNotIn(p.layout, joined)
		}
		for _, link := range lacking {
			if i, known := latest[link]; known && episodes[i].Ended.Equal(p.Since) {
				episodes[i].Ended = p.Until
				continue
			}
			latest[link] = len(episodes)
			episodes = append(episodes, api.Episode{Subject: link, State: api.Unclear, Began: p.Since, Ended: p.Until})
		}
	}
	return episodes
}

func linksNotIn(layout, joined *api.Report) (lacking []api.Subject) {
	has := map[api.Subject]bool{}
	for link := range layout.Links() {
		has[link] = true
	}
	for link := range joined.Links() {
		if !has[link] {
			lacking = append(lacking, link)
		}
	}
	return lacking
}
