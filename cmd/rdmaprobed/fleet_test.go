package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestKillingFiveOfFiftyDaemonsFailsExactlyTheLinksToThem(t *testing.T) {
	const count, fanout, killed = 50, 8, 5
	network := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
	var nodes []*node
	for i := 1; i <= count; i++ {
		n := &node{t: t, web: fmt.Sprint(network, i, ":14791")}
		n.file = writeConfig(t, fmt.Sprintf("control: {listen: %s%d}\n", network, i)+
			fmt.Sprintf("peers: [{name: 'n[1-%d]', address: '%s[1-%[1]d]'}]\n", count, network)+
			fmt.Sprintf("mesh: {fanout: %d}\n", fanout)+
			oneRail+"probes: [{name: ping, op: send, samples: 1, wait: event, timeout: 30s}]\n")
		nodes = append(nodes, n)
		n.daemon().start()
	}
	for _, n := range nodes {
		n.await("be ready", n.isReady)
		n.awaitLinks(fanout, probe.Up)
	}

	var dead, want []string
	for i, n := range nodes[:killed] {
		n.signal(syscall.SIGKILL).wait()
		dead = append(dead, fmt.Sprint("n", i+1))
		want = append(want, fmt.Sprintf("the daemon on n%d is down", i+1))
	}
	failing := 0
	for _, n := range nodes[killed:] {
		n.await("fail its links to the dead", func() bool {
			return !slices.ContainsFunc(n.fetchStatus().Links, func(l probe.LinkStatus) bool {
				return slices.Contains(dead, l.Dst) && l.Reason != probe.PeerDown
			})
		})
	}
	for _, n := range nodes[killed:] {
		for _, l := range n.fetchStatus().Links {
			if slices.Contains(dead, l.Dst) {
				failing++
			} else if l.State != probe.Up || l.Failures > 0 {
				t.Errorf("%s has %+v", n.web, l)
			}
		}
	}
	if failing < killed*fanout/4 {
		t.Errorf("only %d links lead to the dead", failing)
	}

	var diagnosis triage.Diagnosis
	execute(t, "diagnose", "--json", "--url", nodes[count-1].web).exits(1).decode(&diagnosis)
	var found []string
	for _, finding := range diagnosis.Findings {
		if finding.Symptom == triage.Down { // fifty daemons may well make their host late
			found = append(found, finding.Summary)
		}
	}
	if !slices.Equal(found, want) {
		t.Errorf("it found %q", found)
	}
}

func TestPeersGroupsAndMaintenanceFollowTheirFiles(t *testing.T) {
	t.Parallel()
	network, dir := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256)), t.TempDir()
	replace := func(name, text string) { // as editors and Kubernetes do
		testkit.Check(t, os.WriteFile(filepath.Join(dir, "next"), []byte(strings.ReplaceAll(text, "NET.", network)),
			0o644))
		testkit.Check(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, name)))
	}
	replace("peers.json", `[{"targets": ["NET.1:9100", "NET.2:9100"]}]`)
	replace("drained", "")
	var nodes []*node
	for i := 1; i <= 3; i++ {
		n := &node{t: t, web: fmt.Sprint(network, i, ":14791")}
		n.file = writeConfig(t, fmt.Sprintf("node: %[1]s%[2]d\ncontrol: {listen: %[1]s%[2]d}\n", network, i)+
			fmt.Sprintf("peer_files: [%[1]s/peers.json]\nmaintenance_files: [%[1]s/drained]\n", dir)+
			"defaults: {timeout: 30s}\n"+oneRail+onlyPing)
		nodes = append(nodes, n.run())
	}
	first := nodes[0]
	first.awaitLinks(1, probe.Up)

	replace("peers.json", `[{"targets": ["NET.1:9100", "NET.2:`)
	first.awaitMetrics("rdmaprobe_config_last_reload_successful 0", true)
	first.awaitLinks(1, probe.Up)

	replace("drained", "NET.3\n")
	replace("peers.json", `[{"targets": ["NET.1:9100", "NET.2:9100", "NET.3:9100"], "labels": {"rack": "r7"}}]`)
	for _, n := range nodes {
		n.awaitLinks(2, probe.Up)
	}
	first.awaitMetrics(fmt.Sprintf(`rdmaprobe_maintenance{node="%[1]s3",src="%[1]s1"} 1`, network), true)
	first.awaitMetrics("rdmaprobe_config_last_reload_successful 1", true)
	first.awaitMetrics(`src_group="r7"`, true)
	first.awaitMetrics(`_group=""`, false)
}
