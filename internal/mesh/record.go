package mesh

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// record is what a link has measured.
type record struct {
	view     probe.LinkStatus
	inline   int // as granted to its last connection
	recorder *exporter.Link
	history  *health.Link
}

func newRecord(id probe.LinkID, recorder *exporter.Link, now time.Time) record {
	return record{
		view:     probe.LinkStatus{LinkID: id, State: probe.Pending, Since: now},
		recorder: recorder,
	}
}

func (r *record) connected(granted transport.Granted, queuePairs int) {
	r.view.Connects += uint64(queuePairs)
	r.view.PathMTU, r.inline = granted.MTU, granted.Inline
	r.recorder.Connected(queuePairs, granted.MTU)
}

// add is told whether trouble on the link's route may have spoiled the result.
func (r *record) add(now time.Time, result *probe.Result, spoiled bool) {
	r.recorder.Record(now, result)
	view := &r.view
	view.Attempts += uint64(result.Attempts)
	view.Failures += uint64(result.Failures)
	view.Stalls += uint64(result.Stalls)
	if result.Attempts > result.Failures {
		view.LastSuccess = now
	}
	level := result.BytesPerSecond
	switch {
	case view.Kind == probe.Latency:
		level = levelOf(result.Samples)
	case view.Kind == probe.CM && len(result.Samples) > 0:
		view.LastSetup, level = median(slices.Clone(result.Samples)).Seconds(), levelOf(result.Samples)
	case level > 0:
		view.LastBytesPerSecond = level
	}
	if result.Attempts > 0 {
		r.history.Measured(now, result, level, spoiled)
	}

	state := probe.Up
	switch {
	case result.Reason.Failure():
		state = probe.Down
	case result.Reason.Skip():
		view.Skips++
		// Missing a turn leaves the last attempt as the best that is known.
		if missedTurn(result.Reason) && (view.State == probe.Up || view.State == probe.Down) {
			return
		}
		state = probe.Skipped
		r.history.Skipped(now, result.Reason)
	}
	if state != view.State {
		view.State, view.Since = state, now
	}
	view.Reason, view.Detail = result.Reason, result.Detail
}

// levelOf is the time within which a fifth of the samples came. A slower path
// moves that as much as the median, and a busy host far less.
func levelOf(samples []time.Duration) float64 {
	if len(samples) == 0 {
		return 0
	}
	var room [8]time.Duration
	sorted := append(room[:0], samples...)
	slices.Sort(sorted)
	return sorted[(len(sorted)-1)/5].Seconds()
}

// median sorts values, and is 0 for none.
func median[T float32 | time.Duration](values []T) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
