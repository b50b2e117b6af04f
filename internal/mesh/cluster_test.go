package mesh

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// patience, in virtual time, is reached only by a test that fails.
const patience = 45 * time.Second

// Sections of a config.
const (
	oneRail   = "rails: [{name: r0, transport: tcp}]\n"
	twoRails  = "rails: [{name: r0, transport: tcp}, {name: r1, transport: tcp}]\n"
	noLimits  = "limits: {bandwidth_share: 100%, cm_per_second: 1000}\n"
	noProbes  = "probes: []\n"
	ping      = "- {name: ping, kind: latency, op: send, samples: 2, wait: event, interval: 50ms}\n"
	bulk      = "- {name: bulk, kind: bandwidth, op: send, size: 16KiB, bytes: 64KiB, interval: 200ms}\n"
	setup     = "- {name: setup, kind: cm, interval: 200ms}\n"
	onlyPing  = "probes:\n" + ping
	allProbes = "probes:\n" + ping + bulk + setup
)

// inVirtualTime runs a test whose nodes, network and ports all wait on a virtual clock.
// It also fails the test if any goroutine outlives the nodes.
func inVirtualTime(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// testNode is one member of a cluster on a network and a fabric of the test's own.
type testNode struct {
	*Mesh // nil while it does not run

	t       *testing.T
	name    string
	address netip.Addr
	peers   map[string]string // their hosts, as its config lists them
	network *network
	host    *fakeHost
	keyring *control.Keyring
	clock   Clock
	disk    store.Disk
	logs    *observer.ObservedLogs // since its last start
}

const controlPort = 14792

func newNodes(t *testing.T, names ...string) []*testNode {
	network, responders := newNetwork(), new(sync.Map)
	var nodes []*testNode
	for i, name := range names {
		address := netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + i)})
		n := &testNode{t: t, name: name, address: address, peers: map[string]string{}, network: network}
		n.host = &fakeHost{address: address, responders: responders, openErr: map[string]error{}, ports: map[string]*fakePort{}}
		t.Cleanup(n.stop)
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		for _, other := range nodes {
			n.peers[other.name] = other.address.String()
			n.host.neighbours = append(n.host.neighbours, other.host)
		}
	}
	return nodes
}

func newPair(t *testing.T) (a, b *testNode) {
	nodes := newNodes(t, "a", "b")
	return nodes[0], nodes[1]
}

func (n *testNode) config(sections ...string) *config.Config {
	n.t.Helper()
	text := fmt.Sprintf("node: %s\ncontrol: {listen: '%v:%d'}\npeers:\n", n.name, n.address, controlPort)
	for name, host := range n.peers {
		text += fmt.Sprintf("- {name: %s, address: '%s'}\n", name, host)
	}
	cfg, err := config.Parse("test.yaml", []byte(text+strings.Join(sections, "")))
	testkit.Check(n.t, err)
	return cfg
}

func (n *testNode) tryStart(sections ...string) (err error) {
	cfg := n.config(sections...)
	self := cfg.Identify("", nil, nil)
	var core zapcore.Core
	core, n.logs = observer.New(zap.DebugLevel)
	n.Mesh, err = Start(Options{
		Config: cfg, Keyring: n.keyring, Self: self, Source: n.address, Host: n.host, Network: n.network, Clock: n.clock,
		Metrics: exporter.New(plan.ExporterOptions(cfg.Metrics, self.Name, self.Group)), Log: zap.New(core), Disk: n.disk,
	})
	return err
}

func (n *testNode) start(sections ...string) {
	n.t.Helper()
	testkit.Check(n.t, n.tryStart(sections...))
}

func (n *testNode) stop() { n.halt((*Mesh).Stop) }

// crash ends the node without a goodbye.
func (n *testNode) crash() {
	n.halt(func(m *Mesh) {
		m.cancel()
		m.workers.Wait()
		m.prober.history.store.Close()
	})
}

// halt also checks, for every test, that the node has closed its ports.
func (n *testNode) halt(how func(*Mesh)) {
	m := n.Mesh
	if m == nil {
		return
	}
	n.Mesh = nil
	how(m)
	if open := n.host.openPorts.Load(); open != 0 {
		n.t.Errorf("%s has left %d ports open", n.name, open)
	}
}

func (n *testNode) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("%s waited in vain for %s: %+v", n.name, what, n.Status())
		}
	}
}

// metric sums the counters or gauges, or the histograms' sums, of a family. Each has all the label values.
func (n *testNode) metric(name string, values ...string) (sum float64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(n.metrics)
	for _, family := range testkit.Must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			lacks := func(value string) bool {
				return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
			}
			if family.GetName() == name && !slices.ContainsFunc(values, lacks) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
	}
	return sum
}

// links returns those that have every word as their probe, peer or local rail.
func (n *testNode) links(words ...string) []probe.LinkStatus {
	return slices.DeleteFunc(n.Status().Links, func(l probe.LinkStatus) bool {
		return slices.ContainsFunc(words, func(word string) bool { return word != l.Probe && word != l.Dst && word != l.SrcRail })
	})
}

func (n *testNode) awaitLinks(count int, state probe.State, reason probe.Reason, words ...string) {
	n.t.Helper()
	n.await(fmt.Sprintf("%d links %q to be %s %s", count, words, state, reason), func() bool {
		links := n.links(words...)
		return len(links) == count && !slices.ContainsFunc(links, func(l probe.LinkStatus) bool { return l.State != state || l.Reason != reason })
	})
}

func (n *testNode) awaitUp(count int, words ...string) {
	n.t.Helper()
	n.awaitLinks(count, probe.Up, "", words...)
}

// awaitMore waits until a counter of each link has grown by more.
func (n *testNode) awaitMore(counter func(probe.LinkStatus) uint64, more uint64, words ...string) {
	n.t.Helper()
	before := map[probe.LinkID]uint64{}
	for _, l := range n.links(words...) {
		before[l.LinkID] = counter(l)
	}
	if len(before) == 0 {
		n.t.Fatalf("%s has no links %q", n.name, words)
	}
	n.await(fmt.Sprintf("links %q to count %d more", words, more), func() bool {
		return !slices.ContainsFunc(n.links(words...), func(l probe.LinkStatus) bool { return counter(l) < before[l.LinkID]+more })
	})
}

func (n *testNode) total(counter func(probe.LinkStatus) uint64, words ...string) (sum uint64) {
	for _, l := range n.links(words...) {
		sum += counter(l)
	}
	return sum
}

func (n *testNode) expect(what string, counter func(probe.LinkStatus) uint64, want uint64, words ...string) {
	n.t.Helper()
	if got := n.total(counter, words...); got != want {
		n.t.Errorf("%s's links %q have %d %s, want %d: %+v", n.name, words, got, what, want, n.links(words...))
	}
}

func (n *testNode) awaitQueuePairs(count int) {
	n.t.Helper()
	n.await(fmt.Sprint(count, " queue pairs"), func() bool { return n.Status().Rails[0].QueuePairs == count })
}

func attempts(l probe.LinkStatus) uint64  { return l.Attempts }
func successes(l probe.LinkStatus) uint64 { return l.Attempts - l.Failures }
func failures(l probe.LinkStatus) uint64  { return l.Failures }
func skips(l probe.LinkStatus) uint64     { return l.Skips }
func connects(l probe.LinkStatus) uint64  { return l.Connects }
