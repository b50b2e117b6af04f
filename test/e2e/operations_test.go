//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// operation is a probe that can be written as config keys or as flags.
type operation struct {
	settings string // KEY=VALUE words
	attempts int    // in one run
	inline   bool
	// quick marks those that the short form also runs on demand. They cover
	// every operation and every setting, though not every combination.
	quick bool
}

func (o operation) name() string { return strings.ReplaceAll(o.settings, " ", "/") }

func (o operation) entry() string {
	return fmt.Sprintf("{name: %q, interval: 2s, %s}",
		o.name(), strings.NewReplacer(" ", ", ", "=", ": ").Replace(o.settings))
}

func (o operation) flags() string {
	var flags []string
	for word := range strings.FieldsSeq(o.settings) {
		key, value, _ := strings.Cut(word, "=")
		flags = append(flags, "--"+strings.ReplaceAll(key, "_", "-")+strings.TrimSuffix("="+value, "=true"))
	}
	return strings.Join(flags, " ")
}

func everyOperation() []operation {
	var all []operation
	for i, op := range []string{"write", "send", "send_imm", "write_imm", "read", "fetch_add", "cmp_swap"} {
		for j, wait := range []string{"poll", "event", "auto"} {
			settings, quick := fmt.Sprintf("op=%s wait=%s samples=3", op, wait), i%3 == j
			if canInline := i < 4; !canInline {
				all = append(all, operation{settings, 3, false, quick})
				continue
			}
			all = append(all,
				operation{settings + " size=32 inline=64", 3, true, quick && i%2 == 0},
				operation{settings + " size=32 inline=0", 3, false, quick && i%2 == 1})
		}
	}
	// A responder that the emulator pauses must not run out of receives.
	for _, op := range []string{"write", "read read_depth=2", "send rx_depth=64"} {
		transfer := "kind=bandwidth size=2KiB bytes=96KiB max_duration=10s op=" + op
		all = append(all,
			operation{transfer, 1, false, false},
			operation{transfer + " depth=1 verify=true", 1, false, false},
			operation{transfer + " qps=3 depth=8 post_list=3 bidirectional=true relaxed_ordering=true verify=true",
				1, false, true})
	}
	return append(all,
		operation{"kind=cm connections=1", 1, false, false},
		operation{"kind=cm connections=4", 4, false, true})
}

func TestEveryOperationRuns(t *testing.T) {
	t.Run("on Soft-RoCE", func(t *testing.T) {
		pair := nodes(t, 2, checked)
		runEveryOperation(t, pair, plain)
	})
	t.Run("on a strict NIC", func(t *testing.T) {
		nic := strictnic.Modest()
		nic.MTU = 512
		runEveryOperation(t, strictNodes(t, plain, nic, nic), onNIC(t, nic, plain))
	})
}

func runEveryOperation(t *testing.T, pair node.Nodes, command string) {
	operations := everyOperation()
	byName := map[string]operation{}
	var entries []string
	for _, o := range operations {
		byName[o.name()], entries = o, append(entries, o.entry())
	}
	startOneWay(t, pair, bothWaysToConnect, entries...)

	t.Run("scheduled", func(t *testing.T) {
		awaitFlawless(t, pair[0], 2*len(operations), func(link probe.LinkStatus) bool {
			runs := 1
			if long || link.Kind == probe.Latency { // a later run finds the queues as the first left them
				runs = 2
			}
			return isUp(link) && link.Attempts >= uint64(runs*byName[link.Probe].attempts)
		})
		snapshot, err := pair[0].Status(t.Context())
		testkit.Check(t, err)
		for _, rail := range snapshot.Rails {
			if rail.Connect != rail.Name {
				t.Errorf("rail %s connects by %s", rail.Name, rail.Connect)
			}
			for _, p := range rail.Probes {
				if (p.Inline > 0) != byName[p.Name].inline {
					t.Errorf("%s has %d inline bytes on rail %s", p.Name, p.Inline, rail.Name)
				}
			}
		}
		ids := run(t, pair[1], "rdma resource show cm_id state CONNECT link rxe1/1")
		if !strings.Contains(ids, "CONNECT") {
			t.Errorf("no connection of the cm rail went through rdma_cm: %s", ids)
		}
	})
	testkit.Check(t, pair[0].StopDaemon(t.Context()))

	pair[0].Program = command
	for _, o := range operations {
		if !long && !o.quick {
			continue
		}
		t.Run("on demand "+o.settings, func(t *testing.T) {
			for _, result := range probeBothRails(t, pair[0], "node2 "+o.flags()) {
				if !o.measuredIn(result, pair[0]) {
					t.Errorf("got %+v", result)
				}
			}
		})
	}
}

