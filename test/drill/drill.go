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
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Guests is the size of the lab.
const Guests = 4

// peers is a whole config, with two groups.
const peers = `peers: [{name: "node[1-2]", group: a}, {name: "node[3-4]", group: b}]` + "\n"

// latencyProbes are the default ones that run each second.
const latencyProbes = `probes:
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
	patience = 2 * time.Minute
	askEvery = 500 * time.Millisecond
)

// Drill is a lab whose daemons are asked for findings.
type Drill struct {
	Nodes node.Nodes
	// FailuresOnly ignores findings of loss, latency and bandwidth, which a busy machine
	// under the lab can cause. It also leaves out the probes that run seldom, unless a
	// fault needs them, since their links are slow to recover.
	FailuresOnly bool
}

func (d Drill) config() string {
	if d.FailuresOnly {
		return peers + latencyProbes
	}
	return peers
}

// Start runs the daemons, and waits until they are healthy.
func (d Drill) Start(ctx context.Context) error {
	if err := d.Nodes.Each(func(n *node.Node) error { return loadFaultTools(ctx, n) }); err != nil {
		return err
	}
	if err := d.Nodes.Start(ctx, d.config()); err != nil {
		return err
	}
	return d.AwaitHealthy(ctx)
}

// loadFaultTools loads what faults need, which the first time takes seconds and stalls the guest.
func loadFaultTools(ctx context.Context, n *node.Node) error {
	_, err := n.Run(ctx, "modprobe -a nf_tables sch_netem sch_tbf && nft list ruleset && tc qdisc show")
	return err
}

// AwaitHealthy waits until there is no finding, and no outage that would add to the next fault's.
func (d Drill) AwaitHealthy(ctx context.Context) error {
	return poll(ctx, func() error {
		snapshot, err := d.Nodes[0].Matrix(ctx, api.Query{})
		if err != nil {
			return err
		}
		if found := d.findings(triage.Diagnose(snapshot)); len(found) > 0 {
			return fmt.Errorf("it still finds %q", found)
		}
		for _, n := range snapshot.Nodes {
			if n.Report == nil || len(n.Report.Bundles) == 0 {
				return fmt.Errorf("%s has no links: %+v", n.Name, n.Silence)
			}
			for _, b := range n.Report.Bundles {
				if !d.FailuresOnly && b.Kind == probe.Latency && (b.Inside == 0 || b.Across == 0) {
					return fmt.Errorf("%s has no baseline for %+v", n.Name, b)
				}
			}
			for _, e := range n.Report.Episodes {
				if d.delaysNextFault(e, snapshot.Time) {
					return fmt.Errorf("%s has %+v", n.Name, e)
				}
			}
		}
		return d.latencyLinksAreUp(ctx)
	})
}

func (d Drill) latencyLinksAreUp(ctx context.Context) error {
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

// delaysNextFault reports whether an episode is a recent outage of a latency link, or shows that it has no figure.
func (d Drill) delaysNextFault(e api.Episode, now time.Time) bool {
	switch {
	case e.Probe == "bandwidth" || e.Probe == "cm":
		return false
	case e.State == api.Down || e.State == api.Absent:
		return e.Open() || now.Sub(e.Ended) < 3*time.Second
	default:
		return !d.FailuresOnly && e.State == api.Unclear && e.Open()
	}
}

// AwaitAged lets the stalls and outages of earlier faults age, so that they do not add up to
// loss or to a flap. It stops waiting once they must have, since the lab has stalls of its own.
func (d Drill) AwaitAged(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, api.Lookback)
	defer cancel()
	_ = poll(ctx, func() error {
		snapshot, err := d.Nodes[0].Matrix(ctx, api.Query{})
		if err == nil && earlierFaultsCount(snapshot) {
			err = errors.New("earlier faults still count")
		}
		return err
	})
}

func earlierFaultsCount(snapshot *api.Snapshot) bool {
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

// Run applies a fault, returns how long its findings took to come, and undoes it.
// Any other finding on the way, except of a host, is an error.
func (d Drill) Run(ctx context.Context, f Fault) (took time.Duration, err error) {
	if f.probes != "" {
		if err := d.reload(ctx, peers+f.probes); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, d.reload(ctx, d.config())) }()
	}
	began := time.Now()
	undo, err := f.Apply(ctx, d.Nodes)
	if err != nil {
		return 0, err
	}
	err = d.awaitFindings(ctx, f.Want)
	took = time.Since(began)
	return took, errors.Join(err, undo(ctx), d.AwaitHealthy(ctx))
}

// awaitFindings fails at the first finding that is not wanted.
func (d Drill) awaitFindings(ctx context.Context, want []string) error {
	var wrong error
	err := poll(ctx, func() error {
		diagnosis, err := d.Nodes[0].Diagnose(ctx, api.Query{})
		if err != nil {
			return err
		}
		found := d.findings(diagnosis)
		if slices.Equal(found, want) {
			return nil
		}
		mismatch := fmt.Errorf("it found %q, want %q:\n%s", found, want, Printed(diagnosis))
		if slices.ContainsFunc(found, func(finding string) bool { return !slices.Contains(want, finding) }) {
			wrong = mismatch
			return nil
		}
		return mismatch
	})
	return errors.Join(err, wrong)
}

func (d Drill) reload(ctx context.Context, text string) error {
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
	return errors.Join(err, d.AwaitHealthy(ctx))
}

// Watch asks for as long as it is told, and returns the first diagnosis with a
// finding that is not of a host.
func (d Drill) Watch(ctx context.Context, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(askEvery) {
		diagnosis, err := d.Nodes[0].Diagnose(ctx, api.Query{})
		if err != nil {
			return err
		}
		if len(d.findings(diagnosis)) > 0 {
			return errors.New(Printed(diagnosis))
		}
	}
	return nil
}

// WatchHogs starves node3 of CPU. That must be found, and for length nothing may be found on the fabric.
func (d Drill) WatchHogs(ctx context.Context, length time.Duration) (err error) {
	hogged := d.Nodes[2]
	if err := hogged.GiveWay(); err != nil {
		return err
	}
	undo, err := hogged.Hog(ctx, 4)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, undo(ctx)) }()
	if err := d.Watch(ctx, length); err != nil {
		return err
	}
	diagnosis, err := d.Nodes[0].Diagnose(ctx, api.Query{})
	isHog := func(f triage.Finding) bool { return Describe(f) == "host cpu: "+hogged.Name }
	if err == nil && !slices.ContainsFunc(diagnosis.Findings, isHog) {
		err = fmt.Errorf("%s is not found short of CPU:\n%s", hogged.Name, Printed(diagnosis))
	}
	return err
}

// findings leaves out hosts, since the guests of a loaded machine really are short of CPU.
func (d Drill) findings(diagnosis triage.Diagnosis) (found []string) {
	for _, f := range diagnosis.Findings {
		restsOnFigures := f.Symptom == triage.Loss || f.Symptom == triage.Latency || f.Symptom == triage.Bandwidth
		if f.Scope == triage.ScopeHost || d.FailuresOnly && restsOnFigures {
			continue
		}
		found = append(found, Describe(f))
	}
	return found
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
