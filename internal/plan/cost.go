// Package plan decides who probes whom, which rails pair and which links a node
// keeps, and works out what that costs. It is pure: it opens no device or
// socket. The daemon, check-config and doctor all follow the same plan.
package plan

import (
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Cost is what a node spends once every link is up and the schedule has settled.
type Cost struct {
	Targets, Probers int
	Rails            []RailCost
	// LockedBytes is an upper bound on what all rails hold against RLIMIT_MEMLOCK, with
	// every cm probe running at once. What the probe command locks comes on top.
	LockedBytes int64
	BufferBytes int64 // of those, what is registered for payload; the rest is queues
	// Series is the rdmaprobe series of a text scrape, less the failure and skip
	// reasons that appear on first use.
	Series int
	Scope  string // config.ScopePeer or config.ScopeRail
	// Warnings has a "cause; remedy" for each limit that keeps links from being made.
	Warnings []string
}

// RailCost is the part of a [Cost] that falls on one rail.
type RailCost struct {
	Rail Rail
	// Persistent queue pairs: of this node's links, and of its probers'.
	OwnQueuePairs, ServedQueuePairs int
	// SetupQueuePairs come and go with one cm probe in each direction.
	SetupQueuePairs int
	// Payload, on average: of this node's links, and of its probers'.
	OwnBytesPerSecond, ServedBytesPerSecond float64
	Probes                                  []Pace // those with links on the rail, in the config's order
}

// QueuePairs returns what the rail needs of limits.qps_per_rail.
func (r RailCost) QueuePairs() int { return r.OwnQueuePairs + r.ServedQueuePairs + r.SetupQueuePairs }

// Of returns what cfg costs the node named self, which has the given rails. Its
// peers are taken to have the rails that cfg gives them or, if it names none, the same.
func Of(cfg *config.Config, self string, rails []Rail) Cost {
	selection := Select(cfg)
	targets, probers := selection.Targets(self), selection.Probers(self)
	byRail, ownLinks := linksByRail(cfg, self, rails, targets, probers)
	applyLimits(cfg, byRail)

	cost := Cost{Targets: len(targets), Probers: len(probers), Warnings: exceededLimits(cfg.Limits, byRail)}
	cost.Warnings = append(cost.Warnings, slowConnecting(cfg, byRail)...)
	cost.Series, cost.Scope = Series(cfg.Metrics, ownLinks)
	for _, r := range byRail {
		buffers, queues := probe.LockedMemory(r.rail.PortConfig, r.own.countBySpec(), r.served.countBySpec())
		cost.BufferBytes += buffers
		cost.LockedBytes += buffers + queues
		cost.Rails = append(cost.Rails, RailCost{
			Rail:                 r.rail,
			OwnQueuePairs:        r.own.queuePairs,
			ServedQueuePairs:     r.served.queuePairs,
			SetupQueuePairs:      r.own.setupQueuePairs + r.served.setupQueuePairs,
			OwnBytesPerSecond:    r.own.bytesPerSecond(),
			ServedBytesPerSecond: r.served.bytesPerSecond(),
			Probes:               r.own.paces(cfg.Probes),
		})
	}
	return cost
}
