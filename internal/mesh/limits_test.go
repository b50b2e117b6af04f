package mesh

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// tinyShare takes hours to pay for one transfer.
	tinyShare = "limits: {bandwidth_share: 0.000001%, cm_per_second: 0.0001}\n"
	noShare   = "limits: {bandwidth_share: 0}\n"
)

// transfers are bandwidth probes that are due at every tick. Each has a message size of its own.
func transfers(names ...string) string {
	text := "probes:\n"
	for i, name := range names {
		text += strings.NewReplacer("bulk", name, "200ms", "20ms", "16KiB", fmt.Sprint(1<<i, "KiB")).Replace(bulk)
	}
	return text
}

func TestTransfersAfterTheFirstAreChargedAndThenSkipped(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string][2]string{"here": {tinyShare, noLimits}, "at the peer": {noLimits, tinyShare}} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				a, b := newPair(t)
				b.start(oneRail, noProbes, limits[1])
				a.start(oneRail, transfers("x", "y"), limits[0])
				const free, onCredit = 2, 1
				a.await("the transfers", func() bool { return a.total(attempts) >= free+onCredit })
				a.awaitUp(2)

				// Every run is skipped, and not only those that asked the peer.
				skipped := a.metric("rdmaprobe_skips_total", "budget")
				time.Sleep(time.Second)
				if got := a.metric("rdmaprobe_skips_total", "budget") - skipped; got < 90 {
					t.Errorf("%v of the 100 runs of a second were skipped for the budget", got)
				}
				a.expect("attempts", attempts, free+onCredit)
				a.awaitUp(2) // a missed turn leaves the last result standing
			})
		})
	}
}

func TestAShareOfZeroAllowsNotEvenAFirstTransfer(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string][2]string{"here": {noShare, noLimits}, "at the peer": {noLimits, noShare}} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				a, b := newPair(t)
				b.start(oneRail, noProbes, limits[1])
				a.start(oneRail, transfers("x"), limits[0])
				a.awaitLinks(1, probe.Skipped, probe.Budget)
				a.awaitMore(skips, 3)
				a.expect("attempts", attempts, 0)
			})
		})
	}
}

func TestATransferHasItsRailToItself(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "c")
		a, b := nodes[0], nodes[1]
		a.start(twoRails, "probes:\n"+bulk, noLimits)
		b.start(twoRails, "probes:\n"+ping+bulk, noLimits)
		a.awaitUp(2)
		b.awaitUp(4)

		first, second := nodes[2].dial(b, daemon), a.dial(b, guest)
		held, other := first.mustOpen(transferSpec), second.mustOpen(transferSpec)
		b.await("the turn", func() bool { return first.admit(held) == "" })
		second.expect("a second transfer", second.admit(other), probe.Busy)

		time.Sleep(plan.MaxTick) // the runs that had started end
		inbound, outbound := a.total(attempts, "r0"), b.total(attempts, "r0")
		a.awaitMore(skips, 3, "r0")
		b.awaitMore(skips, 3, "r0")
		b.awaitMore(successes, 2, "r1", "ping")
		a.expect("attempts", attempts, inbound, "r0")
		b.expect("attempts", attempts, outbound, "r0")

		first.finish(held, 0)
		a.awaitMore(successes, 1, "r0")
		b.awaitMore(successes, 1, "r0")
	})
}

func TestAGuestsLongTransferDoesNotSilenceLatencyProbes(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, noProbes)
		b.start(oneRail, onlyPing, noLimits)
		b.awaitUp(1)

		guestCaller := a.dial(b, guest)
		guestCaller.expect("a transfer", guestCaller.admit(guestCaller.mustOpen(transferSpec)), "")
		b.awaitMore(successes, 10)
	})
}

func TestSmallProbesOfAPeerThatComesLateStillGetTheirQueuePairs(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const probes = "probes:\n" + bulk + "- {name: big, op: send, size: 4KiB, wait: event, interval: 50ms}\n" + ping
		const limits = "limits: {qps_per_rail: 4, bandwidth_share: 100%}\n" // just the small links of three nodes
		nodes := newNodes(t, "a", "b", "c")
		for _, n := range nodes[:2] {
			n.start(oneRail, probes, limits)
		}
		nodes[0].awaitLinks(1, probe.Skipped, probe.NoResources, "big")
		nodes[0].awaitLinks(1, probe.Skipped, probe.NoResources, "bulk")
		nodes[2].start(oneRail, probes, limits)
		for _, n := range nodes {
			n.awaitUp(2, "ping")
		}
	})
}

