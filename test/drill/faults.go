package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Fault is something to break, and what triage must make of it.
type Fault struct {
	Name string
	// Want are the findings, as [Describe] puts them.
	Want []string
	// Within is the target for the time that they take, or 0.
	Within time.Duration
	// probes replace the default ones meanwhile.
	probes string
	Apply  injector
	// prepare, if set, makes Apply from the state of the lab.
	prepare func(context.Context, node.Nodes) (injector, error)
}

const quickly = 5 * time.Second

// Failures are the faults that make probes fail. No fault touches node1's daemon,
// which is the one that is asked.
var Failures = []Fault{
	{Name: "a rail black-holed", Want: []string{"rail down: node2 rxe0"}, Within: quickly, Apply: drop(2, 0, "")},
	{
		Name:  "large packets dropped",
		Want:  []string{"rail large_only: node1 rxe1"},
		Apply: drop(1, 1, "meta length > 1000"),
	},
	{Name: "one pair cut", Want: []string{"pair down: the pair node3 and node4"}, Within: quickly, Apply: cutPair},
	{
		Name:   "one path of four cut",
		Want:   []string{"path down: path 2 between node1 and node4 on rxe1"},
		probes: fmt.Sprintf(probes, "paths: 4, samples: 1", "", ""),
		Within: quickly,
		Apply:  cutPath,
	},
	{Name: "one group's rail cut from the other group", Want: []string{"group down: group a on rxe1"}, Apply: cutGroup},
	{Name: "a daemon killed", Want: []string{"daemon down: the daemon on node3"}, Apply: killDaemon},
	{
		Name:   "rdma_cm alone blocked",
		Want:   []string{"rail cm: node3 rxe0"},
		probes: fmt.Sprintf(probes, "", "", "interval: 5s"),
		Apply:  drop(3, 0, "@th,104,24 1"), // rdma_cm's packets go to queue pair 1
	},
	{Name: "a node powered off", Want: []string{"node down: node2"}, Apply: cutPower},
}

// Degradations are the faults that only change figures.
var Degradations = []Fault{
	{Name: "a rail 20 ms slower", Want: []string{"rail latency: node3 rxe1"}, Apply: delay(3, 1, 20*time.Millisecond)},
	{
		Name:  "two unrelated faults at once",
		Want:  []string{"rail down: node1 rxe1", "rail latency: node4 rxe0"},
		Apply: together(drop(1, 1, ""), delay(4, 0, 30*time.Millisecond)),
	},
	{
		Name:    "a rail at a quarter of its bandwidth",
		Want:    []string{"rail bandwidth: node2 rxe1"},
		probes:  fmt.Sprintf(probes, "", "interval: 30s", ""),
		prepare: throttle,
	},
	{Name: "a rail with 5% loss", Want: []string{"rail loss: node3 rxe0"}, Within: 2 * quickly, Apply: lose(3, 0, 5)},
}

// These are for a lab of three guests.
var (
	TwoWeakFaults = Fault{
		Name:  "1% loss on one port, and another at 6 Mbit/s",
		Want:  []string{"rail bandwidth: node3 rxe1", "rail loss: node1 rxe0"},
		Apply: together(lose(1, 0, 1), limit(3, 1, 6e6)),
	}
	HeavyLoss = Fault{Name: "10% loss", Want: []string{"rail loss: node1 rxe1"}, Apply: lose(1, 1, 10)}
)

type injector = func(context.Context, node.Nodes) (lab.Undo, error)

// drop and delay count nodes from 1, as their names do.
func drop(number, rail int, nftMatch string) injector {
	return func(ctx context.Context, n node.Nodes) (lab.Undo, error) {
		return n[number-1].Drop(ctx, rail, nftMatch)
	}
}

func delay(number, rail int, d time.Duration) injector {
	return func(ctx context.Context, n node.Nodes) (lab.Undo, error) { return n[number-1].Delay(ctx, rail, d) }
}

func lose(number, rail int, percent float64) injector {
	return func(ctx context.Context, n node.Nodes) (lab.Undo, error) { return n[number-1].Lose(ctx, rail, percent) }
}

func cutPair(ctx context.Context, n node.Nodes) (lab.Undo, error) { return n[3].Cut(ctx, n[2].Guest) }

func cutPath(ctx context.Context, n node.Nodes) (lab.Undo, error) {
	port := 0xc000 | plan.FlowLabel("node1", "rxe1", "node4", "rxe1", 2)
	return n[3].Drop(ctx, 1, fmt.Sprintf("ip saddr %v udp sport %d", n[0].RailAddr(1), port))
}

func cutGroup(ctx context.Context, n node.Nodes) (lab.Undo, error) {
	others := fmt.Sprintf("ip saddr { %v, %v }", n[2].RailAddr(1), n[3].RailAddr(1))
	return together(drop(1, 1, others), drop(2, 1, others))(ctx, n)
}

func killDaemon(ctx context.Context, n node.Nodes) (lab.Undo, error) {
	return n[2].StartDaemon, n[2].KillDaemon(ctx)
}

func cutPower(_ context.Context, n node.Nodes) (lab.Undo, error) {
	n[1].CutPower()
	return func(ctx context.Context) error { return errors.Join(n[1].Boot(ctx), loadFaultTools(ctx, n[1])) }, nil
}

func throttle(ctx context.Context, n node.Nodes) (injector, error) {
	var rates []float64
	err := poll(ctx, func() error {
		rates = nil
		for _, dst := range []string{"node1", "node3", "node4"} {
			pair, err := n[0].Pair(ctx, "node2", dst)
			if err != nil {
				return err
			}
			for _, link := range pair.Links {
				if link.Kind == probe.Bandwidth && link.SrcRail == "rxe1" {
					rates = append(rates, float64(link.Usual))
				}
			}
		}
		slices.Sort(rates)
		if len(rates) != 3 || rates[0] == 0 {
			return fmt.Errorf("node2's baseline bandwidths are %v", rates)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return limit(2, 1, int64(rates[1]*8/4)), nil
}

func limit(number, rail int, bitsPerSecond int64) injector {
	return func(ctx context.Context, n node.Nodes) (lab.Undo, error) {
		return n[number-1].Limit(ctx, rail, bitsPerSecond)
	}
}

// Hogs spins on the CPUs of some nodes, counted from 1.
func Hogs(ctx context.Context, n node.Nodes, numbers ...int) (lab.Undo, error) {
	var hogs []injector
	for _, number := range numbers {
		hogs = append(hogs, func(ctx context.Context, n node.Nodes) (lab.Undo, error) {
			return n[number-1].Hog(ctx, 4)
		})
	}
	return together(hogs...)(ctx, n)
}

// together applies faults at the same time.
func together(faults ...injector) injector {
	return func(ctx context.Context, n node.Nodes) (lab.Undo, error) {
		undos := make([]lab.Undo, len(faults))
		var applying errgroup.Group
		for i, fault := range faults {
			applying.Go(func() (err error) {
				undos[i], err = fault(ctx, n)
				return err
			})
		}
		undoAll := func(ctx context.Context) (err error) {
			for _, undo := range undos {
				if undo != nil {
					err = errors.Join(err, undo(ctx))
				}
			}
			return err
		}
		return undoAll, applying.Wait()
	}
}

// Describe puts a finding's scope, symptom and place in a line, and the direction of loss on a cable.
func Describe(f triage.Finding) string {
	line := fmt.Sprintf("%s %s: %v", f.Scope, f.Symptom, f.Place)
	if f.Scope == triage.ScopeCable && f.Symptom == triage.Loss {
		line += ", " + string(f.Direction)
	}
	return line
}
