package plan

import (
	"fmt"
	"strconv"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// holding is what links take of the limits, counted as the mesh's leases count it.
type holding struct {
	persistent, setup int // queue pairs; setup is the largest cm probe's
	bytes, setupBytes int64
}

func holdingOf(bundles []*bundle) (h holding) {
	for _, b := range bundles {
		if b.spec.Kind == probe.CM {
			h.setup, h.setupBytes = max(h.setup, b.spec.QueuePairs()), max(h.setupBytes, b.spec.Footprint())
		} else {
			h.persistent += b.paths * b.spec.QueuePairs()
			h.bytes += int64(b.paths) * b.spec.Footprint()
		}
	}
	return h
}

func (h holding) queuePairs() int64 { return int64(h.persistent + h.setup) }
func (h holding) memory() int64     { return h.bytes + h.setupBytes }

// mostForOnePeer returns the largest amount that the links of one prober hold.
func mostForOnePeer(served []*bundle, amount func(holding) int64) (most int64) {
	byPeer := map[string][]*bundle{}
	for _, b := range served {
		byPeer[b.peer] = append(byPeer[b.peer], b)
	}
	for _, bundles := range byPeer {
		most = max(most, amount(holdingOf(bundles)))
	}
	return most
}

// excesses names, for each limit that is too low, the rail that needs most of it.
func excesses(limits config.Limits, loads []*load) []string {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	var found []string
	for _, limit := range []struct {
		key, of, lower string
		allowed        int64
		format         func(int64) string
		need           func(*load) int64
	}{
		{"qps_per_rail", "queue pairs", "mesh.fanout, paths or qps", int64(limits.QueuePairsPerRail), count,
			func(l *load) int64 { return holdingOf(l.own).queuePairs() + holdingOf(l.served).queuePairs() }},
		{"qps_per_peer", "queue pairs for one peer", "paths, qps or connections", int64(limits.QueuePairsPerPeer), count,
			func(l *load) int64 { return mostForOnePeer(l.served, holding.queuePairs) }},
		{"memory_per_rail", "for its probers", "mesh.fanout, paths or size", limits.MemoryPerRail, format.Size,
			func(l *load) int64 { return holdingOf(l.served).memory() }},
		{"memory_per_peer", "for one peer", "paths or size", limits.MemoryPerPeer, format.Size,
			func(l *load) int64 { return mostForOnePeer(l.served, holding.memory) }},
	} {
		rail, most := "", limit.allowed
		for _, l := range loads {
			if need := limit.need(l); need > most {
				rail, most = l.rail.Name, need
			}
		}
		if most > limit.allowed {
			found = append(found, fmt.Sprintf("%s needs %s %s and limits.%s allows %s, so some links will not run; raise it, or lower %s",
				rail, limit.format(most), limit.of, limit.key, limit.format(limit.allowed), limit.lower))
		}
	}
	return found
}
