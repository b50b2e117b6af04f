package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

type injector func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error)

type fault struct {
	name     string
	restarts bool // the daemon
	apply    injector
}

var faults = []fault{
	{"black hole", false,
		func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) { return n.Drop(ctx, rail, "") }},
	{"loss", false,
		func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) { return n.Lose(ctx, rail, 10) }},
	{"delay", false, func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) {
		return n.Delay(ctx, rail, 40*time.Millisecond)
	}},
	{"control cut", false,
		func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) { return n.CutManagement(ctx) }},
	// Soft-RoCE's rdma_cm does not survive this, until the device is made anew.
	{"port down", false, shell("ip link set rail$r down",
		"ip link set rail$r up && sleep 3 && rdma link del rxe$r && rdma link add rxe$r type rxe netdev rail$r")},
	{"address changed", false, shell(
		"ip address del $a/24 dev rail$r && ip address add ${a}0/24 dev rail$r",
		"ip -4 address flush dev rail$r && ip address add $a/24 dev rail$r")},
	{"device removed", false, shell("rdma link del rxe$r", "rdma link add rxe$r type rxe netdev rail$r")},
	{"daemon frozen", false, shell("kill -STOP $p", "kill -CONT $p")},
	{"CPU hogs", false, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) { return n.Hog(ctx, 3) }},
	{"reload without a probe", false, reload(strings.Replace(config, "  - {name: small, op: write}\n", "", 1))},
	{"reload without a rail", false, reload(strings.Replace(config, "{device: rxe0}, ", "", 1))},
	{"reload without a peer", false, reload(strings.Replace(config, "node[1-3]", "node[1-2]", 1))},
	{"reload of a bad file", false, reload("peers: [")},
	{"daemon stopped", true, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) {
		return n.StartDaemon, n.StopDaemon(ctx)
	}},
	{"daemon killed", true, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) {
		return n.StartDaemon, n.KillDaemon(ctx)
	}},
	{"reboot", true, func(_ context.Context, n *node.Node, _ int) (lab.Undo, error) {
		n.CutPower()
		return n.Boot, nil
	}},
}

// shell runs commands that know the rail as $r, its address as $a, and the daemon as $p.
func shell(apply, undo string) injector {
	return func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) {
		run := func(ctx context.Context, command string) error {
			_, err := n.Run(ctx, fmt.Sprintf("r=%d a=%v p=%d; %s", rail, n.RailAddr(rail), n.Daemon.PID(), command))
			return err
		}
		return func(ctx context.Context) error { return run(ctx, undo) }, run(ctx, apply)
	}
}

func reload(changed string) injector {
	return func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) {
		load := func(ctx context.Context, text string) error {
			return errors.Join(n.Configure(ctx, text), n.Daemon.Signal(ctx, syscall.SIGHUP))
		}
		return func(ctx context.Context) error { return load(ctx, config) }, load(ctx, changed)
	}
}
