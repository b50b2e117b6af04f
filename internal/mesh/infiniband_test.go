package mesh

import (
	"fmt"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A node of two may make 50 connections a second.
const infiniBandShare = 50

func TestEveryConnectionOfACMProbeCountsAgainstInfiniBandsBudget(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.infiniBand, b.host.infiniBand = probe.ConnectExchange, probe.ConnectExchange
		b.start(oneRail, noProbes)
		a.start(oneRail, "probes: [{name: setup, kind: cm, connections: 50, interval: 10ms}]\n")
		time.Sleep(time.Second)
		before := a.total(attempts)
		time.Sleep(10 * time.Second)
		if made := a.total(attempts) - before; made < 9*infiniBandShare || made > 11*infiniBandShare {
			t.Errorf("%d connections were made in 10 s", made)
		}
	})
}

func TestLinksThatAskTheSubnetAdministratorConnectAtItsPaceOnEveryRail(t *testing.T) {
	const probes, queuePairs = 10, 20
	list := "probes:\n"
	for i := range probes {
		list += fmt.Sprintf("  - {name: p%d, kind: bandwidth, op: send, size: 64, rx_depth: 16, qps: %d}\n", i, queuePairs)
	}
	for connect, paced := range map[string]bool{probe.ConnectCM: true, probe.ConnectExchange: false} {
		test := func(t *testing.T) {
			a, b := newPair(t)
			a.host.infiniBand, b.host.infiniBand = connect, connect
			b.start(twoRails, noProbes)
			a.start(twoRails, list)
			time.Sleep(4 * time.Second)
			want := uint64(probes)
			if paced {
				want = 4 * infiniBandShare / queuePairs / 2
			}
			for _, rail := range []string{"r0", "r1"} {
				if got := a.total(connects, rail) / queuePairs; got < want-1 || got > want+1 {
					t.Errorf("by %s, %d links of %s have connected after 4 s, want about %d", connect, got, rail, want)
				}
			}
			a.await("every link connects", func() bool { return a.total(connects) == 2*probes*queuePairs })
		}
		t.Run(connect, func(t *testing.T) { inVirtualTime(t, test) })
	}
}

func TestAPortThatComesBackSlowerKeepsItsBaselines(t *testing.T) {
	usual := probe.Defaults(probe.Bandwidth, "")
	scaled, changed := usual, usual
	scaled.Bytes, scaled.Depth = 4*usual.Bytes, 4*usual.Depth
	changed.Depth = scaled.Depth
	if settingsID(scaled) != settingsID(usual) || settingsID(changed) == settingsID(usual) {
		t.Errorf("the settings are known as %s, %s and %s", settingsID(usual), settingsID(scaled), settingsID(changed))
	}
}
