package exporter

import (
	"github.com/rdmaprobed/rdmaprobed/internal/status"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	autoScopeLimit = 5000 // series
	cmSteps        = 12   // create_id to destroy
)

// census counts the rdmaprobe series that a text scrape in peer scope holds
// once every link has succeeded. It leaves out the reasons that appear on first
// use: the scope must not change, and take history with it, during an outage.
type census struct {
	series  int
	buckets buckets
	// users counts the links behind each set of series. A set is named by the
	// part of a LinkID that its labels hold.
	users map[status.LinkID]int
}

func newCensus(b buckets) census {
	perNode := 2 + len(status.Refusals()) // build_info and the reload flag too
	return census{series: perNode, buckets: b, users: make(map[status.LinkID]int)}
}

// count adds (+1) or removes (-1) a link.
func (c *census) count(id status.LinkID, change int) {
	perLink := 4                         // up, attempts, failures, stalls
	perScoped := len(commonFailures) + 1 // and last success
	perProbe := 1                        // probe_info
	switch id.Kind {
	case probe.Latency:
		perLink++                                           // recent latency
		perScoped += histogramSeries(c.buckets.latency) + 1 // and connects
	case probe.Bandwidth:
		perLink++ // last bandwidth
		perScoped += histogramSeries(c.buckets.bandwidth) + 1
	case probe.CM:
		perScoped += histogramSeries(c.buckets.cmSetup)
		perProbe += cmSteps * histogramSeries(c.buckets.cmStep)
	}
	perRail := 4 + histogramSeries(c.buckets.hostDelay) // up, queue pairs, speed, info

	c.series += change * perLink
	id.Path = 0
	c.share(id, change, perScoped)
	c.share(status.LinkID{SrcRail: id.SrcRail, Probe: id.Probe, Kind: id.Kind}, change, perProbe)
	c.share(status.LinkID{SrcRail: id.SrcRail}, change, perRail)
	c.share(status.LinkID{SrcRail: id.SrcRail, Dst: id.Dst, DstRail: id.DstRail}, change, 1) // path MTU
	c.share(status.LinkID{Dst: id.Dst}, change, 1)                                           // control_up
}

// share counts a set of series from its first link to its last.
func (c *census) share(set status.LinkID, change, series int) {
	if c.users[set] == 0 {
		c.series += series
	}
	if c.users[set] += change; c.users[set] == 0 {
		c.series -= series
		delete(c.users, set)
	}
}

func histogramSeries(bounds []float64) int {
	return len(bounds) + 3 // +Inf, sum and count
}
