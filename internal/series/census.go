// Package series knows how many Prometheus series a node's links make, for the
// exporter's choice of scope and for estimates made without a daemon.
package series

import (
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// AutoScopeLimit is the most series that the scope auto keeps in peer scope.
	AutoScopeLimit = 5000
	// CMSteps is how many steps a cm probe times, from create_id to destroy.
	CMSteps = 12
)

// CommonFailures are counted from 0, so that increase() sees their first event.
var CommonFailures = [...]probe.Reason{probe.RetryExceeded, probe.Timeout}

// Census counts the rdmaprobe series that a text scrape holds once every link
// has succeeded. It leaves out the reasons that appear on first use: the scope
// must not change, and take history with it, during an outage.
type Census struct {
	always, byPeer, byRail int // series in either scope, and in only one
	buckets                Buckets
	// users counts the links behind each set of series.
	// A set is named by the part of a LinkID that its labels hold.
	users map[probe.LinkID]int
}

// NewCensus returns the census of a node without links.
func NewCensus(b Buckets) Census {
	perNode := 4 + len(api.Refusals()) // build_info, dropped log lines, the reload flag and its own maintenance too
	return Census{always: perNode, buckets: b, users: make(map[probe.LinkID]int)}
}

// PeerScope returns the number of series in peer scope.
func (c *Census) PeerScope() int { return c.always + c.byPeer }

// RailScope returns the number of series in rail scope.
func (c *Census) RailScope() int { return c.always + c.byRail }

// Sets returns the number of entries that the census holds.
func (c *Census) Sets() int { return len(c.users) }

// Count adds links that differ only in their path, or removes them if change is negative.
func (c *Census) Count(id probe.LinkID, change int) {
	perLink := 4                         // up, attempts, failures, stalls
	perScoped := len(CommonFailures) + 1 // and last success
	perProbe := 1                        // probe_info
	switch id.Kind {
	case probe.Latency:
		perLink++                                           // recent latency
		perScoped += histogramSeries(c.buckets.Latency) + 1 // and connects
	case probe.Bandwidth:
		perLink++ // last bandwidth
		perScoped += histogramSeries(c.buckets.Bandwidth) + 1
	case probe.CM:
		perScoped += histogramSeries(c.buckets.CMSetup)
		perProbe += CMSteps * histogramSeries(c.buckets.CMStep)
	}
	perRail := 4 + histogramSeries(c.buckets.HostDelay) // up, queue pairs, speed, info

	id.Path = 0
	probes := c.use(probe.LinkID{SrcRail: id.SrcRail, Probe: id.Probe, Kind: id.Kind}, change)
	c.always += change * perLink
	c.always += perProbe * probes
	c.always += perRail * c.use(probe.LinkID{SrcRail: id.SrcRail}, change)
	c.always += 2 * c.use(probe.LinkID{Dst: id.Dst}, change) // control_up and maintenance
	c.byRail += perScoped * probes
	c.byPeer += perScoped * c.use(id, change)
	c.byPeer += c.use(probe.LinkID{SrcRail: id.SrcRail, Dst: id.Dst, DstRail: id.DstRail}, change) // path MTU
}

// use returns +1 for a set's first links, -1 for its last, and else 0.
func (c *Census) use(s probe.LinkID, change int) int {
	before := c.users[s]
	c.users[s] += change
	switch {
	case before == 0:
		return +1
	case before+change == 0:
		delete(c.users, s)
		return -1
	}
	return 0
}

func histogramSeries(bounds []float64) int {
	return len(bounds) + 3 // +Inf, sum and count
}
