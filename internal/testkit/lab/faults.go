package lab

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
)

// Undo ends a fault. Once it has succeeded, further calls do nothing.
type Undo = func(context.Context) error

// Queues long enough that a fault adds no loss of its own.
const (
	netemQueuePackets = 100_000
	tbfQueueBytes     = 64 << 20
)

// Drop discards RDMA packets that arrive on a rail: all of them, or those that
// also meet nftMatch, an nftables expression such as "meta length > 1000". It
// acts on the way in because a drop on the way out is reported to the sender at
// once, unlike a broken link. Any number of drops can be in force together.
func (g *Guest) Drop(ctx context.Context, rail int, nftMatch string) (Undo, error) {
	device, err := g.railDevice(rail)
	if err != nil {
		return nil, err
	}
	return g.dropInbound(ctx, fmt.Sprintf("iifname %s %s %s", device, g.rdmaPackets(), nftMatch))
}

// rdmaPackets matches what the guest's driver sends. No other TCP crosses a rail.
func (g *Guest) rdmaPackets() string {
	if g.iwarp.Load() {
		return "meta l4proto tcp"
	}
	return "udp dport 4791"
}

// Cut discards the RDMA packets that arrive from another guest, on every rail.
func (g *Guest) Cut(ctx context.Context, from *Guest) (Undo, error) {
	return g.dropInbound(ctx, fmt.Sprintf("ip saddr { %v, %v } %s", from.RailAddr(0), from.RailAddr(1), g.rdmaPackets()))
}

// CutManagement discards whatever arrives on the management network.
func (g *Guest) CutManagement(ctx context.Context) (Undo, error) {
	return g.dropInbound(ctx, "iifname mgmt")
}

func (g *Guest) dropInbound(ctx context.Context, match string) (Undo, error) {
	table := fmt.Sprintf("inet drop%d", g.drops.Add(1))
	rules := fmt.Sprintf(`add table %[1]s; add chain %[1]s input { type filter hook input priority 0; }; `+
		`add rule %[1]s input %[2]s counter drop`, table, match)
	return g.inject(ctx, "nft "+shellQuote(rules), "nft delete table "+table)
}

// Delay holds every packet that leaves on a rail for d, which adds d to a round
// trip. A guest's rail takes one of Delay, Limit and Lose at a time.
func (g *Guest) Delay(ctx context.Context, rail int, d time.Duration) (Undo, error) {
	return g.shape(ctx, rail, fmt.Sprintf("netem limit %d delay %dus", netemQueuePackets, d.Microseconds()))
}

// Limit caps the rate at which frames leave on a rail, without dropping any.
func (g *Guest) Limit(ctx context.Context, rail int, bitsPerSecond int64) (Undo, error) {
	// Two milliseconds' worth makes up for late timers; a frame must always fit.
	burstBytes := max(bitsPerSecond/8/500, 2048)
	return g.shape(ctx, rail, fmt.Sprintf("tbf rate %dbit burst %d limit %d", bitsPerSecond, burstBytes, tbfQueueBytes))
}

// Lose discards at random a percentage of the packets that leave on a rail.
func (g *Guest) Lose(ctx context.Context, rail int, percent float64) (Undo, error) {
	return g.shape(ctx, rail, fmt.Sprintf("netem limit %d loss %f%%", netemQueuePackets, percent))
}

// shape, and its undo, may fail a queue pair on which the guest sends a request just then:
// the rail refuses packets while its queue is swapped, and Soft-RoCE takes that for an error.
func (g *Guest) shape(ctx context.Context, rail int, qdisc string) (Undo, error) {
	device, err := g.railDevice(rail)
	if err != nil {
		return nil, err
	}
	undo, err := g.inject(ctx, fmt.Sprintf("tc qdisc add dev %s root %s", device, qdisc),
		"tc qdisc delete dev "+device+" root")
	if err != nil && strings.Contains(err.Error(), "Exclusivity flag on") {
		return nil, fmt.Errorf("%s: %s already has a Delay, Limit or Lose: undo that first, or use the peer's end",
			g.Name, device)
	}
	return undo, err
}

func (g *Guest) inject(ctx context.Context, apply, revert string) (Undo, error) {
	if _, err := g.Run(ctx, apply); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	undone := false
	return func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if undone {
			return nil
		}
		_, err := g.Run(ctx, revert)
		undone = err == nil
		return err
	}, nil
}

func (g *Guest) railDevice(rail int) (string, error) {
	if rail < 0 || rail >= Rails {
		return "", fmt.Errorf("%s has no rail %d: want 0 to %d", g.Name, rail, Rails-1)
	}
	return networks[rail], nil
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
