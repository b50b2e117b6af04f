// Package drill breaks a lab of four guests in known ways, and checks what
// triage makes of each. The end-to-end tests and the benchmarks share it.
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
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/recording"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Guests is the size of the lab.
const Guests = 4

// peers is a whole config, with two groups.
const peers = `peers: [{name: "node[1-2]", group: a}, {name: "node[3-4]", group: b}]` + "\n"

// LatencyConfig has only the default probes that run each second.
const LatencyConfig = peers + `probes:
  - {name: small, op: write, size: 64}
  - {name: large, op: read, size: 4KiB, samples: 1}
`

// probes are the default ones, with room for more keys of the small, bandwidth and cm probes.
const probes = `probes:
  - {name: small, op: write, size: 64, %s}
  - {name: large, op: read, size: 4KiB, samples: 1}
  - {name: bandwidth, kind: bandwidth, %s}
  - {name: cm, kind: cm, %s}
`

const (
	patience = 3 * time.Minute
	askEvery = 500 * time.Millisecond
	// timedFor is past the longest target for a finding.
	timedFor = 12 * time.Second
	// pollsAfterFinding gives a recording room for a judge that is a little slower.
	pollsAfterFinding = 4
)

// Drill is a lab whose daemons are asked for findings.
type Drill struct {
	Nodes node.Nodes
	// FailuresOnly leaves out the probes that run seldom, unless a fault needs them, since their
	// links are slow to recover. It also ignores the findings that rest on figures.
	FailuresOnly bool
	// WithHosts counts a shortage of CPU as a finding too.
	WithHosts bool
	// Recording, if set, gets every poll. [Drill.Save] adds what the daemons observed.
	Recording *recording.Recording

	stageBegan time.Time
}

func (d *Drill) config() string {
	switch {
	case len(d.Nodes) != Guests:
		return node.MeshConfig
	case d.FailuresOnly:
		return LatencyConfig
	default:
		return peers
	}
}

// Start runs the daemons, and waits until they are healthy.
func (d *Drill) Start(ctx context.Context) error {
	err := d.Nodes.Each(func(n *node.Node) error {
		if d.Recording != nil {
			n.Flags = recording.LogFlags
		}
		return loadFaultTools(ctx, n)
	})
	if err != nil {
		return err
	}
	if err := d.Nodes.Start(ctx, d.config()); err != nil {
		return err
	}
	d.beginStage("starting", nil)
	return d.AwaitHealthy(ctx, nil)
}

// Save writes the recording.
func (d *Drill) Save(path string) error {
	d.Recording.Daemons = nil
	for _, n := range d.Nodes {
		for _, daemon := range n.Started {
			d.Recording.AddDaemon(n.Name, daemon.Output())
		}
	}
	return d.Recording.Save(path)
}

func (d *Drill) beginStage(name string, want []string) {
	d.stageBegan = time.Now()
	if d.Recording != nil {
		d.Recording.Stages = append(d.Recording.Stages, recording.Stage{Name: name, Want: want})
	}
}

// ask diagnoses the first node's snapshot, and returns the findings as [Describe] puts them.
func (d *Drill) ask(ctx context.Context) (diagnosis triage.Diagnosis, found []string, err error) {
	snapshot, err := d.Nodes[0].Matrix(ctx, api.Query{})
	if err != nil {
		return diagnosis, nil, err
	}
	diagnosis = triage.Diagnose(snapshot)
	if d.Recording != nil {
		latest := map[string]int{}
		for _, n := range d.Nodes {
			latest[n.Name] = len(n.Started) - 1
		}
		stage := &d.Recording.Stages[len(d.Recording.Stages)-1]
		stage.Polls = append(stage.Polls, recording.NewPoll(time.Since(d.stageBegan), snapshot, latest))
	}
	for _, f := range diagnosis.Findings {
		restsOnFigures := f.Symptom == triage.Loss || f.Symptom == triage.Latency || f.Symptom == triage.Bandwidth
		if (d.WithHosts || IsOfNetwork(f)) && (!d.FailuresOnly || !restsOnFigures) {
			found = append(found, Describe(f))
		}
	}
	slices.Sort(found)
	return diagnosis, found, nil
}

// IsOfNetwork is false for a host's shortage of CPU, which the guests of a loaded machine really have.
func IsOfNetwork(f triage.Finding) bool { return f.Scope != triage.ScopeHost }

// loadFaultTools loads what faults need, which the first time takes seconds and stalls the guest.
func loadFaultTools(ctx context.Context, n *node.Node) error {
	_, err := n.Run(ctx, "modprobe -a nf_tables sch_netem sch_tbf && nft list ruleset && tc qdisc show")
	return err
}

// AwaitHealthy waits until there is no finding, and every latency link is up and has a baseline.
// Any finding on the way that is not among ending is an error.
func (d *Drill) AwaitHealthy(ctx context.Context, ending []string) error {
	wrong := d.await(ctx, nil, ending)
	return errors.Join(wrong, poll(ctx, func() error { return d.latencyLinksAreUp(ctx) }), poll(ctx, func() error {
		snapshot, err := d.Nodes[0].Matrix(ctx, api.Query{})
		for i := 0; err == nil && i < len(snapshot.Nodes); i++ {
			err = d.isSettled(snapshot.Nodes[i], snapshot.Time)
		}
		return err
	}))
}

