//go:build lab && long

package e2e

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var installSIW = sync.OnceValue(func() error { return cluster.InstallSIW(context.Background()) })

// useIWARP gives the first guests siw's devices. It comes before nodes, so that the daemons stop before its undo.
func useIWARP(t *testing.T, count int) {
	t.Helper()
	testkit.Check(t, installSIW())
	for _, guest := range cluster.Guests[:count] {
		fault(t)(guest.UseIWARP(t.Context()))
	}
}

func TestDefaultMeshOnIWARP(t *testing.T) {
	useIWARP(t, 3)
	all := nodes(t, 3, plain)
	testkit.Check(t, all.Start(t.Context(), node.MeshConfig))
	for _, step := range append(slices.Clone(meshSteps), step{"a black hole is found to be down", blackHoleIsDown}) {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, all) }) {
			return
		}
	}
}

// A write that ended with its own socket would go on succeeding, and only large reads would fail.
func blackHoleIsDown(t *testing.T, all node.Nodes) {
	fault(t)(all[1].Drop(t.Context(), 0, ""))
	awaitOnlyFinding(t, all[0], "rail down: node2 siw0")
}

func TestEveryOperationOfIWARPRuns(t *testing.T) {
	useIWARP(t, 2)
	pair := nodes(t, 2, checked)
	lacks := func(o operation) bool {
		return slices.ContainsFunc([]string{"_imm", "fetch_add", "cmp_swap"},
			func(op string) bool { return strings.Contains(o.settings, op) })
	}
	var entries []string
	operations := slices.DeleteFunc(everyOperation(), lacks)
	for _, o := range operations {
		entries = append(entries, o.entry())
	}
	startOneWay(t, pair, "[{device: siw0}]", entries...)
	awaitFlawless(t, pair[0], len(operations), isUp)
	testkit.Check(t, pair[0].StopDaemon(t.Context()))

	pair[0].Program = plain
	for _, o := range everyOperation() {
		if !o.quick {
			continue
		}
		results, err := pair[0].Probe(t.Context(), "node2 "+o.flags())
		testkit.Check(t, err)
		if result := results[0]; lacks(o) && result.Reason != probe.Unsupported || !lacks(o) && !o.measuredIn(result, pair[0]) {
			t.Errorf("%s gave %+v", o.settings, result)
		}
	}
}

func TestOnIWARPEveryLatencyIsOneFullRoundTrip(t *testing.T) {
	const delay = 40 * time.Millisecond
	useIWARP(t, 2)
	pair := responderOnly(t)
	fault(t)(pair[1].Delay(t.Context(), 0, delay))
	for _, op := range []string{"write", "read", "send"} {
		results, err := pair[0].Probe(t.Context(), "node2 --rail siw0 --samples 11 --timeout 20s --op "+op)
		testkit.Check(t, err)
		t.Logf("%s reads %.1f ms", op, 1000*results[0].RawMedian)
		if trips := results[0].RawMedian / delay.Seconds(); trips < 1 || trips >= 2 {
			t.Errorf("%s reads %.2f round trips of %v: %+v", op, trips, delay, results[0])
		}
	}
}

// The transfer would fit in the socket's buffer, were that all that it had to reach.
func TestOnIWARPATransferAgreesWithARateLimit(t *testing.T) {
	const limit = 4_000_000 / 8 // bytes a second
	useIWARP(t, 2)
	pair := responderOnly(t)
	for _, n := range pair {
		fault(t)(n.Limit(t.Context(), 0, 8*limit))
	}
	for _, op := range []string{"write", "read", "send"} {
		const flags = "node2 --rail siw0 --kind bandwidth --bytes 1MiB --max-duration 20s --timeout 20s --op "
		results, err := pair[0].Probe(t.Context(), flags+op)
		testkit.Check(t, err)
		share := results[0].BytesPerSecond / limit
		t.Logf("%s reads %.1f%% of the limit", op, 100*share)
		if math.Abs(share-1) > 0.1 {
			t.Errorf("%s: %+v", op, results[0])
		}
	}
}

func TestOnIWARPManyLinksShareAQueueThatCannotGrow(t *testing.T) {
	useIWARP(t, 2)
	manyLinksReceiveTransfers(t, nodes(t, 2, plain))
}
