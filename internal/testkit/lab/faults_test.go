package lab

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// serve starts a perftest server and waits until it listens.
func serve(t *testing.T, g *Guest, command string) *Process {
	t.Helper()
	p := start(t, g, command)
	testkit.Eventually(t, func() error {
		const listeningOnPort18515 = "':4853 0*:0000 0A'"
		_, err := g.Run(t.Context(), "grep -q "+listeningOnPort18515+" /proc/net/tcp /proc/net/tcp6")
		return err
	})
	return p
}

// perftest runs a tool from the first guest to the second and returns the
// columns of its result.
func perftest(t *testing.T, rail int, tool string) []float64 {
	t.Helper()
	client, server := guests(t)
	command := fmt.Sprintf("%s -F -d rxe%d -x 1", tool, rail)
	p := serve(t, server, command)
	defer p.abandon(t.Context())
	output := run(t, client, command+" "+server.Name)
	var columns []float64
	for _, field := range strings.Fields(regexp.MustCompile(`(?m)^ *\d+\s+\d+\s[\d.\s]+$`).FindString(output)) {
		value, err := strconv.ParseFloat(field, 64)
		testkit.Check(t, err)
		columns = append(columns, value)
	}
	if len(columns) < 4 {
		t.Fatalf("no result in:\n%s", output)
	}
	return columns
}

// fastestRead is the minimum, which a busy host disturbs least.
func fastestRead(t *testing.T, rail int) time.Duration {
	t.Helper()
	columns := perftest(t, rail, "ib_read_lat -n 10")
	return time.Duration(columns[2] * float64(time.Microsecond))
}

// inject returns the means to undo a fault early; the test's end does so too.
func inject(t *testing.T, fault func(context.Context) (Undo, error)) (undoNow func()) {
	t.Helper()
	undo, err := fault(t.Context())
	testkit.Check(t, err)
	undoNow = func() {
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		defer cancel()
		testkit.Check(t, undo(ctx))
	}
	t.Cleanup(undoNow)
	return undoNow
}

func TestRDMAWorksOnBothRails(t *testing.T) {
	client, server := guests(t)
	for rail := range Rails {
		p := start(t, server, fmt.Sprintf("rping -s -a %s", server.RailAddr(rail)))
		testkit.Eventually(t, func() error {
			_, err := server.Run(t.Context(), fmt.Sprintf("rdma resource show cm_id | grep 'LISTEN.* %s:'", server.RailAddr(rail)))
			return err
		})
		pinger := start(t, client, fmt.Sprintf("rping -c -V -C 3 -v -I %s -a %s", client.RailAddr(rail), server.RailAddr(rail)))
		if code := wait(t, pinger); code != 0 || strings.Count(pinger.Output(), "ping data") != 3 {
			t.Errorf("rail %d: got status %d and %q, want three verified pings", rail, code, pinger.Output())
		}
		p.abandon(t.Context())
	}
}

func TestQueuePairsNameTheirOwner(t *testing.T) {
	g, _ := guests(t)
	p := start(t, g, "ibv_rc_pingpong -d rxe1 -g 1")
	testkit.Eventually(t, func() error {
		pairs, err := g.QueuePairs(t.Context())
		testkit.Check(t, err)
		if !slices.ContainsFunc(pairs, func(qp QueuePair) bool {
			return qp.Number > 1 && qp == QueuePair{"rxe1", qp.Number, "RC", "INIT", p.PID(), "ibv_rc_pingpong"}
		}) {
			return fmt.Errorf("none of %+v is that of process %d", pairs, p.PID())
		}
		return nil
	})
}

