// Package node runs rdmaprobed in the guests of a lab, as a user would.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	configFile = "/etc/rdmaprobed/rdmaprobed.yaml"
	// patience allows for emulation on a loaded machine.
	patience = time.Minute
)

// Node is a guest with a config, and perhaps a running daemon.
type Node struct {
	*lab.Guest
	// Program is the command that is rdmaprobed, which may begin with VAR=value.
	Program string
	// Daemon is the last one started.
	Daemon *lab.Process
	// Flags are given to the daemon alone.
	Flags string
	// Started are all its daemons so far.
	Started []*lab.Process

	config string // the last one written
}

// Configure writes the config that the daemon and the commands read by default.
func (n *Node) Configure(ctx context.Context, config string) error {
	n.config = config
	return n.WriteFile(ctx, configFile, []byte(config))
}

// StartDaemon starts the daemon and waits until it serves its status.
func (n *Node) StartDaemon(ctx context.Context) (err error) {
	if n.Daemon, err = n.Start(ctx, n.Program+" "+n.Flags); err != nil {
		return err
	}
	n.Started = append(n.Started, n.Daemon)
	err = lab.Await(ctx, patience, func() error {
		// QEMU accepts a forwarded connection even while nothing listens behind it.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := n.Status(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", n.Name, err, n.Daemon.Output())
	}
	return nil
}

// StopDaemon stops the daemon, even a frozen one. Any status but 0 is an error,
// and that is how a build with the race detector reports a race.
func (n *Node) StopDaemon(ctx context.Context) error {
	if n.Daemon == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	daemon := n.Daemon
	n.Daemon = nil
	// If it has ended already, its status says how.
	_, _ = daemon.Signal(ctx, syscall.SIGCONT), daemon.Signal(ctx, syscall.SIGTERM)
	if code, err := daemon.Wait(ctx); err != nil || code != 0 {
		return errors.Join(err, fmt.Errorf("%s's daemon ended with status %d:\n%s", n.Name, code, daemon.Output()))
	}
	return nil
}

// KillDaemon ends the daemon without a goodbye.
func (n *Node) KillDaemon(ctx context.Context) error {
	daemon := n.Daemon
	n.Daemon = nil
	if err := daemon.Signal(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	_, err := daemon.Wait(ctx)
	return err
}

// Status asks the daemon from outside the guest.
func (n *Node) Status(ctx context.Context) (api.Status, error) {
	return api.Fetch(ctx, n.URL())
}

// Probe runs `rdmaprobed probe --json` with args. A probe that ran and failed is
// no error: its results say so.
func (n *Node) Probe(ctx context.Context, args string) ([]api.Summary, error) {
	output, err := n.Run(ctx, n.Program+" probe --json "+args)
	var answer api.ProbeReport
	if json.Unmarshal([]byte(output), &answer) != nil || len(answer.Results) == 0 {
		return nil, errors.Join(err, fmt.Errorf("probe %s printed: %s", args, strings.TrimSpace(output)))
	}
	return answer.Results, nil
}

// Nodes are several nodes, handled all at once.
type Nodes []*Node

// Of makes a node of each guest.
func Of(guests []*lab.Guest, program string) Nodes {
	nodes := make(Nodes, len(guests))
	for i, guest := range guests {
		nodes[i] = &Node{Guest: guest, Program: program}
	}
	return nodes
}

// Boot starts a lab with a binary of the daemon in each guest. The caller closes the lab.
func Boot(ctx context.Context, options lab.Options, binary string) (*lab.Lab, Nodes, error) {
	cluster, err := lab.Start(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	program, err := cluster.Install(ctx, binary)
	if err != nil {
		return nil, nil, errors.Join(err, cluster.Close())
	}
	return cluster, Of(cluster.Guests, program), nil
}

// BuildAndBoot is [Boot] with the daemon built as it is shipped.
func BuildAndBoot(ctx context.Context, options lab.Options) (*lab.Lab, Nodes, error) {
	built, err := lab.Build(ctx, "./cmd/rdmaprobed")
	if err != nil {
		return nil, nil, err
	}
	return Boot(ctx, options, built)
}

// Each calls do for every node at once, and returns the first error.
func (nodes Nodes) Each(do func(*Node) error) error {
	var group errgroup.Group
	for _, n := range nodes {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

// Start gives every node the same config and starts its daemon.
func (nodes Nodes) Start(ctx context.Context, config string) error {
	return nodes.Each(func(n *Node) error {
		if err := n.Configure(ctx, config); err != nil {
			return err
		}
		return n.StartDaemon(ctx)
	})
}

// Stop stops every daemon that runs.
func (nodes Nodes) Stop(ctx context.Context) error {
	return nodes.Each(func(n *Node) error { return n.StopDaemon(ctx) })
}

// Status asks every daemon.
func (nodes Nodes) Status(ctx context.Context) ([]api.Status, error) {
	snapshots := make([]api.Status, len(nodes))
	for i, n := range nodes {
		var err error
		if snapshots[i], err = n.Status(ctx); err != nil {
			return nil, err
		}
	}
	return snapshots, nil
}

// The default mesh of three nodes: two peers, on every rail, with four probes.
const (
	MeshConfig   = `peers: ["node[1-3]"]`
	LinksPerNode = 2 * lab.Rails * 4
)

// AwaitMesh waits until every link of the default mesh is up, and tells progress
// how many are each time it looks.
func (nodes Nodes) AwaitMesh(ctx context.Context, progress func(up, of int)) error {
	return lab.Await(ctx, 3*patience, func() error {
		snapshots, err := nodes.Status(ctx)
		if err != nil {
			return err
		}
		up, all := 0, len(nodes)*LinksPerNode
		err = errors.New("some links do not exist")
		for _, snapshot := range snapshots {
			for _, link := range snapshot.Links {
				if link.State == probe.Up {
					up++
				} else {
					err = fmt.Errorf("%s has %+v", snapshot.Node, link)
				}
			}
		}
		if progress(up, all); up == all {
			return nil
		}
		return err
	})
}
