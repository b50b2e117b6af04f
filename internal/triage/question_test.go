package triage_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// healed is a port that was down from 03:12:00 to 03:12:05, on a node that has since rebooted.
func healed() *api.Snapshot {
	fault := portDown
	fault.Age = 3 * time.Minute
	snapshot := snapshotOf(racks, fault)
	eachEpisode(snapshot, func(_ string, e *api.Episode) {
		if e.Reason == probe.RetryExceeded {
			e.Ended = e.Began.Add(4 * time.Second)
		}
	})
	snapshot.Nodes[16].Report.Started, snapshot.Nodes[16].Report.Episodes = now.Add(-time.Minute), nil
	return snapshot
}

func TestAFaultThatHasHealedIsFoundInItsWindowAndNowhereElse(t *testing.T) {
	snapshot := healed()
	expect(t, snapshot)
	snapshot.Window = api.Window{Since: now.Add(-5 * time.Minute), Until: now}
	says(t, expect(t, snapshot, "gpu0017 rail3 was down"), "from 03:12:00 to 03:12:05", "gpu0017: no record of a part of that time (4m from ")
	snapshot.Window.Since = now.Add(-2 * time.Minute)
	expect(t, snapshot)
}

func TestAJobHearsOnlyOfItsOwnNodesAndOfWhichPairsWereProbed(t *testing.T) {
	snapshot := snapshotOf(racks, portDown)
	peer := snapshot.Nodes[16].Report.Peers[0].Name
	snapshot.Focus = []string{peer}
	expect(t, snapshot)
	snapshot.Focus = append(snapshot.Focus, "gpu0017")
	says(t, expect(t, snapshot, "gpu0017 rail3 is down"), "probed: 1 of 1 (", "Unproven: gpu0017 rail3 bandwidth")
}

func TestAnOutageIsNotCrowdedOutByADayOfStrayStalls(t *testing.T) {
	snapshot := healed()
	snapshot.Window = api.Window{Since: now.Add(-23 * time.Hour), Until: now}
	for i := range 2000 {
		report, at := snapshot.Nodes[20+i%40].Report, now.Add(-time.Duration(i)*40*time.Second)
		subject := api.Subject{Peer: report.Peers[i%16].Name, Rail: "rail0", PeerRail: "rail0", Probe: "small"}
		report.Episodes = append(report.Episodes, api.Episode{Subject: subject, State: api.Lossy, Began: at, Ended: at, Count: 1})
	}
	if text := expect(t, snapshot, "gpu0017 rail3 was down"); strings.Contains(text, "were examined") {
		t.Error(text)
	}
}

func TestANodeIsUnprovenUntilItsRatesCanBeCompared(t *testing.T) {
	snapshot := snapshotOf(racks)
	snapshot.Focus = []string{"gpu0017"}
	bundle := &snapshot.Nodes[16].Report.Bundles[2]
	bundle.Inside, bundle.Across = 0, 0
	says(t, expect(t, snapshot), "Unproven: gpu0017 rail0 bandwidth: it has too few runs")
	snapshot.Nodes[16].Report = nil
	says(t, expect(t, snapshot), "Not shown to be healthy")
}

func TestAnAddressThatIsNotProbedGetsNoAllClear(t *testing.T) {
	snapshot := snapshotOf(racks)
	rail := &snapshot.Nodes[16].Report.Rails[3]
	rail.Addresses, rail.Probed = []string{"192.0.2.17", "198.18.10.17"}, []string{"192.0.2.17"}
	says(t, expect(t, snapshot), "No fault found", "198.18.10.17 (gpu0017 rail3): its port is probed only at another")
	testkit.Check(t, snapshot.SetFocus([]string{"::ffff:192.0.2.17"}))
	says(t, expect(t, snapshot), "No fault found", "::ffff:192.0.2.17 is gpu0017 rail3.")
	testkit.Check(t, snapshot.SetFocus([]string{"::ffff:198.18.10.17", "gpu0017"}))
	says(t, expect(t, snapshot), "Too little is known", "::ffff:198.18.10.17 (gpu0017 rail3): not probed")
}
