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
	// Seldom marks one that only the probes which run seldom can see.
	Seldom bool
	// probes replace the default ones meanwhile.
	probes string
	Apply  injector
}

// Reloads reports whether the daemons need other probes for the fault, which makes it take twice as long.
func (f Fault) Reloads() bool { return f.probes != "" }

// Failures are the faults that make probes fail, and are found every time. No fault
// touches node1's daemon, which is the one that is asked. They are spread over the
// links, since a link that fails three times in a minute is a finding of its own.
var Failures = []Fault{
	{Name: "a rail black-holed", Want: []string{"rail down: node2 rxe0"}, Apply: drop(2, 0, "")},
	{
		Name:  "large packets dropped",
		Want:  []string{"rail large_only: node1 rxe1"},
		Apply: drop(1, 1, "meta length > 1000"),
	},
	{Name: "one pair cut", Want: []string{"pair down: the pair node3 and node4"}, Apply: cutPair},
	{
		Name:   "one path of four cut",
		Want:   []string{"path down: path 2 between node1 and node4 on rxe1"},
		probes: fmt.Sprintf(probes, "paths: 4, samples: 1", "", ""),
		Apply:  cutPath,
	},
	{Name: "one group's rail cut from the other group", Want: []string{"group down: group a on rxe1"}, Apply: cutGroup},
	{Name: "a daemon killed", Want: []string{"daemon down: the daemon on node3"}, Apply: killDaemon},
	{
		Name:   "rdma_cm alone blocked",
		Want:   []string{"rail cm: node3 rxe0"},
		Seldom: true,
		probes: fmt.Sprintf(probes, "", "", "interval: 5s"),
		Apply:  drop(3, 0, "@th,104,24 1"), // rdma_cm's packets go to queue pair 1
	},
	{Name: "a node powered off", Want: []string{"node down: node2"}, Apply: cutPower},
}

// Degradations are the faults that only change figures. They are not far above
// the lab's own noise, so their findings are not right every time.
var Degradations = []Fault{
	{Name: "a rail 20 ms slower", Want: []string{"rail latency: node3 rxe1"}, Apply: delay(3, 1, 20*time.Millisecond)},
	{
		Name:  "two unrelated faults at once",
		Want:  []string{"rail down: node1 rxe1", "rail latency: node4 rxe0"},
		Apply: together(drop(1, 1, ""), delay(4, 0, 30*time.Millisecond)),
	},
	{
		Name:   "a rail at a quarter of its bandwidth",
		Want:   []string{"rail bandwidth: node2 rxe1"},
		Seldom: true,
		probes: fmt.Sprintf(probes, "", "interval: 30s", ""),
		Apply:  throttle,
	},
	{Name: "a rail with 5% loss", Want: []string{"rail loss: node3 rxe0"}, Apply: losePackets},
}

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

func losePackets(ctx context.Context, n node.Nodes) (lab.Undo, error) { return n[2].Lose(ctx, 0, 5) }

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

func throttle(ctx context.Context, n node.Nodes) (lab.Undo, error) {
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
	return n[1].Limit(ctx, 1, int64(rates[1]*8/4))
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

// Describe puts a finding's scope, symptom and place in a line.
func Describe(f triage.Finding) string { return fmt.Sprintf("%s %s: %v", f.Scope, f.Symptom, f.Place) }