func TestDropCutsOnlyMatchingPacketsUntilUndone(t *testing.T) {
	client, server := guests(t)
	undo := inject(t, func(ctx context.Context) (Undo, error) { return server.Drop(ctx, 0, "meta length > 1000") })
	perftest(t, 0, "ib_write_bw -n 5 -s 64")
	perftest(t, 1, "ib_write_bw -n 5 -s 1024")

	// perftest retries for ever, so the transfer hangs rather than fails.
	const large = "ib_write_bw -n 5 -s 1024 -F -d rxe0 -x 1"
	serve(t, server, large)
	transfer := start(t, client, large+" "+server.Name)
	testkit.Eventually(t, func() error {
		if rules := run(t, server, "nft list ruleset"); !regexp.MustCompile(`counter packets \d\d`).MatchString(rules) {
			return fmt.Errorf("too few packets for a retransmission have met the rule:\n%s", rules)
		}
		return nil
	})
	if err := transfer.Signal(t.Context(), 0); err != nil {
		t.Errorf("the transfer ended in spite of the drop: %v", err)
	}
	undo()
	if code := wait(t, transfer); code != 0 {
		t.Errorf("after the undo the transfer ended with status %d:\n%s", code, transfer.Output())
	}
}

func TestDelaySlowsOneRailUntilUndone(t *testing.T) {
	_, server := guests(t)
	const delay = 40 * time.Millisecond
	undo := inject(t, func(ctx context.Context) (Undo, error) { return server.Delay(ctx, 1, delay) })
	// perftest calibrates its own clock, a little wrongly under emulation.
	if got := fastestRead(t, 1); got < delay*9/10 || got > 2*delay {
		t.Errorf("the delayed rail takes %v, want about %v", got, delay)
	}
	if got := fastestRead(t, 0); got > delay/2 {
		t.Errorf("the other rail takes %v", got)
	}
	_, err := server.Lose(t.Context(), 1, 1)
	wantError(t, err, "already has a Delay")
	undo()
	if got := fastestRead(t, 1); got > delay/2 {
		t.Errorf("after the undo the rail takes %v", got)
	}
}

func TestLimitCapsBandwidthWithoutLossUntilUndone(t *testing.T) {
	client, _ := guests(t)
	const limit = 4e6
	bitsPerSecond := func() float64 {
		columns := perftest(t, 0, "ib_write_bw -n 8 -s 65536 -u 18")
		return columns[3] * (1 << 20) * 8
	}
	undo := inject(t, func(ctx context.Context) (Undo, error) { return client.Limit(ctx, 0, limit) })
	if got := bitsPerSecond(); got < limit/2 || got > limit {
		t.Errorf("got %.0f bit/s, want a little under %.0f", got, limit)
	}
	if statistics := run(t, client, "tc -s qdisc show dev rail0"); !strings.Contains(statistics, "(dropped 0,") {
		t.Errorf("packets were dropped: %s", statistics)
	}
	undo()
	if got := bitsPerSecond(); got <= limit {
		t.Errorf("after the undo got %.0f bit/s, want more than %.0f", got, limit)
	}
}

func TestLoseDiscardsSomePacketsUntilUndone(t *testing.T) {
	client, server := guests(t)
	const sent = 40
	received := func() int {
		ping := fmt.Sprintf("busybox ping -W 1 -i 0.01 -c %d %s || true", sent, server.RailAddr(0))
		return strings.Count(run(t, client, ping), "bytes from")
	}
	run(t, client, fmt.Sprintf("busybox ping -c 1 %s", server.RailAddr(0))) // so that no ARP is lost
	undo := inject(t, func(ctx context.Context) (Undo, error) { return client.Lose(ctx, 0, 50) })
	if got := received(); got == 0 || got == sent {
		t.Errorf("got %d of %d replies, want about half", got, sent)
	}
	undo()
	if got := received(); got != sent {
		t.Errorf("after the undo got %d of %d replies", got, sent)
	}
}

func TestFaultsRefuseBadArguments(t *testing.T) {
	g, _ := guests(t)
	_, err := g.Delay(t.Context(), Rails, time.Millisecond)
	wantError(t, err, "no rail 2")
	_, err = g.Drop(t.Context(), 0, "no such match")
	wantError(t, err, "syntax error")
}
