//go:build lab && long

package lab

import (
	"context"
	"fmt"
	"regexp"
	"slices"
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

// transfer runs ib_write_bw from the first guest to the second, and fails unless it completes.
func transfer(t *testing.T, rail, messageBytes int) {
	t.Helper()
	client, server := guests(t)
	command := fmt.Sprintf("ib_write_bw -n 5 -s %d -F -d rxe%d -x 1", messageBytes, rail)
	p := serve(t, server, command)
	defer p.abandon(t.Context())
	run(t, client, command+" "+server.Name)
}

// fastestPing is the least of a few round trips, which a busy host disturbs least.
func fastestPing(t *testing.T, rail, bytes int) time.Duration {
	t.Helper()
	client, server := guests(t)
	output := run(t, client, fmt.Sprintf("busybox ping -A -c 3 -s %d %s", bytes, server.RailAddr(rail)))
	_, times, _ := strings.Cut(output, "min/avg/max = ")
	least, _, _ := strings.Cut(times, "/")
	fastest, err := time.ParseDuration(least + "ms")
	if err != nil {
		t.Fatalf("no round trip in:\n%s", output)
	}
	return fastest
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
			_, err := server.Run(t.Context(),
				fmt.Sprintf("rdma resource show cm_id | grep 'LISTEN.* %s:'", server.RailAddr(rail)))
			return err
		})
		pinger := start(t, client,
			fmt.Sprintf("rping -c -V -C 3 -v -I %s -a %s", client.RailAddr(rail), server.RailAddr(rail)))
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
	transfer(t, 0, 64)
	transfer(t, 1, 1024)

	// perftest retries for ever, so the transfer hangs rather than fails.
	const large = "ib_write_bw -n 5 -s 1024 -F -d rxe0 -x 1"
	serve(t, server, large)
	stuck := start(t, client, large+" "+server.Name)
	testkit.Eventually(t, func() error {
		if rules := run(t, server, "nft list ruleset"); !regexp.MustCompile(`counter packets \d\d`).MatchString(rules) {
			return fmt.Errorf("too few packets for a retransmission have met the rule:\n%s", rules)
		}
		return nil
	})
	if err := stuck.Signal(t.Context(), 0); err != nil {
		t.Errorf("the transfer ended in spite of the drop: %v", err)
	}
	undo()
	if code := wait(t, stuck); code != 0 {
		t.Errorf("after the undo the transfer ended with status %d:\n%s", code, stuck.Output())
	}
}

func TestDelaySlowsOneRailUntilUndone(t *testing.T) {
	_, server := guests(t)
	const delay = 200 * time.Millisecond
	undo := inject(t, func(ctx context.Context) (Undo, error) { return server.Delay(ctx, 1, delay) })
	if got := fastestPing(t, 1, 64); got < delay || got >= 2*delay {
		t.Errorf("the delayed rail takes %v, want a little over %v", got, delay)
	}
	if got := fastestPing(t, 0, 64); got >= delay {
		t.Errorf("the other rail takes %v", got)
	}
	_, err := server.Lose(t.Context(), 1, 1)
	wantError(t, err, "already has a Delay")
	undo()
	if got := fastestPing(t, 1, 64); got >= delay {
		t.Errorf("after the undo the rail takes %v", got)
	}
}

func TestLimitCapsBandwidthWithoutLossUntilUndone(t *testing.T) {
	client, _ := guests(t)
	const bitsPerSecond, bytes, burstBytes = 1_000_000, 30_000, 2048
	const least = 8 * (bytes - burstBytes) * time.Second / bitsPerSecond
	undo := inject(t, func(ctx context.Context) (Undo, error) { return client.Limit(ctx, 0, bitsPerSecond) })
	if got := fastestPing(t, 0, bytes); got < least || got >= 4*least {
		t.Errorf("%d bytes take %v, want a little over %v", bytes, got, least)
	}
	if statistics := run(t, client, "tc -s qdisc show dev rail0"); !strings.Contains(statistics, "(dropped 0,") {
		t.Errorf("packets were dropped: %s", statistics)
	}
	undo()
	if got := fastestPing(t, 0, bytes); got >= least {
		t.Errorf("after the undo they take %v", got)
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
