package mesh

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// threeNodes have p0 on the network x and p1 on y, each with a subnet. They have yet to start.
func threeNodes(t *testing.T) []*testNode {
	nodes := newNodes(t, "n1", "n2", "n3")
	for i, n := range nodes {
		n.host.plug(fmt.Sprintf("p0 eth0 x 10.0.0.%d/24", i+1), fmt.Sprintf("p1 eth1 y 10.1.0.%d/24", i+1))
	}
	return nodes
}

func startAll(nodes []*testNode) {
	for _, n := range nodes {
		n.start(onlyPing)
	}
}

// awaitPairs waits until a node's links are up, and are those wanted, as in "p0>n2:p1".
func (n *testNode) awaitPairs(want string) {
	n.t.Helper()
	n.await("the pairs "+want, func() bool {
		var got []string
		for _, l := range n.links() {
			if l.State != probe.Up {
				return false
			}
			got = append(got, l.SrcRail+">"+l.Dst+":"+l.DstRail)
		}
		slices.Sort(got)
		return strings.Join(got, " ") == want
	})
}

func TestPortsPairByTheirNetworkWhateverTheirNames(t *testing.T) {
	for name, test := range map[string]struct {
		// In the addresses on x and y, %d is the node's number.
		x, y   string
		routed bool
	}{
		"a subnet each":           {x: "10.0.0.%d/24", y: "10.1.0.%d/24"},
		"one subnet on both":      {x: "10.0.0.%d/24", y: "10.0.0.1%d/24"},
		"link-local addresses":    {x: "169.254.0.%d/16", y: "169.254.1.%d/16"},
		"a subnet for every port": {x: "10.0.%d.1/24", y: "10.1.%d.1/24", routed: true},
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := newNodes(t, "n1", "n2", "n3")
				for i, n := range nodes {
					x, y := " x "+fmt.Sprintf(test.x, i+1), " y "+fmt.Sprintf(test.y, i+1)
					if n.name == "n3" {
						x, y = y, x
					}
					n.host.plug("p0 eth0"+x, "p1 eth1"+y)
					n.host.routed.Store(test.routed)
				}
				startAll(nodes)
				nodes[0].awaitPairs("p0>n2:p0 p0>n3:p1 p1>n2:p1 p1>n3:p0")
				nodes[1].awaitPairs("p0>n1:p0 p0>n3:p1 p1>n1:p1 p1>n3:p0")
				nodes[2].awaitPairs("p0>n1:p1 p0>n2:p1 p1>n1:p0 p1>n2:p0")
				neverFailed(nodes...)

				nodes[2].host.deadPorts.Store("p1", true)
				awaitFindings(nodes, "n3 p1 is down")
				nodes[0].host.deadPorts.Store("p0", true)
				nodes[1].host.deadPorts.Store("p0", true)
				awaitFindings(nodes, "the fabric on p0 is down")
			})
		})
	}
}

func TestAnExtraPortIsListedAndFailsNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		nodes[2].host.plug("p0 mgmt z 10.9.0.3/24", "p1 eth0 x 10.0.0.3/24", "p2 eth1 y 10.1.0.3/24")
		startAll(nodes)
		nodes[0].awaitPairs("p0>n2:p0 p0>n3:p1 p1>n2:p1 p1>n3:p2")
		nodes[2].awaitPairs("p1>n1:p0 p1>n2:p0 p2>n1:p1 p2>n2:p1")
		neverFailed(nodes...)
		d := awaitFindings(nodes)
		blind := strings.Join(d.Blind, "\n")
		if len(d.Findings) > 0 || d.Conclusive || !strings.Contains(blind, "n3 p0: no partner") ||
			!strings.Contains(blind, `discovery: {exclude: ["mgmt"]}`) {
			t.Errorf("the diagnosis is %+v", d)
		}
		if rails := nodes[2].Status().Rails; !rails[0].NoPartner || rails[1].NoPartner {
			t.Errorf("the rails are %+v", rails)
		}

		nodes[2].reload(onlyPing, "discovery: {exclude: [mgmt]}\n")
		nodes[2].await("an all-clear", func() bool { return diagnose(nodes).Conclusive })
	})
}

func TestARingOfDirectCablesPairsEachCablesEnds(t *testing.T) {
	for name, address := range map[string]string{
		"a subnet each": "10.0.%d.%d/24", "one subnet": "10.0.%d.%d/16", "link-local": "169.254.%d.%d/16",
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := newNodes(t, "n1", "n2", "n3")
				for i, n := range nodes {
					end := func(cable int) string { return fmt.Sprintf("c%d "+address, cable, cable, i+1) }
					n.host.plug("p0 eth0 "+end(i), "p1 eth1 "+end((i+1)%3))
				}
				startAll(nodes)
				nodes[0].awaitPairs("p0>n3:p1 p1>n2:p0")
				nodes[1].awaitPairs("p0>n1:p1 p1>n3:p0")
				nodes[2].awaitPairs("p0>n2:p1 p1>n1:p0")
				awaitFindings(nodes)
			})
		})
	}
}

func TestNamesThatAgreeKeepTheirPairsOnOneNetworkThoughAPortStartsDead(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "n1", "n2", "n3")
		for i, n := range nodes {
			n.host.plug(fmt.Sprintf("p0 eth0 x 10.0.0.%d/24", i+1), fmt.Sprintf("p1 eth1 x 10.0.0.1%d/24", i+1))
		}
		nodes[2].host.deadPorts.Store("p0", true)
		startAll(nodes)
		awaitFindings(nodes, "n3 p0 is down")
		nodes[2].host.deadPorts.Clear()
		nodes[0].awaitPairs("p0>n2:p0 p0>n3:p0 p1>n2:p1 p1>n3:p1")
	})
}

func TestAPortThatIsRenamedInUseLeavesNoRailDown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		startAll(nodes)
		nodes[0].awaitUp(4)
		nodes[2].host.plug("p1 eth0 x 10.0.0.3/24", "p2 eth1 y 10.1.0.3/24")
		nodes[0].awaitPairs("p0>n2:p0 p0>n3:p1 p1>n2:p1 p1>n3:p2")
		if rails := nodes[2].Status().Rails; len(rails) != 2 {
			t.Errorf("the rails are %+v", rails)
		}
		neverFailed(nodes...)
	})
}