// measuredIn allows for figures that were withheld because the guest was paused.
func (o operation) measuredIn(result api.Summary, n *node.Node) bool {
	if result.Reason != "" || result.Failures > 0 || result.Attempts != o.attempts || (result.Inline > 0) != o.inline {
		return false
	}
	switch result.Kind {
	case probe.Latency:
		return result.RawMedian > 0 && strings.HasPrefix(o.settings, "op="+string(result.Op)+" ")
	case probe.Bandwidth:
		directions := 1 + strings.Count(o.settings, "bidirectional")
		return result.Bytes == int64(directions)*96<<10
	default:
		return result.Statistics != nil && result.Steps["connect"].Total > 0 && len(result.Steps) == len(setupSteps(n))
	}
}

func TestAtomicsMissingAtEitherEndAreSkippedAsUnsupported(t *testing.T) {
	lacking := strictnic.Modest()
	lacking.Atomics = false
	pair := strictNodes(t, plain, lacking, strictnic.Modest())
	testkit.Check(t, pair.Start(t.Context(), pairConfig(bothWaysToConnect,
		"{name: add, op: fetch_add}", "{name: swap, op: cmp_swap}", "{name: read, op: read}")))
	for _, n := range pair {
		awaitFlawless(t, n, 6, func(link probe.LinkStatus) bool {
			if link.Probe == "read" {
				return isUp(link)
			}
			return link.State == probe.Skipped && link.Reason == probe.Unsupported && link.Attempts == 0 &&
				strings.Contains(link.Detail, "has no atomics")
		})
	}
	for i, n := range pair {
		for _, result := range probeBothRails(t, n, pair[1-i].Name+" --op=fetch_add") {
			if result.Reason != probe.Unsupported || result.Attempts+result.Failures > 0 {
				t.Errorf("%s got %+v", n.Name, result)
			}
		}
	}
}

func TestWrongBytesAreReportedAsCorrupt(t *testing.T) {
	faulty := strictnic.Modest()
	faulty.Corrupts = true
	pair := strictNodes(t, plain, faulty, strictnic.Modest())
	const transfer = "kind: bandwidth, size: 2KiB, bytes: 8KiB"
	startOneWay(t, pair, "[{device: rxe0}]",
		"{name: add, op: fetch_add}", "{name: swap, op: cmp_swap}",
		"{name: write, op: write, verify: true, "+transfer+"}",
		"{name: read, op: read, verify: true, "+transfer+"}",
		"{name: send, op: send, verify: true, "+transfer+"}",
		"{name: unverified, "+transfer+"}")
	awaitLinks(t, pair[0], 6, anyLink, func(link probe.LinkStatus) bool {
		if link.Probe == "unverified" {
			return isUp(link)
		}
		return link.State == probe.Down && link.Reason == probe.Corrupt && link.LastSuccess.IsZero()
	})

	// Only the way back is spoiled, and the healthy end must notice.
	testkit.Check(t, pair[0].StopDaemon(t.Context()))
	testkit.Check(t, pair[:1].Start(t.Context(), pairConfig("[{device: rxe0}]")))
	for flags, want := range map[string]probe.Reason{"": "", "--bidirectional": probe.Corrupt} {
		results, err := pair[1].Probe(t.Context(), "node1 --kind=bandwidth --size=2KiB --bytes=8KiB --verify "+flags)
		testkit.Check(t, err)
		if got := results[0]; got.Reason != want || got.Attempts != 1 {
			t.Errorf("with %q got %+v, want the reason %q", flags, got, want)
		}
	}
}