func TestLinksTakeTurnsAtAScarceBudget(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, noLimits)
		a.start(oneRail, transfers("x", "y", "z"), "limits: {bandwidth_share: 0.05%}") // about one transfer a second
		a.await("the budget to run out", func() bool { return a.metric("rdmaprobe_skips_total", "budget") > 0 })

		before := len(a.host.transferSizes())
		time.Sleep(21 * time.Second)
		sizes := a.host.transferSizes()[before:]
		if len(sizes) < 19 || len(sizes) > 21 {
			t.Errorf("%d transfers ran, where the budget allows 20", len(sizes))
		}
		for i := 2; i < len(sizes); i++ {
			if x, y, z := sizes[i-2], sizes[i-1], sizes[i]; x == y || y == z || x == z {
				t.Fatalf("a link went out of turn: %v", sizes)
			}
		}
	})
}

func TestSetupsKeepToTheirRate(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(twoRails, "probes: [{name: setup, kind: cm, interval: 10ms}]\n", "limits: {cm_per_second: 8}")
		time.Sleep(time.Second)
		before := a.total(attempts)
		time.Sleep(10 * time.Second)
		if made := a.total(attempts) - before; made < 79 || made > 81 {
			t.Errorf("%d setups ran in 10 s, where the rate allows 80", made)
		}
	})
}

func TestTransfersGiveWayToAJobAtEitherEnd(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, noLimits)
		a.start(oneRail, "probes:\n"+bulk, "limits: {bandwidth_share: 100%, busy_share: 30%}")
		b.reload(oneRail, noProbes, "limits: {bandwidth_share: 100%, busy_share: 30%}")
		for _, n := range []*testNode{a, b} {
			n.host.load.Store(0.29 * bytesPerSecond)
			a.awaitUp(1)
			a.awaitMore(successes, 2)

			n.host.load.Store(0.31 * bytesPerSecond)
			time.Sleep(time.Second)
			before := a.total(attempts)
			time.Sleep(time.Minute)
			a.expect("attempts", attempts, before)
			n.host.load.Store(0)
		}
	})
}

func TestOneFailedSetupMakesEveryLinkOfBothPortsRunAgain(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const rare = "probes: [{name: setup, kind: cm, interval: 24h}]\n"
		nodes := newNodes(t, "a", "b", "c")
		a, c := nodes[0], nodes[2]
		for _, n := range nodes {
			n.start(twoRails, rare, noLimits)
		}
		time.Sleep(5 * time.Minute)
		before, spared := c.total(attempts, "r0"), c.total(attempts, "r1")
		a.prober.call(func() {
			links := a.prober.findRail("r0").links
			toB := links[slices.IndexFunc(links, func(l *link) bool { return l.id.Dst == "b" })]
			a.prober.recordNotStarted(toB, probe.Errorf(probe.Timeout, "made up"), time.Now())
		})
		time.Sleep(recheckWithin + time.Second)
		c.expect("attempts", attempts, before+2, "r0")
		c.expect("attempts", attempts, spared, "r1")
	})
}

func TestATransferThatThePeerCannotAffordIsNotAskedForAgainSoon(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, noShare)
		a.start(oneRail, "probes:\n"+strings.Replace(bulk, "200ms", "24h", 1), noLimits)
		const watched = 10 * time.Minute
		time.Sleep(watched)
		asked := time.Duration(a.host.asked.Load())
		if asked < watched/(maxPause+time.Second) || asked > watched/(maxPause/2)+1 {
			t.Errorf("it asked %d times in %v", int(asked), watched)
		}
	})
}

func TestARailThatComesUpLateStartsWithItsOwnFullBudget(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.host.rate = 400 * bytesPerSecond
		a.host.fail("r0", errUnplugged)
		a.start(oneRail, noProbes, "limits: {bandwidth_share: 1%}")
		a.host.fail("r0", nil)
		a.await("the rail", func() bool { return a.Status().Rails[0].Up })
		if got, want := a.rails.list.Load().rails[0].arbiter.own.balance, a.host.rate/100*burstTime.Seconds(); got != want {
			t.Errorf("it has %g bytes, want %g", got, want)
		}
	})
}

func TestATransferThatIsInterruptedCostsOnlyWhatItMoved(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const long = "probes: [{name: bulk, kind: bandwidth, op: send, bytes: 1GiB, max_duration: 30s, interval: 20s}]\n"
		a, b := newPair(t)
		b.start(oneRail, noProbes, "limits: {bandwidth_share: 1%}")
		a.start(oneRail, long, noLimits)
		a.await("the first transfer that is charged", func() bool { return len(a.host.transferSizes()) == 2 })
		a.reload(oneRail, noProbes)
		b.awaitQueuePairs(0)
		if !b.rails.list.Load().rails[0].arbiter.daemons.allows(time.Now()) {
			t.Error("the budget is spent")
		}
	})
}
