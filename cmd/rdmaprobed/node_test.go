package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Sections of a config.
const (
	oneRail  = "rails: [{name: r0, transport: tcp}]\n"
	twoRails = "rails: [{name: r0, transport: tcp}, {name: r1, transport: tcp}]\n"
	noDevice = "rails: [{name: r0, device: no_such_0}]\n"
	onlyPing = "probes: [{name: ping, kind: latency, op: send, wait: event, interval: 50ms}]\n"
	noProbes = "probes: []\n"
	noLimits = "limits: {bandwidth_share: 100%, cm_per_second: 1000}\n"
)

// node is a config on a loopback address of the test's own, and perhaps its daemon.
type node struct {
	*process
	t                *testing.T
	file             string
	web, control, cm string // host:port
	// wrap, if set, puts its commands inside another.
	wrap func(argv ...string) []string
}

// freeAddress is below the ports that the kernel gives to dialers.
func freeAddress(host string, from int) string {
	for {
		address := fmt.Sprintf("%s:%d", host, from+rand.N(3000))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// newNodes writes the configs of a, b and so on, which all list each other.
func newNodes(t *testing.T, count int, sections ...string) []*node {
	network, peers := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256)), "peers:\n"
	var nodes []*node
	for i := range count {
		host := fmt.Sprint(network, 1+i)
		n := &node{t: t, web: freeAddress(host, 20000), control: freeAddress(host, 23000), cm: freeAddress(host, 26000)}
		peers += fmt.Sprintf("- {name: %c, address: '%s'}\n", 'a'+i, n.control)
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		_, cmPort, _ := strings.Cut(n.cm, ":")
		own := fmt.Sprintf("control: {listen: '%s', cm_port: %s}\ndefaults: {timeout: 30s}\n", n.control, cmPort)
		n.file = writeConfig(t, own+peers+strings.Join(sections, ""))
	}
	return nodes
}

func newNode(t *testing.T, sections ...string) *node { return newNodes(t, 1, sections...)[0] }

func newPair(t *testing.T, sections ...string) (a, b *node) {
	nodes := newNodes(t, 2, sections...)
	return nodes[0], nodes[1]
}

func writeConfig(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "node.yaml")
	testkit.Check(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}

func (n *node) prepare(args ...string) *process {
	if n.wrap == nil {
		return prepare(n.t, args...)
	}
	return prepareCommand(n.t, n.wrap(append([]string{os.Args[0]}, args...)...))
}

func (n *node) daemon(flags ...string) *process {
	n.process = n.prepare(append(flags, "--config.file", n.file, "--web.listen-address", n.web)...)
	return n.process
}

// run starts the daemon and waits until it is ready.
func (n *node) run(flags ...string) *node {
	n.t.Helper()
	n.daemon(flags...).start()
	n.await("be ready", n.isReady)
	return n
}

func (n *node) isReady() bool {
	response, err := http.Get("http://" + n.web + "/-/ready")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (n *node) fetchStatus() api.Status {
	n.t.Helper()
	snapshot, err := api.Fetch(n.t.Context(), "http://"+n.web)
	testkit.Check(n.t, err)
	return snapshot
}

func (n *node) awaitLinks(count int, state probe.State) {
	n.t.Helper()
	n.await(fmt.Sprint(count, " links ", state), func() bool {
		links := n.fetchStatus().Links
		return len(links) == count && !slices.ContainsFunc(links, func(l probe.LinkStatus) bool {
			return l.State != state
		})
	})
}

func (n *node) awaitQueuePairs(count int) {
	n.t.Helper()
	n.await(fmt.Sprint(count, " queue pairs"), func() bool { return n.fetchStatus().Rails[0].QueuePairs == count })
}

func (n *node) status(flags ...string) *process {
	n.t.Helper()
	return execute(n.t, append([]string{"status", "--url", "http://" + n.web}, flags...)...)
}

func (n *node) prepareProbe(args ...string) *process {
	return n.prepare(append([]string{"probe", "--config.file", n.file}, args...)...)
}

func (n *node) probe(args ...string) *process { return n.prepareProbe(args...).start() }

// addresses are the node's ports, by the setting that chooses each.
func (n *node) addresses() map[string]string {
	return map[string]string{"--web.listen-address": n.web, "control.listen": n.control, "control.cm_port": n.cm}
}
