package mesh

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestNodesStartInAnyOrderAndKeepTheirConnections(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "c")
		for _, i := range []int{1, 2, 0} {
			n := nodes[i]
			n.start(twoRails, allProbes, noLimits)
			n.await("a first dial of each peer", func() bool {
				peers := n.Status().Peers
				return peers[0].Detail != errConnecting.Error() && peers[1].Detail != errConnecting.Error()
			})
		}
		for _, n := range nodes {
			n.awaitUp(2 * 2 * 3)
		}
		for _, n := range nodes {
			n.awaitMore(successes, 10, "ping")
			n.awaitMore(successes, 1, "setup")
			n.expect("failures", failures, 0)
			n.expect("connects", connects, 2*2*2)
		}
	})
}

func TestANodeProbesItselfWhenItIsItsOnlyPeer(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(oneRail, allProbes, noLimits)
		a.awaitUp(3, "a")
		a.await("a figure of each kind", func() bool {
			return a.links("ping")[0].RecentLatency > 0 && a.links("bulk")[0].LastBytesPerSecond > 0 && a.links("setup")[0].LastSetup > 0
		})
	})
}

func TestAnAddressThatLeadsBackToTheNodeIsNoPeer(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, _ := newPair(t)
		a.peers = map[string]string{"b": a.address.String()}
		a.start(oneRail, onlyPing)
		a.await("the loop to be named", func() bool { return strings.Contains(a.Status().Peers[0].Detail, "this very daemon") })
		a.awaitUp(0)
		cfg, _ := a.Roster()
		b := cfg.Peers[slices.IndexFunc(cfg.Peers, func(p config.Peer) bool { return p.Name == "b" })]
		_, err := a.Ask(t.Context(), b, control.Request{Pair: &control.PairQuestion{Peer: "a"}})
		if err == nil || !strings.Contains(err.Error(), "this very daemon") {
			t.Errorf("a question for b got %v", err)
		}
	})
}

func TestAStoppedPeerIsSkippedUntilItComesBack(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, allProbes, noLimits)
		b.start(oneRail, onlyPing, noLimits)
		a.awaitUp(3)

		b.stop()
		a.awaitLinks(3, probe.Skipped, probe.PeerStopped)
		a.awaitQueuePairs(0)
		a.await("its ends to be closed", func() bool { return a.host.openEnds.Load() == 0 })
		a.awaitMore(skips, 3)
		a.awaitLinks(3, probe.Skipped, probe.PeerStopped)

		b.start(oneRail, onlyPing, noLimits)
		a.awaitUp(3)
		a.expect("failures", failures, 0)
	})
}

func TestACrashedPeerLosesEveryAttemptUntilItComesBack(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, allProbes, noLimits)
		b.start(oneRail, noProbes, noLimits)
		a.awaitUp(3)

		b.crash()
		a.awaitLinks(3, probe.Down, probe.PeerDown)
		succeeded := a.total(successes)
		a.awaitMore(failures, 3)
		a.expect("successes", successes, succeeded)

		b.start(oneRail, noProbes, noLimits)
		a.awaitUp(3)
	})
}

func TestLatencyGoesOnWithoutControl(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, noLimits)
		a.start(oneRail, allProbes, noLimits)
		a.awaitUp(3)

		a.network.setCut(a.address, true)
		a.awaitLinks(1, probe.Skipped, probe.NoControl, "bulk")
		a.awaitLinks(1, probe.Skipped, probe.NoControl, "setup")
		a.awaitMore(successes, 10, "ping")
		if a.Status().Peers[0].ControlUp {
			t.Error("control is up although it is cut")
		}

		a.network.setCut(a.address, false)
		a.awaitUp(3)
		a.expect("failures", failures, 0)
		a.expect("connects", connects, 2)
	})
}

func TestAnUnlistedSourceIsRefusedWhateverNameItGives(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "elsewhere")
		a, b := nodes[0], nodes[1]
		listed := maps.Clone(b.peers)
		delete(a.peers, "elsewhere")
		b.start(oneRail, noProbes)
		a.start(oneRail, onlyPing)
		a.awaitUp(1)

		b.stop()
		b.peers = map[string]string{"a": listed["elsewhere"], "b": listed["b"]}
		b.start(oneRail, noProbes)
		a.awaitLinks(1, probe.Skipped, probe.NotListed)
		if detail := a.Status().Peers[0].Detail; !strings.Contains(detail, a.address.String()) {
			t.Errorf("the refusal %q does not name the address", detail)
		}
		a.expect("failures", failures, 0)
		b.awaitQueuePairs(0)
	})
}

