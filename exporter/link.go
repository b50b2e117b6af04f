package exporter

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Link sums up the results of one link. Once it is closed it ignores further ones.
type Link struct {
	exporter    *Exporter
	id          probe.LinkID
	probe, rail *seriesSet

	mu     sync.Mutex
	scoped *seriesSet // nil once closed
	status probe.LinkStatus
	recent recentSamples
}

// Connected records that the link's persistent queue pairs came up, with a path
// MTU in bytes, or 0 if the transport has none.
func (l *Link) Connected(queuePairs, pathMTU int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scoped == nil {
		return
	}
	l.status.Connects += uint64(queuePairs)
	l.status.PathMTU = pathMTU
	if connects.appliesTo(l.id.Kind) {
		l.scoped.add(connects, "", queuePairs)
	}
}

// Record adds the result of a run that ended at the given time. It keeps no
// reference to the result. It allocates only to make room: for a new reason,
// step or native bucket, or for more recent samples than the link has held before.
func (l *Link) Record(at time.Time, result *probe.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scoped == nil {
		return
	}
	l.status.Add(at, result)

	if result.Reason.Skip() {
		l.scoped.add(skips, string(result.Reason), 1)
	}
	if result.Failures > 0 {
		reason := result.Reason
		if !reason.Failure() {
			reason = probe.LocalError // the label is never free text
		}
		l.scoped.add(failureReasons, string(reason), result.Failures)
	}
	if result.Attempts > result.Failures {
		l.scoped.metric(lastSuccess, "").(prometheus.Gauge).Set(float64(at.UnixMilli()) / 1e3)
	}

	switch l.id.Kind {
	case probe.Latency:
		l.recent.add(at, result.Samples)
		l.scoped.observe(latency, "", result.Samples...)
	case probe.Bandwidth:
		if result.BytesPerSecond > 0 {
			l.scoped.metric(bandwidth, "").(prometheus.Histogram).Observe(result.BytesPerSecond)
		}
	case probe.CM:
		l.scoped.observe(cmSetup, "", result.Samples...)
		for _, step := range result.Steps {
			l.probe.observe(cmStep, step.Name, step.Each...)
		}
	}
	l.rail.observe(hostDelay, "", result.HostDelays...)
}

// State returns what the link's last results say of it. It is cheaper than Status.
func (l *Link) State() probe.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status.State
}

// Status returns the sum of the link's results, with the median round trip of the 30 s before now.
func (l *Link) Status(now time.Time) probe.LinkStatus {
	var room [maxRecentSamples]float32
	l.mu.Lock()
	status := l.status
	samples := l.recent.appendWindow(room[:0], now)
	l.mu.Unlock()

	status.RecentLatency = median(samples)
	return status
}

// RecentSamples returns the round trips of the 30 s before now, in seconds and
// oldest first. Of more than 256 it returns a random share.
func (l *Link) RecentSamples(now time.Time) []float32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recent.appendWindow(nil, now)
}

// Close deletes the link's series, and the shared ones that no other link uses.
// It may be called again.
func (l *Link) Close() {
	e := l.exporter
	e.mu.Lock()
	defer e.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scoped == nil {
		return
	}
	e.release(l.scoped)
	e.release(l.probe)
	delete(e.links, l)
	l.scoped = nil
}
