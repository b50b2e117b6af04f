package e2e

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/perftest"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Emulation adds noise of its own, so a comparison that misses is made again.
// A figure that is wrong misses every time.
func inThreeTries(t *testing.T, compare func() error) {
	t.Helper()
	var err error
	for range 3 {
		if err = compare(); err == nil {
			return
		}
		t.Log(err)
	}
	t.Fatal(err)
}

// responderOnly starts node2 with no probes of its own, and returns both nodes.
func responderOnly(t *testing.T) node.Nodes {
	t.Helper()
	const config = `{peers: ["node[1-2]"], probes: []}`
	pair := nodes(t, 2, plain)
	must(t, pair[0].Configure(t.Context(), config))
	must(t, pair[1:].Start(t.Context(), config))
	return pair
}

// freshGauges runs a daemon until its one probe has measured enough on each
// rail, and returns a gauge's values for rxe0 and rxe1.
func freshGauges(t *testing.T, n *node.Node, probe, gauge string, enough func(probe.LinkStatus) bool) (values [2]float64) {
	t.Helper()
	must(t, node.Nodes{n}.Start(t.Context(), `{peers: ["node[1-2]"], probes: [`+probe+`]}`))
	awaitLinks(t, n, 2, anyLink, enough)
	scraped := metricsOf(t, n)
	must(t, n.StopDaemon(t.Context()))
	for rail := range values {
		values[rail] = scraped.sum(gauge, labels{"src_rail": fmt.Sprint("rxe", rail)})
	}
	return values
}

func TestDelayOnOneRailMovesOnlyItsMedian(t *testing.T) {
	const delay = 0.040
	pair := responderOnly(t)
	medians := func() [2]float64 {
		return freshGauges(t, pair[0], "{name: small, interval: 500ms}", "rdmaprobe_recent_latency_seconds",
			func(l probe.LinkStatus) bool { return l.Attempts >= 40 })
	}
	inThreeTries(t, func() error {
		before := medians()
		defer fault(t)(pair[1].Delay(t.Context(), 0, time.Duration(delay*float64(time.Second))))()
		after := medians()
		moved, other := after[0]-before[0], after[1]-before[1]
		t.Logf("the delayed rail moved by %.1f ms and the other by %.1f ms, from %.1f ms", 1e3*moved, 1e3*other, 1e3*before[0])
		if before[1] == 0 || math.Abs(moved-delay) > delay/10 || math.Abs(other) > delay/10 {
			return fmt.Errorf("medians went from %v to %v", before, after)
		}
		return nil
	})
}

func TestRateLimitReadsAsInPerftest(t *testing.T) {
	pair := responderOnly(t)
	fault(t)(pair[0].Limit(t.Context(), 0, 16_000_000))
	inThreeTries(t, func() error {
		theirs, err := perftest.Pair{Client: pair[0].Guest, Server: pair[1].Guest}.Bandwidth(t.Context(), "ib_write_bw", "-n 64 -t 16")
		must(t, err)
		ours := freshGauges(t, pair[0], "{name: bandwidth, kind: bandwidth, interval: 2s}", "rdmaprobe_last_bandwidth_bytes_per_second",
			func(l probe.LinkStatus) bool { return l.LastBytesPerSecond > 0 })[0]
		t.Logf("ours reads %.2f Mbit/s and ib_write_bw %.2f", ours*8e-6, theirs*8e-6)
		if math.Abs(ours/theirs-1) > 0.1 {
			return fmt.Errorf("%.0f bytes a second is not within 10%% of %.0f", ours, theirs)
		}
		return nil
	})
}

// With 5 ms each way, nothing can read under 10 ms unless it is halved, and
// nothing reaches 20 unless it times two round trips, or includes setup.
func TestEveryLatencyIsAFullRoundTripWherePerftestHalvesSome(t *testing.T) {
	const oneWay = 5 * time.Millisecond
	pair := responderOnly(t)
	for _, n := range pair {
		fault(t)(n.Delay(t.Context(), 0, oneWay))
	}
	check := func(name string, ways int, measure func() time.Duration) {
		inThreeTries(t, func() error {
			median := measure()
			t.Logf("%s: %v", name, median)
			if least := time.Duration(ways) * oneWay; median < least || median >= 2*least {
				return fmt.Errorf("%s reads %v, want a little over %v", name, median, least)
			}
			return nil
		})
	}

	for _, op := range []string{"write", "read", "send", "send_imm", "write_imm", "fetch_add", "cmp_swap"} {
		check(op, 2, func() time.Duration {
			results, err := pair[0].Probe(t.Context(), "node2 --rail rxe0 --samples 30 --wait poll --op "+op)
			must(t, err)
			if results[0].Statistics == nil {
				t.Fatalf("%s measured nothing: %+v", op, results[0])
			}
			return time.Duration(results[0].Median * float64(time.Second))
		})
	}
	for tool, ways := range map[string]int{"ib_read_lat": 2, "ib_atomic_lat": 2, "ib_send_lat": 1, "ib_write_lat": 1} {
		check(tool, ways, func() time.Duration {
			median, err := perftest.Pair{Client: pair[0].Guest, Server: pair[1].Guest}.Latency(t.Context(), tool, "-n 30")
			must(t, err)
			return median
		})
	}
}
