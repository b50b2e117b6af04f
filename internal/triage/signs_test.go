package triage_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// readSigns gives a made-up NIC some counters: files of its port if they have a slash, and else ethtool's.
func readSigns(counters map[string]uint64) map[string]uint64 {
	info := probe.PortInfo{Device: "nic0", Port: 1, Interface: "eth0", LinkLayer: probe.Ethernet}
	sysfs, stats := fstest.MapFS{}, map[string]uint64{"rx_packets": 1}
	for name, count := range counters {
		if strings.Contains(name, "/") {
			sysfs["class/infiniband/nic0/ports/1/"+name] = &fstest.MapFile{Data: fmt.Appendln(nil, count)}
		} else {
			stats[name] = count
		}
		if strings.HasPrefix(name, "counters/") {
			info.LinkLayer = probe.InfiniBand
		}
	}
	reader := host.SignReader{Stats: func(string) (map[string]uint64, error) { return stats, nil }}
	return reader.Read(sysfs, info)
}

// findingWithSigns is that of a port which has lost packets for a minute, and whose NIC was read 20 s apart.
func findingWithSigns(t *testing.T, before, after map[string]uint64, underLoad bool) triage.Finding {
	t.Helper()
	rail, evidence := api.Subject{Rail: "rail1"}, health.NewNode(ago(100))
	evidence.Add(health.Observation{Time: ago(31), Subject: rail, Port: health.Port{Over: time.Second, Busy: underLoad}})
	evidence.Add(health.Observation{Time: ago(30), Subject: rail, Signs: readSigns(before)})
	evidence.Add(health.Observation{Time: ago(10), Subject: rail, Signs: readSigns(after)})
	snapshot := snapshotOf(four, fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: triage.Loss, Node: 1, Rail: 1, Severity: 0.05, Age: time.Minute,
	})
	for _, e := range evidence.Episodes(ago(100), now) {
		addEpisode(snapshot, 1, e)
	}
	expect(t, snapshot, "gpu0002 rail1 loses packets")
	return triage.Diagnose(snapshot).Findings[0]
}

func TestEachDriversCountersGiveTheirCauses(t *testing.T) {
	for cause, counters := range map[api.Cause]map[string]uint64{
		api.CableErrors: {"rx_crc_errors_phy": 40, "rx_fcs_err_frames": 40, "rx_crc_errors.nic": 40, "counters/symbol_error": 40},
		api.Flaps:       {"link_down_events_phy": 2, "link_down_events": 2, "mac_local_faults.nic": 2, "counters/link_downed": 2},
		api.PauseStorm:  {"rx_prio3_pause_duration": 15e6, "pfc_pri3_tx_duration_us": 15e6, "tx_priority_3_xoff.nic": 60e3},
		api.Congestion: {
			"hw_counters/rp_cnp_handled": 1e6, "hw_counters/rx_ecn_marked_pkts": 1e6, "hw_counters/RxECNMrkd": 1e6,
			"counters/port_xmit_wait": 1e9,
		},
	} {
		for name, by := range counters {
			f := findingWithSigns(t, map[string]uint64{name: 7}, map[string]uint64{name: 7 + by}, cause == api.Congestion)
			quoted := "its counter " + name[strings.Index(name, "/")+1:]
			if evidence := strings.Join(f.Evidence, "\n"); f.Cause != cause || !strings.Contains(evidence, quoted) ||
				!strings.Contains(evidence, " in 20s\nfor the ") {
				t.Errorf("%s gave %q:\n%s", name, f.Cause, evidence)
			}
		}
	}
}

func TestCountersThatSayNothingGiveNoCause(t *testing.T) {
	type counts = map[string]uint64
	for name, readings := range map[string][2]counts{
		"saturated":          {{"counters/symbol_error": 65535}, {"counters/symbol_error": 65535}},
		"just saturated":     {{"counters/link_downed": 0}, {"counters/link_downed": 255}},
		"reset":              {{"rx_crc_errors_phy": 9000}, {"rx_crc_errors_phy": 40}},
		"new":                {{"link_down_events": 0}, {"rx_crc_errors_phy": 9000}},
		"corrected":          {{"rx_corrected_bits_phy": 0}, {"rx_corrected_bits_phy": 1e9}},
		"a few pauses":       {{"rx_prio3_pause_duration": 0}, {"rx_prio3_pause_duration": 1e5}},
		"marks without jobs": {{"hw_counters/rp_cnp_handled": 0}, {"hw_counters/rp_cnp_handled": 1e6}},
		"a link lost once":   {{"link_down_events_phy": 0, "rx_crc_errors_phy": 0}, {"link_down_events_phy": 1, "rx_crc_errors_phy": 40}},
	} {
		if f := findingWithSigns(t, readings[0], readings[1], false); f.Cause != "" {
			t.Errorf("%s gave %+v", name, f)
		}
	}
}

func TestANarrowPCIeLinkIsTheCauseOnlyIfItCannotFillThePort(t *testing.T) {
	for speed, want := range map[float64]api.Cause{50e9: api.NarrowPCIe, 12.5e9: ""} {
		snapshot := snapshotOf(four, fleetsim.Fault{
			Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 1, Rail: 1, Severity: 3, Age: 10 * time.Minute,
		})
		sysfs := fstest.MapFS{}
		for file, text := range map[string]string{
			"current_link_speed": "32.0 GT/s PCIe", "max_link_speed": "32.0 GT/s PCIe", "current_link_width": "8",
			"max_link_width": "16", "uevent": "DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:3b:00.0\nMODALIAS=pci",
		} {
			sysfs["class/infiniband/nic0/device/"+file] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		rail := &snapshot.Nodes[1].Report.Rails[1]
		rail.NIC, rail.Speed = host.DescribeNIC(sysfs, probe.PortInfo{Device: "nic0"}), speed
		text := expect(t, snapshot, "gpu0002 rail1 is short of bandwidth")
		f := triage.Diagnose(snapshot).Findings[0]
		if f.Cause != want || f.Ends[0].PCI != "0000:3b:00.0" || strings.Contains(text, "runs x8 at 32 GT/s") != (want != "") {
			t.Errorf("at %g it found %+v", speed, f)
		}
	}
}
