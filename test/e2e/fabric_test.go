//go:build lab && long

package e2e

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestLibfabricProbesOverVerbsBesideOurOwnAndRecovers(t *testing.T) {
	const rails = `[{name: own, device: rxe0}, {name: ofi, transport: fabric, provider: verbs, device: rxe1}]`
	pair, probes := nodes(t, 2, plain), []string{"{name: own, op: write, rails: [own]}",
		"{name: cm, kind: cm, rails: [ofi], connections: 2, interval: 5s}"}
	for _, op := range []string{"write", "read"} {
		probes = append(probes,
			"{name: "+op+", op: "+op+", rails: [ofi], timeout: 5s}",
			"{name: "+op+"_bw, kind: bandwidth, op: "+op+", rails: [ofi], bytes: 128KiB, verify: true, interval: 5s}")
	}
	startOneWay(t, pair, rails, probes...)
	awaitFlawless(t, pair[0], len(probes), isUp)
	for _, kind := range []string{"latency --samples 5", "bandwidth --bytes 128k --verify"} {
		results, err := pair[0].Probe(t.Context(), "node2 --rail ofi --op send --kind "+kind)
		if err != nil || results[0].Reason != "" {
			t.Errorf("%s: got %+v, %v", kind, results, err)
		}
	}
	testkit.Eventually(t, func() error { // with no receive posted, it must still come to rest
		_, err := pair[0].Run(t.Context(), "! grep -q '^State:.R' /proc/$(pidof rdmaprobed)/task/*/status")
		return err
	})
	got := metricsOf(t, pair[0]).sum("rdmaprobe_rail_info",
		labels{"provider": "verbs", "device": "rxe1", "interface": "rail1", "connect": "cm"})
	if got != 1 {
		t.Errorf("%v rails are described so", got)
	}
	onFabric := func(l probe.LinkStatus) bool { return isLatency(l) && l.SrcRail == "ofi" }

	mend := fault(t)(pair[1].Drop(t.Context(), 1, ""))
	awaitLinks(t, pair[0], 2, onFabric, func(l probe.LinkStatus) bool { return l.State == probe.Down })
	if failures := awaitRuns(t, pair[0], 6, ofProbe("own")); failures > 0 {
		t.Errorf("%d attempts failed on the other rail", failures)
	}
	mend()
	awaitLinks(t, pair[0], 2, onFabric, isUp)

	testkit.Check(t, pair[1].KillDaemon(t.Context()))
	awaitLinks(t, pair[0], 2, onFabric, func(l probe.LinkStatus) bool { return l.Reason == probe.PeerDown })
	testkit.Check(t, pair[1].StartDaemon(t.Context()))
	awaitLinks(t, pair[0], len(probes), anyLink, isUp)
}
