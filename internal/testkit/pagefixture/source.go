package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// source answers from one of two snapshots, by turns.
type source struct {
	snapshots [2]*api.Snapshot
	turn      atomic.Int32
}

func (s *source) Gather(_ context.Context, query api.Query) (*api.Snapshot, error) {
	snapshot := *s.snapshots[s.turn.Load()%2]
	if !query.Window.IsZero() {
		snapshot.Window = api.Window{Since: snapshot.Time.Add(-time.Since(query.Window.Since)), Until: snapshot.Time}
	}
	return &snapshot, nil
}

func (s *source) Pair(_ context.Context, src, dst string, _ api.Window) (*api.Pair, error) {
	snapshot := s.snapshots[s.turn.Load()%2]
	i := slices.IndexFunc(snapshot.Nodes, func(n api.Node) bool { return n.Name == src && n.Report != nil })
	if i < 0 {
		return nil, api.ErrUnknownNode
	}
	pair, told := &api.Pair{Src: src, Dst: dst, Time: snapshot.Time}, snapshot.Nodes[i].Report
	if slices.ContainsFunc(told.Peers, func(p api.Peer) bool { return p.Name == dst }) {
		for _, bundle := range told.Bundles {
			pair.Links = append(pair.Links, detail(told, bundle, dst))
		}
	}
	return pair, nil
}

// detail makes up samples and a history that agree with a report.
func detail(told *api.Report, bundle api.Bundle, dst string) api.PairLink {
	link := api.PairLink{Usual: max(bundle.Inside, bundle.Across), LinkStatus: probe.LinkStatus{
		LinkID: probe.LinkID{SrcRail: bundle.Rail, Dst: dst, DstRail: bundle.Rail,
			Probe: bundle.Probe, Kind: bundle.Kind},
		State: probe.Up, Since: told.Started, Attempts: uint64(float64(bundle.PerSecond) * told.Time.Sub(told.Started).Seconds()),
	}}
	level, changed := link.Usual, float32(0)
	for _, e := range told.Episodes {
		if e.Peer != dst || e.Rail != bundle.Rail || e.Probe != bundle.Probe {
			continue
		}
		link.Episodes, changed = append(link.Episodes, e), float32(told.Time.Sub(e.Began).Seconds())
		switch {
		case e.State == api.Down:
			link.State, link.Reason, link.Since, link.Failures, level = probe.Down, e.Reason, e.Began, uint64(e.Count), 0
			link.Detail = "no acknowledgement from " + dst
		case e.State == api.Unclear:
			link.State, link.Reason, link.Since = probe.Skipped, e.Reason, e.Began
		case e.Level > 0:
			level = e.Level
		}
	}
	dice := rand.New(rand.NewPCG(1, 1))
	noisy := func(level float32) float32 { return level * float32(math.Exp(0.06*dice.NormFloat64())) }
	for ago := float32(600); ago >= 0; ago -= 10 {
		point := api.Point{Ago: ago, Level: noisy(link.Usual)}
		if ago < changed {
			point.Level = noisy(level)
		}
		link.History = append(link.History, point)
	}
	switch bundle.Kind {
	case probe.Bandwidth:
		link.LastBytesPerSecond = float64(level)
	case probe.CM:
		link.LastSetup = float64(level)
	default:
		link.RecentLatency = float64(level)
		for i := 0; level > 0 && i < int(30*bundle.PerSecond); i++ {
			link.Samples = append(link.Samples, noisy(level))
		}
	}
	return link
}

func rename(snapshot *api.Snapshot, old, name string) *api.Snapshot {
	change := func(text *string) {
		if *text == old {
			*text = name
		}
	}
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		if change(&n.Name); n.Report == nil {
			continue
		}
		for j := range n.Report.Peers {
			change(&n.Report.Peers[j].Name)
		}
		for j := range n.Report.Episodes {
			change(&n.Report.Episodes[j].Peer)
		}
	}
	return snapshot
}
