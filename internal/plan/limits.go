package plan

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// usage is what links take of the limits on queue pairs and memory. One cm probe
// runs at a time, so only the largest counts.
type usage struct {
	queuePairs, setupQueuePairs int
	memory, setupMemory         int64
}

func (u *usage) add(spec probe.Spec) {
	if spec.Kind == probe.CM {
		u.setupQueuePairs = max(u.setupQueuePairs, spec.QueuePairs())
		u.setupMemory = max(u.setupMemory, spec.Footprint())
	} else {
		u.queuePairs += spec.QueuePairs()
		u.memory += spec.Footprint()
	}
}

func (u *usage) allQueuePairs() int64 { return int64(u.queuePairs + u.setupQueuePairs) }
func (u *usage) allMemory() int64     { return u.memory + u.setupMemory }

// slowConnecting warns if InfiniBand's budget takes over a minute to connect a node's links.
func slowConnecting(cfg *config.Config, rails []*railLinks) []string {
	connections := 0
	for _, r := range rails {
		if r.rail.LinksQuerySubnet() {
			connections += r.own.queuePairs
		}
	}
	takes := time.Duration(float64(connections)/InfiniBandSetupRate(cfg)) * time.Second
	if takes <= time.Minute {
		return nil
	}
	return []string{fmt.Sprintf("connect: cm asks InfiniBand's subnet administrator about each of %d queue pairs, "+
		"so the last link waits %v to connect; set connect to auto, or lower mesh.fanout", connections, takes)}
}

// exceededLimits names, for each limit that is too low, the rail that needs most of it.
func exceededLimits(limits config.Limits, rails []*railLinks) []string {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	var warnings []string
	for _, limit := range []struct {
		key, of, lower string
		allowed        int64
		format         func(int64) string
		need           func(*railLinks) int64
	}{
		{"qps_per_rail", "queue pairs", "mesh.fanout, paths or qps", int64(limits.QueuePairsPerRail), count,
			func(r *railLinks) int64 { return r.own.allQueuePairs() + r.served.allQueuePairs() }},
		{"qps_per_peer", "queue pairs for one peer", "paths, qps or connections", int64(limits.QueuePairsPerPeer),
			count, func(r *railLinks) int64 { return r.peerQueuePairs }},
		{"memory_per_rail", "for its probers", "mesh.fanout, paths or size", limits.MemoryPerRail, format.Size,
			func(r *railLinks) int64 { return r.served.allMemory() }},
		{"memory_per_peer", "for one peer", "paths or size", limits.MemoryPerPeer, format.Size,
			func(r *railLinks) int64 { return r.peerMemory }},
	} {
		rail, most := "", limit.allowed
		for _, r := range rails {
			if need := limit.need(r); need > most {
				rail, most = r.rail.Name, need
			}
		}
		if most > limit.allowed {
			warnings = append(warnings, fmt.Sprintf(
				"%s needs %s %s and limits.%s allows %s, so some links will not run; raise it, or lower %s",
				rail, limit.format(most), limit.of, limit.key, limit.format(limit.allowed), limit.lower))
		}
	}
	return warnings
}
