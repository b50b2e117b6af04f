// Package plan works out what a config will cost a node, without running it.
// It follows the rules by which the mesh makes links and paces them.
package plan

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Cost is what a node spends once every link is up and the schedule has settled.
type Cost struct {
	Node             string
	Targets, Probers int
	Rails            []RailCost
	// LockedBytes is at least what all rails hold against RLIMIT_MEMLOCK for
	// scheduled probes. Those of the probe command come on top.
	LockedBytes int64
	BufferBytes int64 // of those, what is registered for payload; the rest is queues
	// Series is the rdmaprobe series of a text scrape, less the failure and skip
	// reasons that appear on first use.
	Series int
	Scope  string // config.ScopePeer or config.ScopeRail
	// Excesses has a "cause; remedy" for each limit that keeps links from being made.
	Excesses []string
}

// RailCost is the part of a [Cost] that falls on one rail.
type RailCost struct {
	Rail Rail
	// Persistent queue pairs: of this node's links, and of its probers'.
	OwnQueuePairs, ServedQueuePairs int
	// SetupQueuePairs come and go with one cm probe in each direction.
	SetupQueuePairs int
	LockedBytes     int64
	// Payload, on average: of this node's links, and of its probers'.
	OwnBytesPerSecond, ServedBytesPerSecond float64
	Probes                                  []Pace // those with links on the rail, in the config's order
}

// QueuePairs returns what the rail needs of limits.qps_per_rail.
func (r RailCost) QueuePairs() int { return r.OwnQueuePairs + r.ServedQueuePairs + r.SetupQueuePairs }

// Pace is how often each link of a probe runs.
type Pace struct {
	Probe      string
	Configured time.Duration
	Interval   time.Duration // once limits apply; 0: never
	HeldBy     string        // what makes it longer than Configured, if anything does
}

// Of returns what cfg costs the node named self, which has the given rails. Its
// peers are taken to have the rails that cfg gives them or, if it names none, the same.
func Of(cfg *config.Config, self string, rails []Rail) Cost {
	selection := Select(cfg)
	targets, probers := selection.Targets(self), selection.Probers(self)
	loads := loadsOf(cfg, self, rails, targets, probers)
	pace(cfg, loads)

	cost := Cost{Node: self, Targets: len(targets), Probers: len(probers), Excesses: excesses(cfg.Limits, loads)}
	for _, l := range loads {
		buffers, queues := lockedBytes(l)
		rail := RailCost{
			Rail: l.rail, LockedBytes: buffers + queues, Probes: paces(cfg.Probes, l.own),
			OwnBytesPerSecond: bytesPerSecond(l.own), ServedBytesPerSecond: bytesPerSecond(l.served),
		}
		own, served := holdingOf(l.own), holdingOf(l.served)
		rail.OwnQueuePairs, rail.ServedQueuePairs, rail.SetupQueuePairs = own.persistent, served.persistent, own.setup+served.setup
		cost.Rails = append(cost.Rails, rail)
		cost.LockedBytes, cost.BufferBytes = cost.LockedBytes+rail.LockedBytes, cost.BufferBytes+buffers
	}
	cost.Series, cost.Scope = countSeries(cfg.Metrics, loads)
	return cost
}

func countSeries(metrics config.Metrics, loads []*load) (count int, scope string) {
	var links []probe.LinkID
	for _, l := range loads {
		for _, b := range l.own {
			id := b.id(l.rail.Name)
			for id.Path = range b.paths {
				links = append(links, id)
			}
		}
	}
	return Series(metrics, links)
}
