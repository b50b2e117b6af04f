package mesh

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// guestTransfers is two that a guest's budget covers, and one on credit.
const guestTransfers = 3

func TestGuestsAreBoundByTheBudgetAndTheSetupRate(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, tinyShare)
	guest := a.visit(b, asGuest)
	huge := transferSpec
	huge.Bytes = 1 << 30
	guest.expect("more than the whole budget", guest.admit(guest.mustOpen(huge)), probe.Budget)
	if got := guest.transfers(guest.mustOpen(transferSpec)); got != guestTransfers {
		t.Errorf("%d transfers were admitted, want %d", got, guestTransfers)
	}
	guest.mustOpen(setupSpec)

	next := a.visit(b, asGuest)
	next.expect("a new guest's transfer", next.admit(next.mustOpen(transferSpec)), probe.Budget)
	next.expect("a new guest's setup", next.open(next.opening(setupSpec)), probe.Budget)

	daemon := a.visit(b, asDaemon)
	daemon.mustOpen(setupSpec)
	if got := daemon.transfers(daemon.mustOpen(transferSpec)); got != 2 {
		t.Errorf("a daemon had %d transfers after the guests, want its free one and one on credit", got)
	}
}

func TestOperatorsAreBoundOnlyByQueuePairsAndMemory(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, "limits: {bandwidth_share: 0, cm_per_second: 0.0001, qps_per_rail: 4}")
	operator := a.visit(b, asOperator)
	if got := operator.transfers(operator.mustOpen(transferSpec)); got != manyTransfers {
		t.Errorf("only %d transfers were admitted", got)
	}
	huge := pingSpec
	huge.Size = 1 << 30
	operator.expect("too much memory", operator.open(operator.opening(huge)), probe.NoResources)
	for range 3 {
		operator.mustOpen(setupSpec)
	}
	operator.expect("a fifth queue pair", operator.open(operator.opening(setupSpec)), probe.NoResources)
}

func TestFinishingATransferThatWasRefusedEarnsNoBudget(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, tinyShare)
	guest := a.visit(b, asGuest)
	handle := guest.mustOpen(transferSpec)
	guest.transfers(handle)
	for range 3 {
		guest.finish(handle, 0)
		guest.expect("a transfer on a spent budget", guest.admit(handle), probe.Budget)
	}
}

func TestOnlyTheBytesMovedAreCharged(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes, tinyShare)
	guest := a.visit(b, asGuest)
	handle := guest.mustOpen(transferSpec)
	for range 2 * guestTransfers {
		guest.expect("a short transfer", guest.admit(handle), "")
		guest.finish(handle, 1000)
	}
}

func TestVisitorsFromAPeersAddressLeaveItsDaemonAlone(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, onlyPing)
	a.start(oneRail, onlyPing)
	a.awaitUp(1)
	b.awaitUp(1)
	for _, role := range []visitorRole{asGuest, asOperator, asDaemon} {
		v := a.visit(b, role)
		v.mustOpen(pingSpec)
		if role != asDaemon {
			v.expect("a transfer", v.admit(v.mustOpen(transferSpec)), "")
		}
		v.Close() // in mid-transfer, without a word
		b.awaitQueuePairs(2)
		a.awaitMore(successes, 4)
		b.awaitMore(successes, 4)
	}
	for _, n := range []*node{a, b} {
		n.awaitUp(1)
		n.expect("failures", failures, 0)
		n.expect("connects", connects, 1)
	}
}

func TestADaemonsLinksOutliveItsConnectionUntilItIsReplaced(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes)
	old := a.visit(b, asDaemon)
	old.mustOpen(pingSpec)
	old.Close()
	b.awaitSessions(0)
	a.visit(b, asGuest).mustOpen(pingSpec)
	b.awaitQueuePairs(2)
	a.visit(b, asDaemon)
	b.awaitQueuePairs(1)
}

func TestOneNodeHasALimitedNumberOfGuests(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes)
	for range clientsPerPeer {
		a.visit(b, asGuest)
	}
	_, err := a.tryVisit(b, asGuest)
	if refusal, refused := errors.AsType[*control.Refusal](err); !refused || refusal.Reason != probe.NoResources {
		t.Errorf("one guest too many got %v", err)
	}
	a.visit(b, asDaemon).mustOpen(pingSpec)
}

func TestASlotHoldsOnlyItsLatestLink(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes)
	v := a.visit(b, asDaemon)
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
}

func TestACloseThatOvertakesItsOpenLeaksNothing(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.start(oneRail, noProbes)
	v := a.visit(b, asDaemon)
	request := v.opening(pingSpec)
	v.expect("close", v.ask(control.Request{Close: &request.Handle}), "")
	v.expect("open", v.open(request), probe.NoControl)
}

func TestAnOpenThatCannotBeServedIsRefusedAndHoldsNothing(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	b.host.setPlugged("r1", false)
	b.start(twoRails, noProbes)
	v := a.visit(b, asDaemon)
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
}
