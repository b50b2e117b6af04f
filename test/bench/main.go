// Command bench measures rdmaprobed against its targets. It runs every
// benchmark, or those that its arguments name. A missed target is reported, and
// is no error.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/goruntime"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// benchmark prints its figures with their targets.
type benchmark struct {
	name string
	run  func(context.Context, io.Writer) error
}

// These come before the comparisons with other tools.
var benchmarks = []benchmark{
	{"null", benchNull},
	{"scale", benchScale},
	{"job", benchJob},
	{"progress", benchProgress},
	{"fleets", benchFleets},
	{"fleet-metrics", benchFleetMetrics},
	{"healthcheck", benchHealthcheck},
	{"findings", benchFindings},
	{"cables", benchCables},
	{"fabrics", benchFabrics},
	{"two-faults", benchTwoFaults},
	{"healthy", benchHealthy},
	{"overloaded", benchOverloaded},
	{"paused", benchPaused},
	{"sensitivity", benchSensitivity},
	{"false-alarms", benchFalseAlarms},
	{"history", benchHistory},
	{"power-cuts", benchPowerCuts},
	{"recovery", benchRecovery},
	{"release", benchRelease},
}

func main() {
	goruntime.Configure()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, chosen []string) error {
	if len(chosen) == 3 && chosen[0] == asSimNode {
		return serveSimNode(ctx, chosen[1], chosen[2])
	}
	if slices.Equal(chosen, []string{asRank}) {
		return runRank()
	}
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	names = slices.Concat(names, namesOf(nativeComparisons), namesOf(comparisons))
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no benchmark %q; choose from %v", name, names)
		}
	}
	if len(chosen) == 0 {
		chosen = names
	}

	for _, b := range benchmarks {
		if !slices.Contains(chosen, b.name) {
			continue
		}
		if err := b.run(ctx, os.Stdout); err != nil {
			return err
		}
	}
	if native := named(nativeComparisons, chosen); len(native) > 0 {
		if err := onThisMachine(ctx, func(m *machine) error { return runAll(ctx, native, m, os.Stdout) }); err != nil {
			return err
		}
	}
	if inGuests := named(comparisons, chosen); len(inGuests) > 0 {
		return benchComparisons(ctx, inGuests, os.Stdout)
	}
	return nil
}

// inLab lends use a fresh lab, with the daemon built as it is shipped.
func inLab(ctx context.Context, guests int, use func(node.Nodes) error) error {
	return inLabWith(ctx, lab.Options{Guests: guests}, use)
}

func inLabWith(ctx context.Context, options lab.Options, use func(node.Nodes) error) error {
	options.Progress = func(step string) { fmt.Fprintln(os.Stderr, step) }
	cluster, nodes, err := node.BuildAndBoot(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(nodes), cluster.Close())
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
