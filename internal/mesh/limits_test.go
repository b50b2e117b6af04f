package mesh

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// tinyShare takes hours to pay for one transfer.
	tinyShare = "limits: {bandwidth_share: 0.000001%, cm_per_second: 0.0001}\n"
	noShare   = "limits: {bandwidth_share: 0}\n"
)

// transfers are bandwidth probes that are due at every tick.
func transfers(names ...string) string {
	text := "probes:\n"
	for _, name := range names {
		text += strings.NewReplacer("bulk", name, "200ms", "20ms").Replace(bulk)
	}
	return text
}

func TestTransfersAfterTheFirstAreChargedAndThenSkipped(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string][2]string{"here": {tinyShare, noLimits}, "at the peer": {noLimits, tinyShare}} {
		t.Run(name, func(t *testing.T) {
			a, b := newPair(t)
			b.start(oneRail, noProbes, limits[1])
			a.start(oneRail, transfers("x", "y"), limits[0])
			const free, onCredit = 2, 1
			a.await("the transfers", func() bool { return a.total(attempts) >= free+onCredit })
			a.awaitUp(2)

			// Every run is skipped, and not only those that asked the peer.
			skipped := len(a.results.ended(probe.Budget))
			a.await("budget skips", func() bool { return len(a.results.ended(probe.Budget)) >= skipped+40 })
			a.expect("attempts", attempts, free+onCredit)
			a.awaitUp(2) // a missed turn leaves the last result standing
		})
	}
}

func TestAShareOfZeroAllowsNotEvenAFirstTransfer(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string][2]string{"here": {noShare, noLimits}, "at the peer": {noLimits, noShare}} {
		t.Run(name, func(t *testing.T) {
			a, b := newPair(t)
			b.start(oneRail, noProbes, limits[1])
			a.start(oneRail, transfers("x"), limits[0])
			a.awaitLinks(1, probe.Skipped, probe.Budget)
			a.awaitMore(skips, 3)
			a.expect("attempts", attempts, 0)
		})
	}
}

func TestLinksTakeTurnsAtAScarceBudget(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, noLimits)
	a.start(oneRail, transfers("x", "y", "z"), "limits: {bandwidth_share: 0.5%}") // ten transfers a second
	a.awaitUp(3)
	a.mu.Lock()
	a.rails[0].ours.balance = 0 // what it starts with would last for hundreds
	a.mu.Unlock()

	before := len(a.results.ended(""))
	a.await("nine transfers", func() bool { return len(a.results.ended("")) >= before+9 })
	runs := a.results.ended("")[before:]
	for i := 2; i < len(runs); i++ {
		if x, y, z := runs[i-2].probe, runs[i-1].probe, runs[i].probe; x == y || y == z || x == z {
			t.Fatalf("a link went out of turn: %v", runs)
		}
	}
}

func TestSetupsKeepToTheirRate(t *testing.T) {
	t.Parallel()
	const perSecond = 8
	a, started := newNodes(t, "a")[0], time.Now()
	a.start(twoRails, "probes: [{name: setup, kind: cm, interval: 10ms}]\n", "limits: {cm_per_second: 8}")
	a.awaitUp(2)
	a.awaitMore(attempts, 4)
	a.await("a budget skip", func() bool { return len(a.results.ended(probe.Budget)) > 0 })
	made := a.total(attempts)
	if most := 1 + perSecond*(time.Since(started)+longestTick).Seconds(); float64(made) > most {
		t.Errorf("%d setups, where the rate allows %.1f", made, most)
	}
}

func TestATransferHasItsRailToItself(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, "a", "b", "c")
	a, b := nodes[0], nodes[1]
	a.start(twoRails, "probes:\n"+bulk, noLimits)
	b.start(twoRails, "probes:\n"+ping+bulk, noLimits)
	a.awaitUp(2)
	b.awaitUp(4)

	first, second := nodes[2].visit(b, asDaemon), a.visit(b, asGuest)
	held, other := first.mustOpen(transferSpec), second.mustOpen(transferSpec)
	b.await("the turn", func() bool { return first.admit(held) == "" })
	second.expect("a second transfer", second.admit(other), probe.Busy)

	a.awaitIdle("r0")
	b.awaitIdle("r0")
	inbound, outbound := a.total(attempts, "r0"), b.total(attempts, "r0")
	a.awaitMore(skips, 3, "r0")
	b.awaitMore(skips, 3, "r0")
	b.awaitMore(successes, 2, "r1", "ping")
	a.expect("attempts", attempts, inbound, "r0")
	b.expect("attempts", attempts, outbound, "r0")

	first.finish(held, 0)
	a.awaitMore(successes, 1, "r0")
	b.awaitMore(successes, 1, "r0")
}

func TestAGuestsLongTransferDoesNotSilenceLatencyProbes(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(oneRail, noProbes)
	b.start(oneRail, onlyPing, noLimits)
	b.awaitUp(1)

	guest := a.visit(b, asGuest)
	guest.expect("a transfer", guest.admit(guest.mustOpen(transferSpec)), "")
	b.awaitMore(successes, 10)
}

// awaitIdle waits until each link of a rail has been seen between two runs.
func (n *node) awaitIdle(rail string) {
	n.t.Helper()
	for i := range n.links(rail) {
		n.await("a run to end", func() bool {
			n.mu.Lock()
			defer n.mu.Unlock()
			return !n.rail(rail).links[i].running
		})
	}
}

func TestSmallProbesOfAPeerThatComesLateStillGetTheirQueuePairs(t *testing.T) {
	t.Parallel()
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
}

func TestOneFailedSetupMakesEveryLinkOfBothPortsRunAgain(t *testing.T) {
	t.Parallel()
	const rare = "probes: [{name: setup, kind: cm, interval: 24h}]\n"
	nodes := newNodes(t, "a", "b", "c")
	for _, n := range nodes {
		n.start(twoRails, rare, noLimits)
	}
	for _, n := range nodes {
		n.awaitUp(4)
		n.mu.Lock()
		for _, l := range slices.Concat(n.rails[0].links, n.rails[1].links) {
			l.lastTurn, l.timetable.next = time.Time{}, time.Now().Add(time.Hour)
		}
		n.mu.Unlock()
	}
	a, c := nodes[0], nodes[2]
	before, spared := c.total(attempts, "r0"), c.total(attempts, "r1")
	a.mu.Lock()
	failed := a.rail("r0").links[slices.IndexFunc(a.rail("r0").links, func(l *link) bool { return l.id.Dst == "b" })]
	a.refuse(failed, control.Refuse(probe.Timeout, "made up"), time.Now())
	a.mu.Unlock()
	c.await("its links to both to run", func() bool { return c.total(attempts, "r0") == before+2 })
	c.expect("attempts", attempts, spared, "r1")
}

func TestATransferThatThePeerCannotAffordIsNotAskedForAgainSoon(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, noShare)
	a.start(oneRail, "probes:\n"+strings.Replace(bulk, "200ms", "24h", 1), noLimits)
	var pause time.Duration
	a.await("the refusal", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		links := a.rails[0].links
		if len(links) == 0 || links[0].heldBy != probe.Budget {
			return false
		}
		pause = links[0].notBefore.Sub(a.started)
		return true
	})
	if pause < longestPause/2 || pause > patience+longestPause {
		t.Errorf("it asks again %v after its start", pause)
	}
}
