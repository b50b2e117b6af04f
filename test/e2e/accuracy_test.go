//go:build lab

package e2e

import (
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// responderOnly starts node2 with no probes of its own, and returns both nodes.
func responderOnly(t *testing.T) node.Nodes {
	t.Helper()
	const config = `{peers: ["node[1-2]"], probes: []}`
	pair := nodes(t, 2, plain)
	testkit.Check(t, pair[0].Configure(t.Context(), config))
	testkit.Check(t, pair[1:].Start(t.Context(), config))
	return pair
}

// gaugeByRail runs a daemon until its one probe has measured enough on each
// rail, and returns a gauge's values for rxe0 and rxe1.
func gaugeByRail(t *testing.T, n *node.Node, entry, gauge string, enough func(probe.LinkStatus) bool) [2]float64 {
	t.Helper()
	testkit.Check(t, node.Nodes{n}.Start(t.Context(), pairConfig("[{device: rxe0}, {device: rxe1}]", entry)))
	awaitLinks(t, n, 2, anyLink, enough)
	scraped := metricsOf(t, n)
	return [2]float64{scraped.sum(gauge, labels{"src_rail": "rxe0"}), scraped.sum(gauge, labels{"src_rail": "rxe1"})}
}

// The faults in these tests dwarf the lab's own noise, and the bounds only tell a
// right formula from a wrong one. `make bench` compares the figures with perftest's.

func TestDelayOnOneRailMovesOnlyItsMedian(t *testing.T) {
	const delay = 100 * time.Millisecond
	pair := responderOnly(t)
	fault(t)(pair[1].Delay(t.Context(), 0, delay))
	medians := gaugeByRail(t, pair[0], "{name: small, interval: 500ms}", "rdmaprobe_recent_latency_seconds",
		func(l probe.LinkStatus) bool { return l.Attempts >= 12 && l.RecentLatency > 0 })
	delayed, other := medians[0]/delay.Seconds(), medians[1]/delay.Seconds()
	if delayed < 1 || delayed >= 2 || other <= 0 || other >= 1 {
		t.Errorf("with %v of delay on the first rail, the medians are %v s", delay, medians)
	}
}

func TestBandwidthReadsBelowARateLimitOnItsRailAlone(t *testing.T) {
	const limit = 1_000_000 / 8 // bytes a second
	pair := responderOnly(t)
	fault(t)(pair[0].Limit(t.Context(), 0, 8*limit))
	const entry = "{name: bulk, kind: bandwidth, size: 16KiB, bytes: 128KiB, max_duration: 10s, interval: 2s}"
	rates := gaugeByRail(t, pair[0], entry, "rdmaprobe_last_bandwidth_bytes_per_second",
		func(l probe.LinkStatus) bool { return l.LastBytesPerSecond > 0 })
	if rates[0] > limit || rates[0] < limit/4 || rates[1] <= limit {
		t.Errorf("with the first rail limited to %d bytes a second, the rates are %v", limit, rates)
	}
}

// A median under the round trip has been halved, as perftest does for sends and
// writes. One that reaches twice as much has timed two round trips.
func TestEveryLatencyIsOneFullRoundTrip(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	pair := responderOnly(t)
	for _, n := range pair {
		fault(t)(n.Delay(t.Context(), 0, roundTrip/2))
	}
	for _, op := range []string{"write", "read", "send", "send_imm", "write_imm", "fetch_add", "cmp_swap"} {
		const flags = "node2 --rail rxe0 --samples 5 --wait poll --ack-timeout 18 --timeout 20s --op "
		results, err := pair[0].Probe(t.Context(), flags+op)
		testkit.Check(t, err)
		if trips := results[0].RawMedian / roundTrip.Seconds(); trips < 1 || trips >= 2 {
			t.Errorf("%s reads %.2f round trips of %v: %+v", op, trips, roundTrip, results[0])
		}
	}
}
