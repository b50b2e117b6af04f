package mesh

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is reached only by a test that fails.
const patience = 45 * time.Second

// Sections of a config.
const (
	oneRail   = "rails: [{name: r0, transport: tcp}]\n"
	twoRails  = "rails: [{name: r0, transport: tcp}, {name: r1, transport: tcp}]\n"
	noLimits  = "limits: {bandwidth_share: 100%, cm_per_second: 1000}\n"
	noProbes  = "probes: []\n"
	ping      = "- {name: ping, kind: latency, op: send, samples: 2, wait: event, interval: 50ms}\n"
	bulk      = "- {name: bulk, kind: bandwidth, op: send, size: 16KiB, bytes: 64KiB, max_duration: 30s, interval: 200ms}\n"
	setup     = "- {name: setup, kind: cm, interval: 200ms}\n"
	onlyPing  = "probes:\n" + ping
	allProbes = "probes:\n" + ping + bulk + setup
)

// node is one member of a cluster on a loopback network of the test's own.
type node struct {
	*Mesh // nil while it does not run

	t       *testing.T
	name    string
	address netip.AddrPort            // of control; the next port is cm_port
	peers   map[string]netip.AddrPort // as its config lists them
	host    *fakeHost
	keyring *control.Keyring
	results *results // since its last start
}

func newNodes(t *testing.T, names ...string) []*node {
	t.Helper()
	network := [4]byte{127, byte(1 + rand.N(254)), byte(rand.N(256))}
	var nodes []*node
	for i, name := range names {
		network[3] = byte(1 + i)
		address := freePorts(netip.AddrFrom4(network))
		n := &node{t: t, name: name, address: address, peers: map[string]netip.AddrPort{}}
		n.host = newFakeHost(&rails.Host{Source: address.Addr(), CMPort: address.Port() + 1})
		t.Cleanup(n.stop)
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		for _, other := range nodes {
			n.peers[other.name] = other.address
		}
	}
	return nodes
}

func newPair(t *testing.T) (a, b *node) {
	nodes := newNodes(t, "a", "b")
	return nodes[0], nodes[1]
}

// freePorts finds two in a row, below those that the kernel gives to dialers.
func freePorts(host netip.Addr) netip.AddrPort {
	free := func(port uint16) bool {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(host, port).String())
		return err == nil && listener.Close() == nil
	}
	for {
		if port := 20000 + rand.N[uint16](10000); free(port) && free(port+1) {
			return netip.AddrPortFrom(host, port)
		}
	}
}

func (n *node) options(sections ...string) Options {
	n.t.Helper()
	text := fmt.Sprintf("node: %s\ncontrol: {listen: '%v', cm_port: %d}\ndefaults: {timeout: 30s}\npeers:\n", n.name, n.address, n.address.Port()+1)
	for name, address := range n.peers {
		text += fmt.Sprintf("- {name: %s, address: '%v'}\n", name, address)
	}
	cfg, err := config.Parse("test.yaml", []byte(text+strings.Join(sections, "")))
	if err != nil {
		n.t.Fatal(err)
	}
	n.results = &results{}
	return Options{Config: cfg, Keyring: n.keyring, Self: cfg.Identify("", nil, nil), Source: n.address.Addr(), Host: n.host, Recorder: exporter.New(exporter.Options{}), onResult: n.results.record, Log: zap.NewNop()}
}

func (n *node) start(sections ...string) {
	n.t.Helper()
	var err error
	if n.Mesh, err = Start(n.options(sections...)); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) stop() { n.halt((*Mesh).Stop) }

// crash ends the node without a goodbye.
func (n *node) crash() {
	n.halt(func(m *Mesh) {
		m.end()
		m.workers.Wait()
	})
}

// halt also checks, for every test, that the node has let go of everything.
func (n *node) halt(how func(*Mesh)) {
	m := n.Mesh
	if m == nil {
		return
	}
	n.Mesh = nil
	how(m)
	for _, r := range m.rails {
		if r.queuePairs != 0 || r.servedSize != 0 || r.connecting != 0 {
			n.t.Errorf("%s's %s is left with %d queue pairs, %d bytes and %d connects", n.name, r.Name, r.queuePairs, r.servedSize, r.connecting)
		}
	}
	if open := n.host.open.Load(); open != 0 {
		n.t.Errorf("%s has left %d endpoints open", n.name, open)
	}
}

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("%s waited in vain for %s: %+v", n.name, what, n.Snapshot())
		}
	}
}

// links returns those that have every word as their probe, peer or local rail.
func (n *node) links(words ...string) []probe.LinkStatus {
	return slices.DeleteFunc(n.Snapshot().Links, func(l probe.LinkStatus) bool {
		return slices.ContainsFunc(words, func(word string) bool { return word != l.Probe && word != l.Dst && word != l.SrcRail })
	})
}

func (n *node) awaitLinks(count int, state probe.State, reason probe.Reason, words ...string) {
	n.t.Helper()
	n.await(fmt.Sprintf("%d links %q to be %s %s", count, words, state, reason), func() bool {
		links := n.links(words...)
		return len(links) == count && !slices.ContainsFunc(links, func(l probe.LinkStatus) bool { return l.State != state || l.Reason != reason })
	})
}

func (n *node) awaitUp(count int, words ...string) {
	n.t.Helper()
	n.awaitLinks(count, probe.Up, "", words...)
}

// awaitMore waits until a counter of each link has grown by more.
func (n *node) awaitMore(counter func(probe.LinkStatus) uint64, more uint64, words ...string) {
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

func (n *node) total(counter func(probe.LinkStatus) uint64, words ...string) (sum uint64) {
	for _, l := range n.links(words...) {
		sum += counter(l)
	}
	return sum
}

func (n *node) expect(what string, counter func(probe.LinkStatus) uint64, want uint64, words ...string) {
	n.t.Helper()
	if got := n.total(counter, words...); got != want {
		n.t.Errorf("%s's links %q have %d %s, want %d: %+v", n.name, words, got, what, want, n.links(words...))
	}
}

func (n *node) awaitQueuePairs(count int) {
	n.t.Helper()
	n.await(fmt.Sprint(count, " queue pairs"), func() bool { return n.Snapshot().Rails[0].QueuePairs == count })
}

func attempts(l probe.LinkStatus) uint64  { return l.Attempts }
func successes(l probe.LinkStatus) uint64 { return l.Attempts - l.Failures }
func failures(l probe.LinkStatus) uint64  { return l.Failures }
func skips(l probe.LinkStatus) uint64     { return l.Skips }
func connects(l probe.LinkStatus) uint64  { return l.Connects }
