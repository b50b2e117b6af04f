package store

import (
	"context"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// MaxEpisodes keeps a report within control's size limit.
const MaxEpisodes = 8000

// Report returns the node's report for a window. present is its report of now, which it keeps.
// What cannot be read before ctx ends is not watched, and the report says why.
func (s *Store) Report(ctx context.Context, window api.Window, present *api.Report) *api.Report {
	report, err := read(ctx, s, func(v *view) *api.Report {
		if !s.shared.answers(window, present.Time) {
			s.shared = &sharedReport{v.report(ctx, window, present), window, v.latest.Time, ctx.Err() == nil}
		}
		return s.shared.copy()
	})
	if err != nil {
		report = withoutFigures(present)
		report.Watched, report.Unread = []api.Window{{Since: present.Time}}, err.Error()
	}
	report.Time, report.Started = present.Time, present.Started
	// An asker of the first release takes all since the start to be known.
	if gaps := report.Gaps(window); len(gaps) > 0 && gaps[len(gaps)-1].Until.After(report.Started) {
		report.Started = gaps[len(gaps)-1].Until
	}
	return report
}

// sharedReport lets the epilogs of one job, which each ask through their own daemon, cost one reading.
type sharedReport struct {
	report *api.Report
	window api.Window
	time   time.Time
	whole  bool
}

// answers allows for a window that is given in seconds ago, and so moves a little on its way.
func (s *sharedReport) answers(window api.Window, asked time.Time) bool {
	const slack = time.Second
	return s != nil && s.whole && asked.Sub(s.time) < slack &&
		s.window.Since.Sub(window.Since).Abs() < slack && s.window.Until.Sub(window.Until).Abs() < slack
}

// copy shares only what no caller changes.
func (s *sharedReport) copy() *api.Report {
	r := new(*s.report)
	r.Bundles, r.Episodes, r.Watched = slices.Clone(r.Bundles), slices.Clone(r.Episodes), slices.Clone(r.Watched)
	return r
}

func (v *view) report(ctx context.Context, window api.Window, present *api.Report) *api.Report {
	r := v.replayEvents(ctx, window, MaxEpisodes, func(*api.Episode) bool { return true })
	report := withoutFigures(present)
	if len(r.periods) > 0 {
		report = union(r.periods)
		addFigures(report, v.figuresAt(window.Until, present), present)
	}
	report.Episodes = append(report.Episodes, r.list()...)
	report.Watched, report.Cut, report.Thinned = r.watched, r.cut, r.thinned
	if v.failure != nil && (report.NoLevels || len(report.Gaps(window)) > 0) {
		report.Unread = v.failure.Error()
	}
	report.Time = present.Time
	report.Trim(MaxEpisodes)
	return report
}

// withoutFigures is the report for a window that has no record. Today's links are all unknown in it.
func withoutFigures(present *api.Report) *api.Report {
	report := &api.Report{
		Rails: present.Rails, Peers: present.Peers, Bundles: slices.Clone(present.Bundles), NoLevels: true,
	}
	for i := range report.Bundles {
		copyFigures(&report.Bundles[i], &api.Bundle{PerSecond: report.Bundles[i].PerSecond})
	}
	return report
}

func copyFigures(to, from *api.Bundle) {
	to.PerSecond, to.Watched, to.Spread = from.PerSecond, from.Watched, from.Spread
	to.Inside, to.Across, to.InsideBest, to.AcrossBest = from.Inside, from.Across, from.InsideBest, from.AcrossBest
}

// figuresAt returns the report of the minute that holds a time, or else of the one before, or nil.
func (v *view) figuresAt(at time.Time, present *api.Report) *api.Report {
	const near = LevelsInterval + AddInterval
	var found []byte
	var foundAt time.Time
	for _, f := range v.between(levelsKind, at.Add(-near), at.Add(near)) {
		v.each(f, func(data []byte) (more bool, err error) {
			recorded, err := timeOf(data)
			if err == nil && foundAt.Before(at) && recorded.Sub(at).Abs() <= near {
				found, foundAt = append(found[:0], data...), recorded
			}
			return recorded.Before(at), err
		})
	}
	if foundAt.Before(at) && present.Time.Sub(at) <= near && !present.Started.After(at) {
		return present
	}
	var record levelsRecord
	if record.decode(found) != nil {
		return nil
	}
	return record.Report
}

// addFigures takes the levels of a time from its report, which may be nil.
func addFigures(report, then, present *api.Report) {
	if then == nil {
		report.NoLevels = true
		return
	}
	for i := range then.Bundles {
		if b := findBundle(report, then.Bundles[i].Rail, then.Bundles[i].Probe); b != nil {
			copyFigures(b, &then.Bundles[i])
		}
	}
	thenOf := make(map[string]api.Peer, len(then.Peers))
	for _, peer := range then.Peers {
		thenOf[peer.Name] = peer
	}
	for i := range report.Peers {
		peer := &report.Peers[i]
		peer.Latency, peer.Addresses = thenOf[peer.Name].Latency, thenOf[peer.Name].Addresses
	}
	if then != present {
		report.Measured = then.Time
	}
	for _, e := range then.Episodes {
		if e.State == api.Apart {
			e.Ended, e.Unfinished = report.Measured, then != present
			report.Episodes = append(report.Episodes, e)
		}
	}
}
