package mesh

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestANodeKnowsTheAddressAtWhichItsPeersReachIt(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.peers["a"] = "a.example" // which it never needs to look up
		a.start(oneRail, onlyPing)
		b.start(oneRail, onlyPing)
		b.awaitUp(1)
		if _, self := a.Roster(); !slices.Equal(a.AddressesOf(self), []netip.Addr{a.address}) {
			t.Errorf("got %v", a.AddressesOf(self))
		}
	})
}

func TestAReportHasEveryNameOfTheHostAndSaysWhichAddressIsProbed(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.info = func(info *probe.PortInfo) {
			info.Addresses = slices.Insert(info.Addresses, 0, netip.MustParsePrefix("198.18.10.1/24"))
			info.GID = "::ffff:198.18.10.1"
			for _, gid := range []string{"fe80::1", "fe80::1", "::ffff:192.0.2.1", info.GID} {
				info.GIDs = append(info.GIDs, netip.MustParseAddr(gid))
			}
		}
		b.start(oneRail, onlyPing)
		a.start(oneRail, onlyPing)
		a.awaitUp(1)
		report := a.prober.answerReport(&control.ReportQuestion{}).Report
		rail := report.Rails[0]
		if !slices.Equal(rail.Probed, []string{"192.0.2.1"}) || !slices.Equal(rail.OtherGIDs, []string{"fe80::1"}) {
			t.Errorf("the rail is %+v", rail)
		}
		if !slices.Equal(report.Aliases, []string{"203.0.113.9", "real-name"}) {
			t.Errorf("the aliases are %q", report.Aliases)
		}
	})
}
