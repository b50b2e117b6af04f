package host

import (
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// test/fabric traces through real routers.

func TestARouteWithoutRoutersHasAnEmptyTrace(t *testing.T) {
	route := probe.Route{From: netip.MustParseAddr("127.0.0.2"), To: netip.MustParseAddr("127.0.0.3"), FlowLabel: 5}
	if hops, err := Trace(t.Context(), route, 26); err != nil || len(hops) > 0 {
		t.Errorf("got %v, %v", hops, err)
	}
}

func TestTheSourcePortFollowsFromTheFlowLabelAsInTheKernel(t *testing.T) {
	for label, want := range map[uint32]uint16{5: 49157, 0x3fff: 0xffff, 0xfffff: 0xffc0} {
		if got := sourcePort(label); got != want {
			t.Errorf("label %#x gives port %#x", label, got)
		}
	}
}
