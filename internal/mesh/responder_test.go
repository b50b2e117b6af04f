package mesh

import (
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// guestTransfers is two that a guest's budget covers, and one on credit.
const guestTransfers = 3

func TestGuestsAreBoundByTheBudgetAndTheSetupRate(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, tinyShare)
		guestCaller := a.dial(b, guest)
		huge := transferSpec
		huge.Bytes = 1 << 30
		guestCaller.expect("more than the whole budget", guestCaller.admit(guestCaller.mustOpen(huge)), probe.Budget)
		if got := guestCaller.transfers(guestCaller.mustOpen(transferSpec)); got != guestTransfers {
			t.Errorf("%d transfers were admitted, want %d", got, guestTransfers)
		}
		guestCaller.mustOpen(setupSpec)

		next := a.dial(b, guest)
		next.expect("a new guest's transfer", next.admit(next.mustOpen(transferSpec)), probe.Budget)
		next.expect("a new guest's setup", next.open(next.opening(setupSpec)), probe.Budget)

		daemonCaller := a.dial(b, daemon)
		daemonCaller.mustOpen(setupSpec)
		if got := daemonCaller.transfers(daemonCaller.mustOpen(transferSpec)); got != 2 {
			t.Errorf("a daemon had %d transfers after the guests, want its free one and one on credit", got)
		}
	})
}

func TestOperatorsAreBoundOnlyByQueuePairsAndMemory(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, "limits: {bandwidth_share: 0, cm_per_second: 0.0001, qps_per_rail: 4}")
		operatorCaller := a.dial(b, operator)
		if got := operatorCaller.transfers(operatorCaller.mustOpen(transferSpec)); got != manyTransfers {
			t.Errorf("only %d transfers were admitted", got)
		}
		huge := pingSpec
		huge.Size = 1 << 30
		operatorCaller.expect("too much memory", operatorCaller.open(operatorCaller.opening(huge)), probe.NoResources)
		for range 3 {
			operatorCaller.mustOpen(setupSpec)
		}
		operatorCaller.expect("a fifth queue pair", operatorCaller.open(operatorCaller.opening(setupSpec)), probe.NoResources)
	})
}

func TestFinishingATransferThatWasRefusedEarnsNoBudget(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, tinyShare)
		guestCaller := a.dial(b, guest)
		handle := guestCaller.mustOpen(transferSpec)
		guestCaller.transfers(handle)
		for range 3 {
			guestCaller.finish(handle, 0)
			guestCaller.expect("a transfer on a spent budget", guestCaller.admit(handle), probe.Budget)
		}
	})
}

func TestOnlyTheBytesMovedAreCharged(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, tinyShare)
		guestCaller := a.dial(b, guest)
		handle := guestCaller.mustOpen(transferSpec)
		for range 2 * guestTransfers {
			guestCaller.expect("a short transfer", guestCaller.admit(handle), "")
			guestCaller.finish(handle, 1000)
		}
	})
}

func TestOtherCallersFromAPeersAddressLeaveItsDaemonAlone(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, onlyPing)
		a.start(oneRail, onlyPing)
		a.awaitUp(1)
		b.awaitUp(1)
		for _, role := range []role{guest, operator, daemon} {
			v := a.dial(b, role)
			v.mustOpen(pingSpec)
			if role != daemon {
				v.expect("a transfer", v.admit(v.mustOpen(transferSpec)), "")
			}
			v.Close() // in mid-transfer, without a word
			b.awaitQueuePairs(2)
			a.awaitMore(successes, 4)
			b.awaitMore(successes, 4)
		}
		for _, n := range []*testNode{a, b} {
			n.awaitUp(1)
			n.expect("failures", failures, 0)
			n.expect("connects", connects, 1)
		}
	})
}

func TestADaemonsLinksOutliveItsConnectionUntilItIsReplaced(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		old := a.dial(b, daemon)
		old.mustOpen(pingSpec)
		old.Close()
		b.awaitSessions(0)
		a.dial(b, guest).mustOpen(pingSpec)
		b.awaitQueuePairs(2)
		a.dial(b, daemon)
		b.awaitQueuePairs(1)
	})
}

func TestOneNodeHasALimitedNumberOfGuests(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		for range maxClientsPerPeer {
			a.dial(b, guest)
		}
		_, err := a.tryDial(b, guest)
		if probe.ReasonOf(err) != probe.NoResources {
			t.Errorf("one guest too many got %v", err)
		}
		a.dial(b, daemon).mustOpen(pingSpec)
	})
}

func TestASlotHoldsOnlyItsLatestLink(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		v := a.dial(b, daemon)
		first := v.opening(pingSpec)
		second, third := *first, *first
		second.Serial, third.Serial = 2, 3

		v.expect("the first", v.open(first), "")
		v.expect("the third", v.open(&third), "")
		v.expect("the second, late", v.open(&second), probe.NoControl)
		v.expect("closing the first, late", v.ask(control.Request{Close: &first.Handle}), "")
		v.expect("a transfer on the first", v.admit(first.Handle), probe.Disconnected)
		v.expect("a transfer on the third, a latency link", v.admit(third.Handle), probe.Unsupported)
		b.awaitQueuePairs(1)
	})
}

func TestACloseThatOvertakesItsOpenLeaksNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		v := a.dial(b, daemon)
		request := v.opening(pingSpec)
		v.expect("close", v.ask(control.Request{Close: &request.Handle}), "")
		v.expect("open", v.open(request), probe.NoControl)
	})
}

func TestAnOpenThatCannotBeServedIsRefusedAndHoldsNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.host.fail("r1", errUnplugged)
		b.start(twoRails, noProbes)
		v := a.dial(b, daemon)
		for name, test := range map[string]struct {
			spoil func(*control.Open)
			want  probe.Reason
		}{
			"a negative size":      {func(o *control.Open) { o.Spec.Size = -1 }, probe.Unsupported},
			"an unknown kind":      {func(o *control.Open) { o.Spec.Kind = "later" }, probe.Unsupported},
			"an unknown need":      {func(o *control.Open) { o.Needs = []string{"later"} }, probe.Unsupported},
			"an unknown rail":      {func(o *control.Open) { o.Rail = "r9" }, probe.Unsupported},
			"a missing operation":  {func(o *control.Open) { o.Spec.Op = probe.Read }, probe.Unsupported},
			"a rail that is down":  {func(o *control.Open) { o.Rail = "r1" }, probe.PeerRailDown},
			"no address in common": {func(o *control.Open) { o.From = netip.Addr{} }, probe.Unreachable},
		} {
			request := v.opening(pingSpec)
			test.spoil(request)
			v.expect(name, v.open(request), test.want)
		}
		v.expect("an unknown request", v.ask(control.Request{}), probe.Unsupported)
		b.awaitQueuePairs(0)
	})
}

func TestAByteCountThatOverflowsIsRefusedAndCostsNoBudget(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		caller, huge := a.dial(b, guest), transferSpec
		huge.Bytes, huge.Bidirectional = 3<<61, true
		caller.expect("the huge transfer", caller.admit(caller.mustOpen(huge)), probe.Budget)
		caller.expect("a usual one", caller.admit(caller.mustOpen(transferSpec)), "")
	})
}