func TestWithoutControlTheProberClosesItsLinksBeforeTheResponderDoes(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		a.start(oneRail, "probes: [{name: ping, op: send}]")
		a.awaitUp(1)
		a.network.setCut(a.address, true)

		time.Sleep(orphanTimeout - orphanMargin)
		a.awaitUp(1)
		time.Sleep(orphanMargin / 2)
		a.awaitLinks(1, probe.Skipped, probe.NoControl)
		if held := b.Status().Rails[0].QueuePairs; held != 1 {
			t.Errorf("the responder holds %d queue pairs before its time is up", held)
		}
		b.awaitQueuePairs(0)
		a.expect("failures", failures, 0)
	})
}

func TestATakenPortFailsTheStartBeforeAnythingIsLogged(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		wantFailure := func(want string) {
			if err := a.tryStart(twoRails); err == nil || !strings.Contains(err.Error(), want) || a.logs.Len() > 0 {
				t.Errorf("got %v and logs %v, want only an error about %s", err, a.logs.All(), want)
			}
		}
		taken := testkit.Must(a.network.Listen(netip.AddrPortFrom(a.address, controlPort)))
		wantFailure("control.listen")
		taken.Close()
		a.host.fail("r1", syscall.EADDRINUSE)
		wantFailure("rail r1")
		a.host.fail("r1", nil)
		a.start(twoRails) // a start that failed holds no port
	})
}

func TestALinkRunsOnceInEachInterval(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(oneRail, "probes: [{name: ping, op: send, samples: 3, interval: 1s}]")
		time.Sleep(10 * time.Second)
		before := a.total(attempts)
		time.Sleep(time.Hour)
		a.expect("attempts", attempts, before+3*3600)
		a.expect("skips", skips, 0)
	})
}

func TestProbingIsStuckOnlyOnceARunOutlivesItsDeadlines(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const limit = 30 * time.Second
		a := newNodes(t, "a")[0]
		a.start(oneRail, "probes: [{name: ping, op: send, samples: 4, timeout: 2s, interval: 1s}]")
		a.host.blackHole.Store(true)
		time.Sleep(2 * limit)
		if !a.Ticking(limit) {
			t.Error("links that fail count as stuck")
		}
		a.host.hangs.Store(true)
		time.Sleep(limit + 5*time.Second)
		if !a.Ticking(limit) {
			t.Error("it is stuck before the run's 10 s and the limit have passed")
		}
		time.Sleep(10 * time.Second)
		if a.Ticking(limit) {
			t.Error("a port that hangs does not count as stuck")
		}
	})
}

func TestAProberThatIsHeldUpKeepsNoPeerFromMeasuring(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, allProbes, noLimits)
		b.prober.enqueue(func() { time.Sleep(2 * patience) }, true)
		a.start(oneRail, allProbes, noLimits)
		a.awaitUp(3)
		a.awaitMore(successes, 3)
		time.Sleep(2 * time.Second)
		if b.Ticking(time.Second) {
			t.Error("the prober is held up, and does not count as stuck")
		}
	})
}

// lateClock is a host whose timers all fire late.
type lateClock struct {
	systemClock
	late time.Duration
}

func (c lateClock) After(d time.Duration) <-chan time.Time { return time.After(d + c.late) }

func TestLateTimersAreTheHostsDelayAndCostNoRun(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.clock = lateClock{late: 20 * time.Millisecond}
		a.start(oneRail, "probes: [{name: ping, op: send, samples: 1, interval: 1s}]")
		time.Sleep(10 * time.Second)
		before, delayBefore := a.total(attempts), a.metric("rdmaprobe_host_delay_seconds")
		time.Sleep(time.Minute)
		a.expect("attempts", attempts, before+60)
		if delay := a.metric("rdmaprobe_host_delay_seconds") - delayBefore; math.Abs(delay-240*0.02) > 1e-6 {
			t.Errorf("240 ticks were late by %g s in all", delay)
		}
		reply := testkit.Must(a.Ask(t.Context(), config.Peer{Name: "a"}, control.Request{Report: &control.ReportQuestion{}}))
		if !slices.ContainsFunc(reply.Report.Episodes, func(e api.Episode) bool { return e.State == api.Late }) {
			t.Errorf("the report has no late host: %+v", reply.Report.Episodes)
		}
	})
}

func TestTheProbersOwnWorkIsNotTheHostsDelay(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(oneRail, onlyPing)
		a.prober.call(func() { time.Sleep(time.Second) })
		a.awaitUp(1)
		if delay := a.metric("rdmaprobe_host_delay_seconds"); delay != 0 {
			t.Errorf("the host delay is %g s", delay)
		}
	})
}
