package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func prefixes(text string) (all []netip.Prefix) {
	for field := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParsePrefix(field))
	}
	return all
}

func TestPairAddressesPrefersASubnetThenAFamily(t *testing.T) {
	for _, c := range [][3]string{
		{"192.0.2.1/25 192.0.2.129/25", "198.51.100.2/24 192.0.2.130/25", "192.0.2.129 192.0.2.130"},
		{"192.0.2.1/24 192.0.2.3/24", "2001:db8::2/64 198.51.100.2/24", "192.0.2.1 198.51.100.2"},
		{"192.0.2.1/24", "2001:db8::2/64", "invalid IP invalid IP"},
		{"2001:db8::1/64", "fe80::2/64", "invalid IP invalid IP"},
	} {
		if got := fmt.Sprint(PairAddresses(prefixes(c[0]), prefixes(c[1]))); got != c[2] {
			t.Errorf("%s with %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTicketIsGoodOnceForItsLane(t *testing.T) {
	var tickets Tickets[string]
	token := NewToken()
	tickets.Issue(token, 2, "owner")
	if owner, lane, ok := tickets.Redeem(append(token.Ticket(1), 0, 0)); owner != "owner" || lane != 1 || !ok {
		t.Errorf("a padded ticket gave %q, %d, %v", owner, lane, ok)
	}
	for name, ticket := range map[string][]byte{
		"used": token.Ticket(1), "laneless": token.Ticket(2),
		"short": token.Ticket(0)[:TicketSize-1], "wrong": NewToken().Ticket(0),
	} {
		if _, _, ok := tickets.Redeem(ticket); ok {
			t.Errorf("a %s ticket was good", name)
		}
	}
	tickets.Revoke(token)
	if _, _, ok := tickets.Redeem(token.Ticket(0)); ok {
		t.Error("a revoked ticket was good")
	}
}

type closer func() error

func (c closer) Close() error { return c() }

func TestSharedOpensForTheFirstUserAndClosesAfterTheLast(t *testing.T) {
	var (
		shared Shared[int, closer]
		log    []string
		owners [2]Cleanup
	)
	note := func(event string, err error) { log = append(log, fmt.Sprint(event, " ", err)) }
	_, err := shared.Acquire(&owners[0], 1, func() (closer, error) { return nil, ErrRejected })
	note("refused", err)
	for i := range owners {
		_, err = shared.Acquire(&owners[i], 1, func() (closer, error) {
			note("opened", nil)
			return func() error { return ErrUnreachable }, nil
		})
		note("acquired", err)
	}
	note("released", owners[0].Close())
	note("released", owners[1].Close())
	want := []string{
		"refused rejected", "opened <nil>", "acquired <nil>", "acquired <nil>",
		"released <nil>", "released unreachable",
	}
	if !slices.Equal(log, want) {
		t.Errorf("got %q, want %q", log, want)
	}
}

func TestCleanupUndoesEverythingOnceLatestFirst(t *testing.T) {
	var (
		cleanup Cleanup
		undone  []int
	)
	for step := range 3 {
		cleanup.Add(func() error { undone = append(undone, step); return ErrRejected })
	}
	first, second := cleanup.Close(), cleanup.Close()
	if !errors.Is(first, ErrRejected) || second != nil || !slices.Equal(undone, []int{2, 1, 0}) {
		t.Errorf("undid %v, with %v and then %v", undone, first, second)
	}
}

func TestStagesRunInTurnAndAFailureKeepsTheEarlierOnes(t *testing.T) {
	var log []string
	start := func(name string, err error) func(int) error {
		return func(connection int) error { log = append(log, fmt.Sprint(name, connection)); return err }
	}
	pending := 2
	timing, err := RunStages(t.Context(), 2, []Stage{
		{Name: "resolve", Start: start("r", nil), Await: func(context.Context) (int, error) {
			pending--
			return pending, start("end", nil)(pending)
		}},
		{Name: "connect", Start: start("c", ErrRejected)},
		{Name: "destroy", Start: start("d", nil)},
	})
	if want := []string{"r0", "r1", "end1", "end0", "c0"}; !slices.Equal(log, want) {
		t.Errorf("ran %v, want %v", log, want)
	}
	if !errors.Is(err, ErrRejected) || !strings.HasPrefix(err.Error(), "connect: ") || len(timing) != 1 {
		t.Fatalf("got %v, %v", timing, err)
	}
	if step := timing[0]; step.Each[0] < step.Each[1] || step.Total < step.Each[0] {
		t.Errorf("got %+v; the first connection's time encloses the second's", step)
	}
}

func TestADeadlineThatPassesWhileConnectionsAreFreedFailsNothing(t *testing.T) {
	for _, teardown := range []bool{true, false} {
		ctx, expire := context.WithCancel(t.Context())
		start := func(int) error {
			expire()
			return nil
		}
		_, err := RunStages(ctx, 2, []Stage{{Name: "step", Teardown: teardown, Start: start}})
		if (err == nil) != teardown {
			t.Errorf("teardown %v: got %v", teardown, err)
		}
	}
}
