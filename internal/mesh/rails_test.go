package mesh

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestARailThatGoesDownFailsOnlyItsLinksAtBothEnds(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(twoRails, allProbes, noLimits)
		b.start(twoRails, onlyPing, noLimits)
		a.awaitUp(6)
		b.awaitUp(2)

		a.host.fail("r0", errUnplugged)
		a.awaitLinks(3, probe.Down, probe.RailDown, "r0")
		b.awaitLinks(1, probe.Down, probe.PeerRailDown, "r0")
		if detail := b.links("r0")[0].Detail; !strings.Contains(detail, errUnplugged.Error()) {
			t.Errorf("the peer's link says %q, and not why the rail is down", detail)
		}
		a.await("the port to be closed", func() bool { return a.host.openPorts.Load() == 1 })
		b.awaitQueuePairs(0)

		a.host.fail("r0", nil)
		a.awaitUp(6)
		b.awaitUp(2)
		a.expect("failures", failures, 0, "r1")
		b.expect("failures", failures, 0, "r1")
		b.expect("connects", connects, 1, "r1")
	})
}

func pairs(n *testNode) []string {
	var names []string
	for _, l := range n.links() {
		names = append(names, l.SrcRail+">"+l.DstRail)
	}
	slices.Sort(names)
	return names
}

func TestRailsPair(t *testing.T) {
	t.Parallel()
	const (
		oddRail   = "rails: [{name: x, transport: tcp}]\n"
		otherTwo  = "rails: [{name: r2, transport: tcp}, {name: r1, transport: tcp}]\n"
		crossPing = "probes: [{name: ping, kind: latency, op: send, interval: 50ms, cross_rail: true}]\n"
		pingOnR1  = "probes: [{name: ping, kind: latency, op: send, interval: 50ms, rails: r1, paths: 4}]\n"
	)
	for name, test := range map[string]struct {
		here, there string
		want        []string
	}{
		"by name":                           {twoRails + onlyPing, otherTwo, []string{"r1>r1"}},
		"whatever the names if single":      {oneRail + onlyPing, oddRail, []string{"r0>x"}},
		"with another for cross_rail":       {twoRails + crossPing, twoRails, []string{"r0>r1", "r1>r0"}},
		"where the probe says, on one path": {twoRails + pingOnR1, twoRails, []string{"r1>r1"}},
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				a, b := newPair(t)
				b.start(test.there, noProbes)
				a.start(test.here)
				a.awaitUp(len(test.want))
				if got := pairs(a); !slices.Equal(got, test.want) {
					t.Errorf("got %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestAPeerWithoutAMatchingRailIsExplained(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start("rails: [{name: x, transport: tcp}]\n", noProbes)
		a.start(twoRails, onlyPing)
		a.await("an explanation", func() bool {
			peer := a.Status().Peers[0]
			return peer.ControlUp && strings.Contains(peer.Detail, `none of its rails ["x"] pairs`)
		})
	})
}

func TestAPortThatWasNeverUpRaisesNoAlarm(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.install("p0", "p1")
		b.host.install("p0", "p1")
		b.host.fail("p1", errUnplugged)
		b.start(onlyPing)
		a.start(onlyPing)
		a.awaitUp(1)
		b.awaitUp(1)
		if snapshot := b.Status(); len(snapshot.Rails) != 1 || len(snapshot.Problems) != 0 {
			t.Errorf("the spare port shows: %+v", snapshot)
		}
		a.expect("failures", failures, 0)
	})
}

func TestAPortThatDoesNotComeBackAfterARestartIsDown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.install("p0", "p1")
		b.host.install("p0", "p1")
		b.start(noProbes)
		a.start(onlyPing)
		a.awaitUp(2)

		b.stop()
		b.host.fail("p1", errUnplugged)
		b.start(noProbes)
		a.awaitLinks(1, probe.Down, probe.PeerRailDown, "p1")
		a.awaitUp(1, "p0")
	})
}

func TestADeviceThatAppearsLaterIsUsed(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(onlyPing)
		if problems := a.Status().Problems; !slices.Equal(problems, []string{"no device"}) {
			t.Errorf("the problems are %q", problems)
		}
		a.host.install("p0")
		a.awaitUp(1)
		if problems := a.Status().Problems; len(problems) > 0 {
			t.Errorf("the problems are still %q", problems)
		}
	})
}

func TestALinkThatDoesNotFitIsSkipped(t *testing.T) {
	t.Parallel()
	const probes = "probes:\n" + ping + "- {name: big, kind: bandwidth, op: send, size: 1MiB, qps: 2, interval: 50ms}\n"
	for name, test := range map[string]struct{ here, there, want string }{
		"queue pairs here":  {"limits: {qps_per_rail: 1}", "", "a's r0 has no room for 2 more queue pairs within limits.qps_per_rail"},
		"queue pairs there": {"", "limits: {qps_per_rail: 1}", "b's r0 has no room for 2 more queue pairs within limits.qps_per_rail"},
		"memory there":      {"", "limits: {memory_per_rail: 512KiB}", "limits.memory_per_rail"},
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				a, b := newPair(t)
				b.start(oneRail, noProbes, test.there)
				a.start(oneRail, probes, test.here)
				a.awaitUp(1, "ping")
				a.awaitLinks(1, probe.Skipped, probe.NoResources, "big")
				if detail := a.links("big")[0].Detail; !strings.Contains(detail, test.want) {
					t.Errorf("got %q, want %q", detail, test.want)
				}
				a.expect("failures", failures, 0)
				b.awaitQueuePairs(1)
			})
		})
	}
}

func TestAnOperationThatTheTransportLacksIsSkippedAndNotReplaced(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(oneRail, "probes: [{name: ping, kind: latency, op: read, interval: 50ms}]")
		a.awaitLinks(1, probe.Skipped, probe.Unsupported)
		a.expect("attempts", attempts, 0)
	})
}

func TestADiscoveredPortThatIsBrokenAndNotSpareIsDown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.host.install("good", "broken")
		a.host.fail("broken", errors.New("no subnet manager"))
		a.start(onlyPing)
		a.awaitUp(1, "good")
		a.awaitLinks(1, probe.Down, probe.RailDown, "broken")
	})
}

func TestANodeWithVeryManySparePortsStillConnects(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.install("p0")
		for i := range 2000 {
			b.host.install(fmt.Sprint("spare", i))
			b.host.fail(fmt.Sprint("spare", i), transport.ErrSpare.Because("%s", strings.Repeat("no cable ", 20)))
		}
		b.host.install("p0")
		b.start(noProbes)
		a.start(onlyPing)
		a.awaitUp(1)
	})
}
