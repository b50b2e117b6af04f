package view

import (
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	update = flag.Bool("update", false, "rewrite the golden files")
	night  = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
)

// healthyNode has three probes to each peer, in that order, on one rail.
func healthyNode(name, rail string, peers ...string) api.Status {
	s := api.Status{Node: name, Time: night, Rails: []api.RailStatus{{Name: rail, Up: true}}}
	for _, peer := range peers {
		s.Peers = append(s.Peers, api.PeerStatus{Name: peer, ControlUp: true})
		id := func(name string, kind probe.Kind) probe.LinkID {
			return probe.LinkID{SrcRail: rail, Dst: peer, DstRail: rail, Probe: name, Kind: kind}
		}
		s.Links = append(s.Links,
			probe.LinkStatus{LinkID: id("small", probe.Latency), State: probe.Up, Attempts: 432_000, RecentLatency: 2.85e-6},
			probe.LinkStatus{LinkID: id("bandwidth", probe.Bandwidth), State: probe.Up, Attempts: 720, LastBytesPerSecond: 49e9},
			probe.LinkStatus{LinkID: id("cm", probe.CM), State: probe.Up, Attempts: 1440, LastSetup: 1.9e-3},
		)
	}
	return s
}

func set(link *probe.LinkStatus, state probe.State, reason probe.Reason, detail string) {
	link.State, link.Reason, link.Detail, link.Since = state, reason, detail, night.Add(-3*time.Minute)
	if state == probe.Down {
		link.Failures = link.Attempts / 480
	}
}

func troubledNode() api.Status {
	s := healthyNode("gpu001", "mlx5_0", "gpu002", "gpu003", "gpu004", "gpu005")
	s.Problems = []string{"locked memory is limited to 64 KiB; raise LimitMEMLOCK"}
	s.Rails = append(s.Rails, api.RailStatus{Name: "mlx5_1", Detail: "port 1 is DOWN; check its cable"})
	s.Links[0].Stalls = 2
	s.Links[2].State, s.Links[2].Attempts = probe.Pending, 0
	s.Links[3].Failures, s.Links[3].Stalls = 12, 40
	s.Peers[2].ControlUp = false
	for i := 6; i < 9; i++ {
		set(&s.Links[i], probe.Skipped, probe.PeerStopped, "")
	}
	set(&s.Links[9], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")
	set(&s.Links[10], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")
	set(&s.Links[11], probe.Down, probe.Unreachable, "resolve_addr 192.0.2.5: no route to host")
	s.Peers = append(s.Peers,
		api.PeerStatus{Name: "gpu006", Detail: "connection refused; start rdmaprobed there"},
		api.PeerStatus{Name: "st1", ControlUp: true, Detail: "no rail pairs with its rails eth0, eth1"})
	return s
}

func TestStatusMatchesGoldenWithin100Columns(t *testing.T) {
	node2 := healthyNode("node2", "rxe0", "node1")
	node2.Peers[0].ControlUp = false
	set(&node2.Links[0], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")

	paths := healthyNode("gpu001", "mlx5_0", "gpu002")
	paths.Links = append(paths.Links, paths.Links[0])
	paths.Links[3].Path = 1

	hostile := healthyNode("a\x1b[2J", "r\t0", "b\u202e\n")
	hostile.Peers[0].Detail = "one\r\nline\a"
	set(&hostile.Links[0], probe.Down, "why\x1b", "\x1b]0;title\a\xff")

	for name, snapshots := range map[string][]api.Status{
		"troubled": {troubledNode()},
		"several":  {healthyNode("node1", "rxe0", "node2"), node2},
		"partly":   {healthyNode("node1", "rxe0", "node2"), healthyNode("node2", "rxe0")},
		"paths":    {paths},
		"empty":    {healthyNode("gpu001", "mlx5_0")},
		"hostile":  {hostile},
	} {
		var got strings.Builder
		if err := Status(&got, snapshots...); err != nil {
			t.Fatal(err)
		}
		checkGolden(t, name, got.String(), 100)
	}
}

func checkGolden(t *testing.T, name, got string, columns int) {
	t.Helper()
	golden := "testdata/" + name + ".txt"
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("status differs from %s (-want +got):\n%s", golden, diff)
	}
	for line := range strings.SplitSeq(got, "\n") {
		if width := utf8.RuneCountInString(line); width > columns {
			t.Errorf("%s: %d columns: %s", name, width, line)
		}
	}
}

func TestStatusReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := Status(writer, troubledNode()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("error is %v, want %v", err, io.ErrClosedPipe)
	}
}
