package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These keep a pair within control's size limit.
const (
	maxPairLinks    = 128
	maxPairEpisodes = 4000
	maxPoints       = 360
)

// Pair fills in the links to a pair's peer, as they were in its window.
func (s *Store) Pair(ctx context.Context, pair api.Pair) (*api.Pair, error) {
	filled, err := read(ctx, s, func(v *view) *api.Pair { return v.pair(ctx, pair) })
	if err != nil {
		return nil, fmt.Errorf("its history: %w", err)
	}
	return filled, nil
}

func (v *view) pair(ctx context.Context, pair api.Pair) *api.Pair {
	window := pair.Window
	r := v.replayEvents(ctx, window, maxPairEpisodes, func(e *api.Episode) bool {
		return e.IsAbnormal() && e.Overlaps(window.Since, window.Until) && config.SameNode(e.Peer, pair.Dst)
	})
	r.trim()
	pair.Watched, pair.Links = within(r.watched, window), []api.PairLink{}
	if len(r.periods) == 0 {
		return &pair
	}
	index := map[api.Subject]int{}
	for link, b := range union(r.periods).Links() {
		if len(pair.Links) < maxPairLinks && config.SameNode(link.Peer, pair.Dst) {
			index[link] = len(pair.Links)
			id := probe.LinkID{
				SrcRail: link.Rail, Dst: link.Peer, DstRail: link.PeerRail, Probe: link.Probe, Kind: b.Kind, Path: link.Path,
			}
			status := probe.LinkStatus{LinkID: id, State: probe.Up, Since: window.Since}
			pair.Links = append(pair.Links, api.PairLink{LinkStatus: status})
		}
	}
	for _, e := range r.list() {
		if i, known := index[e.Subject]; known {
			addEpisode(&pair.Links[i], e)
		}
	}
	v.eachMinute(ctx, window, func(record *levelsRecord, counted bool) { addMinute(&pair, index, record, counted) })
	return &pair
}

// within returns the parts of some times that lie in a window.
func within(times []api.Window, window api.Window) (parts []api.Window) {
	for _, part := range times {
		if part.Since.Before(window.Since) {
			part.Since = window.Since
		}
		if part.Until.IsZero() || part.Until.After(window.Until) {
			part.Until = window.Until
		}
		if !part.Until.Before(part.Since) {
			parts = append(parts, part)
		}
	}
	return parts
}

func addEpisode(link *api.PairLink, e api.Episode) {
	link.Episodes = append(link.Episodes, e)
	switch {
	case e.State == api.Down:
		link.State, link.Reason, link.Since = probe.Down, e.Reason, e.Began
	case e.State == api.Unclear && link.State == probe.Up:
		link.State, link.Reason, link.Since = probe.Skipped, e.Reason, e.Began
	}
}

// eachMinute visits the records that hold a part of a window. Of a long window it visits only the
// first of some files, which is quick, and whose counts add up to nothing of use.
func (v *view) eachMinute(ctx context.Context, window api.Window, visit func(record *levelsRecord, counted bool)) {
	until := window.Until.Add(LevelsInterval)
	files, all := v.between(levelsKind, window.Since, until), window.Until.Sub(window.Since) <= maxPoints*LevelsInterval
	step := 1
	if !all {
		step += len(files) / maxPoints
	}
	for files := range slices.Chunk(files, step) {
		v.each(files[0], func(data []byte) (more bool, err error) {
			recorded, err := timeOf(data)
			if err == nil && !recorded.Before(window.Since) && recorded.Before(until) {
				record := new(levelsRecord)
				if err = record.decode(data); err == nil {
					visit(record, all)
				}
			}
			return all && recorded.Before(until) && ctx.Err() == nil, err
		})
	}
}

func addMinute(pair *api.Pair, index map[api.Subject]int, record *levelsRecord, counted bool) {
	ago, at := float32(pair.Time.Sub(record.Time.Add(-LevelsInterval/2))/time.Second), -1
	for subject, b := range record.Report.Links() {
		at++
		i, known := index[subject]
		if !known {
			continue
		}
		link := &pair.Links[i]
		if counted {
			link.Attempts += uint64(record.Attempts[at])
			link.Failures += uint64(record.Failures[at])
			link.Stalls += uint64(record.Stalls[at])
		}
		if usual := record.Usual[at]; usual > 0 {
			link.Usual = usual
			link.Tolerance = float32(health.Tolerance(b.Kind, b.Software, float64(b.Spread), float64(usual)))
		}
		if record.Failures[at] > 0 {
			link.History = append(link.History, api.Point{Ago: ago})
		} else if record.Level[at] > 0 {
			link.History = append(link.History, api.Point{Ago: ago, Level: record.Level[at]})
		}
	}
}
