// Package drill breaks a lab of four guests in known ways, and checks what
// triage makes of each. Its tests and the benchmarks share it.
package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Guests is the size of the lab.
const Guests = 4

// The config is the default one, with two groups.
const config = `peers: [{name: "node[1-2]", group: a}, {name: "node[3-4]", group: b}]` + "\n"

// probes are the default ones, with room for more keys of the small, bandwidth and cm probes.
const probes = `probes:
  - {name: small, op: write, size: 64, %s}
  - {name: large, op: read, size: 4KiB, samples: 1}
  - {name: bandwidth, kind: bandwidth, %s}
  - {name: cm, kind: cm, %s}
`

const (
	patience = 2 * time.Minute
	askEvery = 500 * time.Millisecond
)

// Start runs the daemons, and waits until the latency links know their usual level.
func Start(ctx context.Context, nodes node.Nodes) error {
	if err := nodes.Each(func(n *node.Node) error { return warm(ctx, n) }); err != nil {
		return err
	}
	if err := nodes.Start(ctx, config); err != nil {
		return err
	}
	return AwaitCalm(ctx, nodes)
}

// warm loads what faults need, which the first time takes seconds and stalls the guest.
func warm(ctx context.Context, n *node.Node) error {
	_, err := n.Run(ctx, "modprobe -a nf_tables sch_netem sch_tbf && nft list ruleset && tc qdisc show")
	return err
}

// AwaitCalm waits until no latency link has an episode that would color the next fault.
func AwaitCalm(ctx context.Context, nodes node.Nodes) error {
	return poll(ctx, func() (bool, error) {
		snapshot, err := nodes[0].Matrix(ctx, api.Query{})
		if err != nil {
			return false, err
		}
		if found := fabricFindings(triage.Diagnose(snapshot)); len(found) > 0 {
			return false, fmt.Errorf("it still finds %q", found)
		}
		for _, n := range snapshot.Nodes {
			if n.Report == nil || len(n.Report.Bundles) == 0 {
				return false, fmt.Errorf("%s has no links: %+v", n.Name, n.Silence)
			}
			if i := slices.IndexFunc(n.Report.Bundles, func(b api.Bundle) bool { return b.Kind == probe.Latency && b.Inside*b.Across == 0 }); i >= 0 {
				return false, fmt.Errorf("%s has no usual level for %+v", n.Name, n.Report.Bundles[i])
			}
			if i := slices.IndexFunc(n.Report.Episodes, func(e api.Episode) bool { return isStir(e, snapshot.Time) }); i >= 0 {
				return false, fmt.Errorf("%s has %+v", n.Name, n.Report.Episodes[i])
			}
		}
		return true, nil
	})
}

// OutwaitPast lets the stalls and outages of earlier faults age, so that they do not add
// up to loss or to a flap. It gives up once they must have: the lab has stalls of its own.
func OutwaitPast(ctx context.Context, nodes node.Nodes) {
	ctx, cancel := context.WithTimeout(ctx, api.Lookback)
	defer cancel()
	_ = poll(ctx, func() (bool, error) {
		snapshot, err := nodes[0].Matrix(ctx, api.Query{})
		if err != nil {
			return false, err
		}
		return !pastCounts(snapshot), errors.New("earlier faults still count")
	})
}

func pastCounts(snapshot *api.Snapshot) bool {
	const fewStalls = 3
	stalls := 0
	for _, n := range snapshot.Nodes {
		failed := map[api.Subject]bool{}
		for i := 0; n.Report != nil && i < len(n.Report.Episodes); i++ {
			switch e := n.Report.Episodes[i]; {
			case e.State == api.Lossy && snapshot.Time.Sub(e.Ended) < api.LossWindow:
				stalls += e.Count
			case e.State == api.Down && failed[e.Subject]:
				return true
			case e.State == api.Down:
				failed[e.Subject] = true
			}
		}
	}
	return stalls > fewStalls
}

func isStir(e api.Episode, now time.Time) bool {
	recent := e.Open() || now.Sub(e.Ended) < 3*time.Second
	return recent && (e.State == api.Down || e.State == api.Absent || e.State == api.Unclear && e.Open()) && e.Probe != "bandwidth" && e.Probe != "cm"
}

// Run applies a fault, returns how long its findings took to come, and mends it.
// Any other finding on the way, except of a host, is an error.
func (f Fault) Run(ctx context.Context, nodes node.Nodes) (took time.Duration, err error) {
	if f.probes != "" {
		if err := reload(ctx, nodes, config+f.probes); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, reload(ctx, nodes, config)) }()
	}
	began := time.Now()
	undo, err := f.Apply(ctx, nodes)
	if err != nil {
		return 0, err
	}
	var last triage.Diagnosis
	var wrong error
	err = poll(ctx, func() (bool, error) {
		var err error
		if last, err = nodes[0].Diagnose(ctx, api.Query{}); err != nil {
			return false, err
		}
		found := fabricFindings(last)
		if slices.ContainsFunc(found, func(finding string) bool { return !slices.Contains(f.Want, finding) }) {
			wrong = fmt.Errorf("it wrongly found %q", found)
			return true, nil
		}
		return slices.Equal(found, f.Want), fmt.Errorf("it found %q", found)
	})
	took = time.Since(began)
	if err = errors.Join(err, wrong); err != nil {
		err = fmt.Errorf("after %v: %w\n%s", took, err, Printed(last))
	}
	return took, errors.Join(err, undo(ctx), AwaitCalm(ctx, nodes))
}

func reload(ctx context.Context, nodes node.Nodes, text string) error {
	err := nodes.Each(func(n *node.Node) error {
		reloads := strings.Count(n.Daemon.Output(), "reloaded")
		return errors.Join(n.Configure(ctx, text), n.Daemon.Signal(ctx, syscall.SIGHUP), poll(ctx, func() (bool, error) {
			return strings.Count(n.Daemon.Output(), "reloaded") > reloads, errors.New(n.Name + " has not reloaded")
		}))
	})
	return errors.Join(err, AwaitCalm(ctx, nodes))
}

// Watch asks for as long as it is told, and returns the first diagnosis with a
// finding that is not of a host.
func Watch(ctx context.Context, nodes node.Nodes, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(askEvery) {
		diagnosis, err := nodes[0].Diagnose(ctx, api.Query{})
		if err != nil {
			return err
		}
		if len(fabricFindings(diagnosis)) > 0 {
			return errors.New(Printed(diagnosis))
		}
	}
	return nil
}

// fabricFindings leaves out hosts: the guests of a loaded machine are truly short of CPU.
func fabricFindings(d triage.Diagnosis) (found []string) {
	for _, finding := range d.Findings {
		if finding.Scope != triage.ScopeHost {
			found = append(found, Describe(finding))
		}
	}
	return found
}

// Printed is a diagnosis as the terminal shows it.
func Printed(d triage.Diagnosis) string {
	var text strings.Builder
	_ = d.Print(&text, time.UTC) // a Builder takes everything
	return text.String()
}

// poll ends when check is done. Its error is what to report if that never happens.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	return lab.Await(ctx, patience, func() error {
		done, err := check()
		if done {
			return nil
		}
		time.Sleep(askEvery / 2)
		return err
	})
}