// isSettled fails if a node has an outage so recent that it would add to the next fault's, or lacks a baseline.
func (d *Drill) isSettled(n api.Node, now time.Time) error {
	if n.Report == nil || len(n.Report.Bundles) == 0 {
		return fmt.Errorf("%s has no links: %+v", n.Name, n.Silence)
	}
	for _, b := range n.Report.Bundles {
		if !d.FailuresOnly && b.Kind == probe.Latency && b.Inside == 0 {
			return fmt.Errorf("%s has no baseline for %+v", n.Name, b)
		}
	}
	for _, e := range n.Report.Episodes {
		seldom := e.Probe == "bandwidth" || e.Probe == "cm"
		if !seldom && (e.State == api.Down || e.State == api.Absent) && e.Overlaps(now.Add(-3*time.Second), now) {
			return fmt.Errorf("%s has %+v", n.Name, e)
		}
	}
	return nil
}

func (d *Drill) latencyLinksAreUp(ctx context.Context) error {
	statuses, err := d.Nodes.Status(ctx)
	for _, status := range statuses {
		for _, link := range status.Links {
			if link.Kind == probe.Latency && link.State != probe.Up {
				return fmt.Errorf("%s has %+v", status.Node, link)
			}
		}
	}
	return err
}

// Run applies a fault, returns how long its findings took to come, and undoes it. Any other
// finding on the way there or back, except of a host, is an error.
func (d *Drill) Run(ctx context.Context, f Fault) (took time.Duration, err error) {
	if f.probes != "" {
		if err := d.reload(ctx, peers+f.probes); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, d.reload(ctx, d.config())) }()
	}
	if f.prepare != nil {
		if f.Apply, err = f.prepare(ctx, d.Nodes); err != nil {
			return 0, err
		}
	}
	d.beginStage(f.Name, f.Want)
	undo, err := f.Apply(ctx, d.Nodes)
	if err != nil {
		return 0, err
	}
	err = d.await(ctx, f.Want, f.Want)
	took = time.Since(d.stageBegan)
	for i := 0; d.Recording != nil && err == nil && i < pollsAfterFinding; i++ {
		time.Sleep(askEvery)
		err = errors.Join(err, d.await(ctx, f.Want, f.Want))
	}
	d.beginStage(Mended, f.Want)
	return took, errors.Join(err, undo(ctx), d.AwaitHealthy(ctx, f.Want))
}

// Mended names the stage after a fault, in which its findings are to end.
const Mended = "mended"

// await waits for exactly the wanted findings. It also returns the first diagnosis with one that is not allowed.
func (d *Drill) await(ctx context.Context, want, allowed []string) error {
	var wrong error
	err := poll(ctx, func() error {
		diagnosis, found, err := d.ask(ctx)
		if err != nil || slices.Equal(found, slices.Sorted(slices.Values(want))) {
			return err
		}
		if time.Since(d.stageBegan) > timedFor { // each poll takes the guests' CPUs
			time.Sleep(2 * askEvery)
		}
		mismatch := fmt.Errorf("it found %q, want %q:\n%s", found, want, Printed(diagnosis))
		if wrong == nil && slices.ContainsFunc(found, func(f string) bool { return !slices.Contains(allowed, f) }) {
			wrong = mismatch
		}
		return mismatch
	})
	return errors.Join(wrong, err)
}

func (d *Drill) reload(ctx context.Context, text string) error {
	err := d.Nodes.Each(func(n *node.Node) error {
		reloads := strings.Count(n.Daemon.Output(), "reloaded")
		if err := errors.Join(n.Configure(ctx, text), n.Daemon.Signal(ctx, syscall.SIGHUP)); err != nil {
			return err
		}
		return poll(ctx, func() error {
			if strings.Count(n.Daemon.Output(), "reloaded") == reloads {
				return errors.New(n.Name + " has not reloaded")
			}
			return nil
		})
	})
	d.beginStage("reloaded", nil)
	return errors.Join(err, d.AwaitHealthy(ctx, nil))
}

// Watch asks at an interval for a time, and counts the polls that gave exactly the wanted
// findings. The error has the first that did not.
func (d *Drill) Watch(
	ctx context.Context, name string, want []string, length, every time.Duration,
) (right, polls int, err error) {
	d.beginStage(name, want)
	for ticker := time.Tick(every); time.Since(d.stageBegan) < length && ctx.Err() == nil; <-ticker {
		diagnosis, found, failure := d.ask(ctx)
		polls++
		switch {
		case failure == nil && slices.Equal(found, slices.Sorted(slices.Values(want))):
			right++
		case err == nil:
			err = errors.Join(failure, fmt.Errorf("it found %q, want %q:\n%s", found, want, Printed(diagnosis)))
		}
	}
	return right, polls, err
}

// Printed is a diagnosis as the terminal shows it.
func Printed(d triage.Diagnosis) string {
	var text strings.Builder
	_ = view.WriteDiagnosis(&text, d, time.UTC) // a Builder takes everything
	return text.String()
}

// poll is lab.Await at a slower pace, since each check makes every guest write a report.
func poll(ctx context.Context, check func() error) error {
	return lab.Await(ctx, patience, func() error {
		err := check()
		if err != nil {
			time.Sleep(askEvery / 2)
		}
		return err
	})
}
