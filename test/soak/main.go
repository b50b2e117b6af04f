// Command soak puts a mesh of three guests through a seeded random mix of
// faults, and then checks that it is whole, has no network finding and has leaked nothing.
// node1's daemon is never restarted, so that a leak has the whole time to grow.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

const (
	// A fault lasts up to this long, which is beyond control's silence limit.
	longestFault = 14 * time.Second
	longestCalm  = 4 * time.Second
	// The bandwidth and cm probes run more often than by default, to meet more faults.
	config = node.MeshConfig + `
probes:
  - {name: small, op: write}
  - {name: large, op: read, size: 4KiB, samples: 1}
  - {name: bandwidth, kind: bandwidth, interval: 20s}
  - {name: cm, kind: cm, interval: 10s}
rails: [{device: rxe0}, {device: rxe1, connect: cm}]
history: {directory: /mnt/history}
`
)

func main() {
	length := flag.Duration("for", time.Hour, "how long the faults go on")
	seed := flag.Uint64("seed", 1, "chooses the faults")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *length, *seed)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, length time.Duration, seed uint64) (err error) {
	built, err := lab.Build(ctx, "./cmd/rdmaprobed")
	if err != nil {
		return err
	}
	cluster, nodes, err := node.Boot(ctx,
		lab.Options{Guests: 3, Disk: true, Progress: func(step string) { fmt.Println(step) }}, built)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	nodes[0].Flags = logThroughPipe
	if err := nodes[0].MountDisk(ctx, "/mnt"); err != nil {
		return err
	}
	if err := nodes.Start(ctx, config); err != nil {
		return err
	}

	// The second half is compared with the first for memory, which takes a while to warm up.
	dice := rand.New(rand.NewPCG(seed, 0))
	var censuses [3]census
	for stage := range censuses {
		if stage > 0 {
			if err := torment(ctx, nodes, dice, length/2); err != nil {
				return err
			}
		}
		if err := nodes.AwaitMesh(ctx, func(int, int) {}); err != nil {
			return err
		}
		if censuses[stage], err = takeCensus(ctx, nodes[0]); err != nil {
			return err
		}
		fmt.Printf("every link is up, and node1 holds %v\n", censuses[stage])
	}
	// A daemon that has crashed does not stop with status 0.
	return errors.Join(judge(censuses[0], censuses[1], censuses[2]), awaitNoFinding(ctx, nodes[0]), nodes.Stop(ctx))
}

// awaitNoFinding allows for the runs that show a recovery.
func awaitNoFinding(ctx context.Context, n *node.Node) error {
	return lab.Await(ctx, 3*time.Minute, func() error {
		time.Sleep(2 * time.Second) // each question costs the guests CPU
		diagnosis, err := n.Diagnose(ctx, api.Query{})
		if err == nil && slices.ContainsFunc(diagnosis.Findings, drill.IsOfNetwork) {
			err = fmt.Errorf("findings are left:\n%s", drill.Printed(diagnosis))
		}
		return err
	})
}

// torment applies one or two faults at a time, each to a guest of its own.
func torment(ctx context.Context, nodes node.Nodes, dice *rand.Rand, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); {
		var undos []lab.Undo
		for _, victim := range dice.Perm(len(nodes))[:1+dice.IntN(2)] {
			chosen, rail := faults[dice.IntN(len(faults))], dice.IntN(lab.Rails)
			if !chosen.victims.include(victim) {
				continue
			}
			fmt.Printf("%s %s, rail %d: %s\n", time.Now().Format(time.TimeOnly), nodes[victim].Name, rail, chosen.name)
			undo, err := bounded(ctx,
				func(ctx context.Context) (lab.Undo, error) { return chosen.apply(ctx, nodes[victim], rail) })
			if err != nil {
				return fmt.Errorf("%s: %w", chosen.name, err)
			}
			undos = append(undos, undo)
		}
		pause(ctx, dice, longestFault)
		for _, undo := range undos {
			if _, err := bounded(ctx,
				func(ctx context.Context) (lab.Undo, error) { return nil, undo(ctx) }); err != nil {
				return err
			}
		}
		pause(ctx, dice, longestCalm)
	}
	return ctx.Err()
}

// bounded turns a command that hangs, as removing a device that is held does, into an error.
func bounded(ctx context.Context, do func(context.Context) (lab.Undo, error)) (lab.Undo, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return do(ctx)
}

func pause(ctx context.Context, dice *rand.Rand, longest time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(dice.Int64N(int64(longest)))):
	}
}
