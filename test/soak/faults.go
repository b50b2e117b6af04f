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
	name    string
	victims victims
	apply   injector
}

// victims are the nodes that a fault may strike. The first alone has a disk and a log reader, and is never restarted.
type victims int

const (
	anyNode victims = iota
	firstNode
	otherNodes
)

func (v victims) include(node int) bool { return v == anyNode || (v == firstNode) == (node == 0) }

var faults = []fault{
	{"black hole", anyNode,
		func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) { return n.Drop(ctx, rail, "") }},
	{"loss", anyNode,
		func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) { return n.Lose(ctx, rail, 10) }},
	{"delay", anyNode, func(ctx context.Context, n *node.Node, rail int) (lab.Undo, error) {
		return n.Delay(ctx, rail, 40*time.Millisecond)
	}},
	{"control cut", anyNode,
		func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) { return n.CutManagement(ctx) }},
	// Soft-RoCE's rdma_cm does not survive this, until the device is made anew.
	{"port down", anyNode, shell("ip link set rail$r down",
		"ip link set rail$r up && sleep 3 && rdma link del rxe$r && rdma link add rxe$r type rxe netdev rail$r")},
	{"address changed", anyNode, shell(
		"ip address del $a/24 dev rail$r && ip address add ${a}0/24 dev rail$r",
		"ip -4 address flush dev rail$r && ip address add $a/24 dev rail$r")},
	{"device removed", anyNode, shell("rdma link del rxe$r", "rdma link add rxe$r type rxe netdev rail$r")},
	{"daemon frozen", anyNode, shell("kill -STOP $p", "kill -CONT $p")},
	{"CPU hogs", anyNode, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) { return n.Hog(ctx, 3) }},
	{"reload without a probe", anyNode, reload(strings.Replace(config, "  - {name: small, op: write}\n", "", 1))},
	{"reload without a rail", anyNode, reload(strings.Replace(config, "{device: rxe0}, ", "", 1))},
	{"reload without a peer", anyNode, reload(strings.Replace(config, "node[1-3]", "node[1-2]", 1))},
	{"reload of a bad file", anyNode, reload("peers: [")},
	{"disk full", firstNode, shell("cat /dev/zero >/mnt/filler; test -s /mnt/filler", "rm /mnt/filler")},
	{"disk hung", firstNode, shell("fsfreeze --freeze /mnt", "fsfreeze --unfreeze /mnt")},
	{"history deleted", firstNode, shell("rm -r /mnt/history; true", "true")},
	// The empty lines fill the pipe.
	{"log unread", firstNode, shell("kill -STOP "+logReader+"; timeout 2 yes '' >/proc/$p/fd/2; test $? = 124", "kill -CONT "+logReader)},
	{"daemon stopped", otherNodes, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) {
		return n.StartDaemon, n.StopDaemon(ctx)
	}},
	{"daemon killed", otherNodes, func(ctx context.Context, n *node.Node, _ int) (lab.Undo, error) {
		return n.StartDaemon, n.KillDaemon(ctx)
	}},
	{"reboot", otherNodes, func(_ context.Context, n *node.Node, _ int) (lab.Undo, error) {
		n.CutPower()
		return n.Boot, nil
	}},
}

// logReader is the process id of the daemon's only child, which logThroughPipe starts.
const logReader, logThroughPipe = "$(</proc/$p/task/$p/children)", "2> >(exec grep --line-buffered .)"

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
