package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// source answers from one of two snapshots, by turns. Its clock stands still.
type source struct {
	snapshots   [2]*api.Snapshot
	turn        atomic.Int32
	outage      time.Time // when the past outage began
	presentOnly bool
}

func (s *source) Gather(_ context.Context, query api.Query) (*api.Snapshot, error) {
	snapshot := s.snapshotOf(query.Window)
	for _, name := range query.Nodes {
		if slices.ContainsFunc(snapshot.Nodes, func(n api.Node) bool { return n.Name == name }) {
			snapshot.Focus = append(snapshot.Focus, name)
		} else {
			snapshot.Unplaced = append(snapshot.Unplaced, name)
		}
	}
	if len(query.Nodes) > 0 && len(snapshot.Focus) == 0 {
		return nil, api.UnknownNodes(query.Nodes)
	}
	return snapshot, nil
}

// snapshotOf returns a copy of the current snapshot, with the past of a window.
func (s *source) snapshotOf(window api.Window) *api.Snapshot {
	snapshot := *s.snapshots[s.turn.Load()%2]
	if window.IsZero() {
		return &snapshot
	}
	if window.Until.IsZero() || window.Until.After(snapshot.Time) {
		window.Until = snapshot.Time
	}
	snapshot.Window = window
	snapshot.Nodes = slices.Clone(snapshot.Nodes)
	for i, node := range snapshot.Nodes {
		if node.Report != nil {
			snapshot.Nodes[i].Report = pastReport(node, s.outage, window)
		}
	}
	return &snapshot
}

func (s *source) Pair(_ context.Context, src, dst string, window api.Window) (*api.Pair, error) {
	if s.presentOnly {
		window = api.Window{}
	}
	snapshot := s.snapshotOf(window)
	i := slices.IndexFunc(snapshot.Nodes, func(n api.Node) bool { return n.Name == src && n.Report != nil })
	if i < 0 {
		return nil, api.ErrUnknownNode
	}
	report := snapshot.Nodes[i].Report
	pair := &api.Pair{Src: src, Dst: dst, Time: snapshot.Time, Window: snapshot.Window}
	pair.Watched = watched(report, pair.Window)
	if !slices.ContainsFunc(report.Peers, func(p api.Peer) bool { return p.Name == dst }) {
		return pair, nil
	}
	linkOf := pastLink
	if window.IsZero() {
		linkOf = presentLink
	}
	for _, bundle := range report.Bundles {
		pair.Links = append(pair.Links, linkOf(pair, report, bundle))
	}
	return pair, nil
}

// watched returns the parts of a window of which a report has a record.
func watched(report *api.Report, window api.Window) (parts []api.Window) {
	for _, part := range report.Watched {
		if part.Since.Before(window.Since) {
			part.Since = window.Since
		}
		if part.Until.IsZero() || part.Until.After(window.Until) {
			part.Until = window.Until
		}
		if part.Since.Before(part.Until) {
			parts = append(parts, part)
		}
	}
	return parts
}
