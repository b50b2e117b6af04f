package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	shortFaults = 4
	longFault   = 10 * time.Minute

	detectionTarget     = 3 * time.Second
	latencyUpTarget     = 5 * time.Second
	othersUpTarget      = 40 * time.Second
	scheduleTarget      = 0.05
	attemptsPerSecond   = lab.Rails * (5 + 1) // of the default latency probes, to one peer
	cutPeer, sparedPeer = "node2", "node3"
)

// recoveryFigures are the worst of their kind.
type recoveryFigures struct {
	detection, latencyUp, othersUp time.Duration
	onSchedule                     float64
}

// benchRecovery cuts node1 off from one of its two peers, on both rails, with the
// default probes. Times are by node1's own clock, from just before each change.
func benchRecovery(ctx context.Context, out io.Writer) error {
	return inLab(ctx, 3, func(nodes node.Nodes) error {
		// A guest's first nft takes over a second, to load its modules.
		const loadNft = "nft 'add table inet warm; " +
			"add chain inet warm input { type filter hook input priority 0; }; delete table inet warm'"
		if _, err := nodes[0].Run(ctx, loadNft); err != nil {
			return err
		}
		if err := nodes.Start(ctx, node.MeshConfig); err != nil {
			return err
		}
		var figures recoveryFigures
		for fault := range shortFaults + 1 {
			if err := nodes.AwaitMesh(ctx, func(int, int) {}); err != nil {
				return err
			}
			var length time.Duration
			if fault == shortFaults {
				length = longFault
			}
			fmt.Fprintf(os.Stderr, "recovery: black hole %d of %d, held for %v once seen\n",
				fault+1, shortFaults+1, length)
			if err := figures.measure(ctx, nodes[0], nodes[1], length); err != nil {
				return err
			}
		}
		_, err := fmt.Fprintf(out, "recovery: a black hole shows within %.1f s (target ≤ %v) %s\n"+
			"recovery: latency links are up within %.1f s (target ≤ %v) %s; "+
			"the others within %.1f s (target ≤ %v) %s\n"+
			"recovery: for %v with half of the peers cut off, "+
			"attempts to the rest were %.1f%% of schedule (target ±%v%%) %s\n",
			figures.detection.Seconds(), detectionTarget, verdict(figures.detection <= detectionTarget),
			figures.latencyUp.Seconds(), latencyUpTarget, verdict(figures.latencyUp <= latencyUpTarget),
			figures.othersUp.Seconds(), othersUpTarget, verdict(figures.othersUp <= othersUpTarget),
			longFault, 100*figures.onSchedule, 100*scheduleTarget,
			verdict(math.Abs(figures.onSchedule-1) <= scheduleTarget))
		return err
	})
}

func (f *recoveryFigures) measure(ctx context.Context, observer, cut *node.Node, length time.Duration) error {
	healthy, err := observer.Status(ctx)
	if err != nil {
		return err
	}
	mend, err := observer.Cut(ctx, cut.Guest)
	if err != nil {
		return err
	}
	took, err := awaitState(ctx, observer, true, probe.Down, healthy.Time)
	if err != nil {
		return err
	}
	f.detection = max(f.detection, took)
	fmt.Fprintf(os.Stderr, "recovery: seen after %.1f s\n", took.Seconds())

	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	broken, err := observer.Status(ctx)
	if err != nil {
		return err
	}
	scheduled := attemptsPerSecond * broken.Time.Sub(healthy.Time).Seconds()
	f.onSchedule = (sparedAttempts(broken) - sparedAttempts(healthy)) / scheduled

	mendErr := mend(ctx)
	latencyUp, latencyErr := awaitState(ctx, observer, true, probe.Up, broken.Time)
	othersUp, othersErr := awaitState(ctx, observer, false, probe.Up, broken.Time)
	f.latencyUp, f.othersUp = max(f.latencyUp, latencyUp), max(f.othersUp, othersUp)
	return errors.Join(mendErr, latencyErr, othersErr)
}

// awaitState returns how long after from the last of the cut peer's latency
// links, or of its others, came to be in a state.
func awaitState(ctx context.Context, n *node.Node, latency bool, state probe.State, from time.Time,
) (took time.Duration, err error) {
	err = lab.Await(ctx, 3*time.Minute, func() error {
		snapshot, err := n.Status(ctx)
		for _, link := range snapshot.Links {
			if link.Dst != cutPeer || (link.Kind == probe.Latency) != latency {
				continue
			}
			if link.State != state {
				return fmt.Errorf("%+v is not %s", link, state)
			}
			took = max(took, link.Since.Sub(from))
		}
		return err
	})
	return took, err
}

func sparedAttempts(snapshot api.Status) (attempts float64) {
	for _, link := range snapshot.Links {
		if link.Dst == sparedPeer && link.Kind == probe.Latency {
			attempts += float64(link.Attempts)
		}
	}
	return attempts
}
