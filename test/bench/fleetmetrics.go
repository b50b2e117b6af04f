package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	protocol "github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	gatherCoreTarget = 0.2
	exportTarget     = 30 * time.Second
	// Each fault is put on another port once the last is exported, which is the worst moment.
	exportTrials = 4
)

func benchFleetMetrics(ctx context.Context, out io.Writer) error {
	for _, nodes := range []int{1000, 10_000} {
		if err := measureGatherer(ctx, nodes, out); err != nil {
			return err
		}
	}
	return nil
}

// servedFleet answers on loopback for simulated nodes. The first node is the measured process, and those
// that it probes are daemons on simulated ports. The rest only give their reports.
type servedFleet struct {
	*fleetsim.Fleet
	network  string
	snapshot atomic.Pointer[api.Snapshot]
	closers  []func() error
	serving  sync.WaitGroup
}

func (f *servedFleet) address(node int) string {
	return fmt.Sprintf("%s%d.%d", f.network, node/200, 1+node%200)
}

func (f *servedFleet) measuredConfig() string {
	text := fmt.Sprintf("control: {listen: %s}\nnode: %s\npeers:\n", f.address(0), fleetsim.Name(0))
	for first := 0; first < f.Nodes; first += 200 {
		text += fmt.Sprintf("- {name: 'gpu[%04d-%04d]', address: '%s%d.[1-200]'}\n", first+1, first+200, f.network, first/200)
	}
	return text
}

func (f *servedFleet) start(ctx context.Context) error {
	f.snapshot.Store(f.Snapshot())
	for node := 1; node < f.Nodes; node++ {
		if slices.Contains(f.Targets(0), node) {
			text := fmt.Sprintf(peerConfig, fleetsim.Name(node), f.address(node), fleetsim.Name(0), f.address(0))
			peer, err := startSimNode(text)
			if err != nil {
				return err
			}
			f.closers = append(f.closers, peer.close)
			continue
		}
		listener, err := net.Listen("tcp", f.address(node)+":14792")
		if err != nil {
			return err
		}
		f.closers = append(f.closers, listener.Close)
		f.serving.Go(func() { f.serveReports(ctx, listener, node) })
	}
	return nil
}

func (f *servedFleet) serveReports(ctx context.Context, listener net.Listener, node int) {
	welcome := func() (protocol.Welcome, error) { return protocol.Welcome{Node: fleetsim.Name(node)}, nil }
	report := func(context.Context, protocol.Request) protocol.Reply {
		return protocol.Reply{Report: f.snapshot.Load().Nodes[node].Report}
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		if caller, err := protocol.Accept(conn, nil); err == nil && caller.Welcome(welcome) {
			_ = caller.Serve(ctx, report) // ends when the asker hangs up
			caller.Close()
		}
	}
}

func (f *servedFleet) close() {
	for _, closeOne := range f.closers {
		_ = closeOne() // the measured node's own breaches are the ones to report
	}
	f.serving.Wait()
}

func measureGatherer(ctx context.Context, nodes int, out io.Writer) (err error) {
	f := &servedFleet{
		Fleet:   fleetsim.New(1, fleetsim.Shape{Nodes: nodes, Rails: simRails, Paths: 1}),
		network: fmt.Sprintf("127.%d.", 1+rand.N(254)),
	}
	defer f.close()
	if err := f.start(ctx); err != nil {
		return err
	}
	web := f.address(0) + ":14791"
	child := exec.CommandContext(ctx, "/proc/self/exe", asSimNode, f.measuredConfig(), web)
	// In a session of its own it shares no scheduling group with the nodes that it asks.
	child.Stderr, child.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	if err := child.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, child.Process.Signal(syscall.SIGTERM), child.Wait()) }()
	if err := awaitSteadyState(ctx, web, len(f.Targets(0))); err != nil {
		return err
	}
	idle, err := workDuring(ctx, child.Process.Pid, web, func() error {
		time.Sleep(exportTarget)
		return nil
	})
	if err != nil {
		return err
	}
	if err := awaitFleetMetric(ctx, web, "rdmaprobe_diagnosis_links"); err != nil {
		return err
	}
	var longest time.Duration
	gathering, err := workDuring(ctx, child.Process.Pid, web, func() (err error) {
		longest, err = f.longestExport(ctx, web)
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "fleet-metrics: %d nodes: %.1f%% of a core (target < %v%%) %s, and %.1f%% unscraped\n"+
		"fleet-metrics: a finding was exported within %.0f s (target ≤ %v) %s\n"+
		"fleet-metrics: its probes made %.0f attempts a second, of which %d failed or stalled; unscraped, %.0f and %d\n",
		nodes, 100*gathering.core, 100*gatherCoreTarget, verdict(gathering.core < gatherCoreTarget), 100*idle.core,
		longest.Seconds(), exportTarget, verdict(longest <= exportTarget),
		gathering.attemptRate, gathering.bad, idle.attemptRate, idle.bad)
	return err
}

func (f *servedFleet) longestExport(ctx context.Context, web string) (longest time.Duration, err error) {
	for trial := range exportTrials {
		node := f.Nodes / 2
		for slices.Contains(f.Targets(0), node) {
			node++
		}
		f.Faults = []fleetsim.Fault{{Scope: triage.ScopeRail, Symptom: triage.Down, Node: node, Rail: trial, Age: time.Minute}}
		f.snapshot.Store(f.Snapshot())
		began := time.Now()
		if err := awaitFleetMetric(ctx, web, fmt.Sprintf(`place="%s %s"`, fleetsim.Name(node), fleetsim.RailName(trial))); err != nil {
			return 0, err
		}
		longest = max(longest, time.Since(began))
	}
	return longest, nil
}

func awaitFleetMetric(ctx context.Context, web, text string) error {
	return lab.Await(ctx, 3*time.Minute, func() error {
		time.Sleep(time.Second / 2)
		var body bytes.Buffer
		if err := scrape(ctx, "http://"+web+"/metrics/fleet", &body); err != nil {
			return err
		}
		if !strings.Contains(body.String(), text) {
			return fmt.Errorf("/metrics/fleet lacks %s:\n%.3000s", text, &body)
		}
		return nil
	})
}

// work is what a daemon did in a time.
type work struct {
	core, attemptRate float64
	bad               uint64
}

func workDuring(ctx context.Context, pid int, web string, do func() error) (work, error) {
	var errs []error
	read := func() (cpu time.Duration, attempts, bad uint64) {
		status, err := api.Fetch(ctx, web)
		for _, link := range status.Links {
			attempts += link.Attempts
			bad += link.Failures + link.Stalls
		}
		cpu, cpuErr := cpuTime(pid)
		errs = append(errs, err, cpuErr)
		return cpu, attempts, bad
	}
	cpuBefore, attemptsBefore, badBefore := read()
	began := time.Now()
	errs = append(errs, do())
	cpu, attempts, bad := read()
	elapsed := time.Since(began).Seconds()
	return work{(cpu - cpuBefore).Seconds() / elapsed, float64(attempts-attemptsBefore) / elapsed, bad - badBefore},
		errors.Join(errs...)
}
