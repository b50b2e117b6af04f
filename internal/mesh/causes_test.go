package mesh

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

func TestAFaultOfAHostsNetworkIsNamedWithItsCause(t *testing.T) {
	exchange := func(nodes []*testNode) { nodes[2].host.plug("p0 eth0 y 10.0.0.3/24", "p1 eth1 x 10.1.0.3/24") }
	for name, test := range map[string]struct {
		stage             func(nodes []*testNode)
		cause             api.Cause
		summary, evidence string
	}{
		"one address on two nodes": {
			func(nodes []*testNode) { nodes[2].host.plug("p0 eth0 x 10.0.0.2/24", "p1 eth1 y 10.1.0.3/24") },
			api.DuplicateAddress, "n2 p0 and n3 p0 both have 10.0.0.2", "an address of its own",
		},
		"no routes": {
			func(nodes []*testNode) { nodes[1].host.unrouted.Store(true) },
			api.NoRoute, "n2 has no route to its peers", "n2 has no route to 10.0.0.1 from 10.0.0.2 on eth0",
		},
		"an address in the wrong subnet": {
			func(nodes []*testNode) { nodes[2].host.plug("p0 eth0 x 10.5.0.3/24", "p1 eth1 y 10.1.0.3/24") },
			api.NoRoute, "n3 p0 has no route to its peers", "n3 p0 has 10.5.0.3/24",
		},
		"exchanged cables": {
			exchange, api.Miscabled, "n3's p0 and p1 are cabled to each other's networks", "move the cables",
		},
		"exchanged cables and strict ARP": {
			func(nodes []*testNode) {
				exchange(nodes)
				for _, n := range nodes {
					n.host.strictARP = true
				}
			},
			api.Miscabled, "n3's p0 and p1 are cabled to each other's networks", "move the cables",
		},
		"only IPv6": {
			func(nodes []*testNode) { nodes[2].host.plug("p0 eth0 x fd00::3/64", "p1 eth1 y 10.1.0.3/24") },
			api.AddressFamily, "n3 p0 has no address family in common with its peers", "only fd00::3/64",
		},
		"interfaces in another namespace": {
			func(nodes []*testNode) {
				for _, port := range []string{"p0", "p1"} {
					nodes[2].host.fail(port, transport.ErrSpare.Because("%s's interface is not in this network namespace", port))
				}
			},
			api.OtherNamespace, "n3 has an interface outside its daemon's network namespace", "p0's interface is not in",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := threeNodes(t)
				test.stage(nodes)
				startAll(nodes)
				f := awaitFindings(nodes, test.summary).Findings[0]
				if f.Symptom != triage.Config || f.Cause != test.cause || !strings.Contains(strings.Join(f.Evidence, "\n"), test.evidence) {
					t.Errorf("the finding is %+v", f)
				}
			})
		})
	}
}

func TestOfTwoNodesTheOneWithoutARouteIsBlamedUntilItHasOne(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "n1", "n2")
		for i, n := range nodes {
			n.host.plug(fmt.Sprintf("p0 eth0 x 10.0.%d.1/24", i+1))
			n.host.routed.Store(true)
		}
		startAll(nodes)
		nodes[0].awaitUp(1)
		nodes[1].host.routed.Store(false)
		awaitFindings(nodes, "n2 p0 has no route to its peers")
		nodes[1].host.routed.Store(true)
		awaitFindings(nodes)
	})
}

func TestARailThatHasNeverWorkedIsToldFromOneThatHasFailed(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		setDead := func(dead bool) {
			for _, n := range nodes {
				n.host.deadPorts.Clear()
				if dead {
					n.host.deadPorts.Store("p1", true)
				}
			}
		}
		setDead(true)
		startAll(nodes)
		f := awaitFindings(nodes, "the fabric on p1 has never worked").Findings[0]
		if f.Cause != api.NeverWorked || !strings.Contains(strings.Join(f.Evidence, "\n"), `discovery: {exclude: ["p1"]}`) {
			t.Errorf("the finding is %+v", f)
		}
		setDead(false)
		awaitFindings(nodes)
		setDead(true)
		awaitFindings(nodes, "the fabric on p1 is down")
	})
}
