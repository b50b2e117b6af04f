package heatmap

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

// ring has groups of ten nodes, each of which probes some that follow it. The
// third has a rail down, and the twelfth is silent.
func ring(count int) *api.Snapshot {
	name := func(i int) string { return fmt.Sprintf("gpu%03d", i%count+1) }
	s := &api.Snapshot{Time: now}
	for i := range count {
		n := api.Node{Name: name(i), Group: fmt.Sprint("rack", i/10+1), Report: trio().Nodes[0].Report}
		n.Report.Peers = nil
		for _, step := range []int{1, 2, 3, 19, 47} {
			if step >= count {
				continue
			}
			peer := name(i + step)
			n.Report.Peers = append(n.Report.Peers, api.Peer{Name: peer, Latency: float32(2+step) * 1e-6})
			if n.Name == name(2) || peer == name(2) {
				link := api.Subject{Peer: peer, Rail: "r1", PeerRail: "r1", Probe: "small"}
				n.Report.Episodes = append(n.Report.Episodes, api.Episode{
					Subject: link, State: api.Down, Reason: probe.RetryExceeded, Began: ago(200),
				})
			}
		}
		if i == 11 {
			n.Report, n.Silence = nil, &api.Silence{}
		}
		s.Nodes = append(s.Nodes, n)
	}
	return s
}

func TestTextMatchesGoldenWithin100ColumnsAndColourAddsNothingElse(t *testing.T) {
	hostile := trio()
	withEpisode(api.Episode{State: api.Down, Reason: "why\x1b[2J", Began: ago(1)})(hostile)
	hostile.Nodes[2].Name, hostile.Nodes[2].Maintenance = "c\x1b]0;\a\n", true

	for name, c := range map[string]struct {
		snapshot *api.Snapshot
		group    string
	}{
		"small":   {snapshot: ring(4)},
		"large":   {snapshot: ring(120)},
		"group":   {ring(120), "rack2"},
		"hostile": {snapshot: hostile},
	} {
		s, diagnosis := diagnosed(c.snapshot)
		diagnosis.Blind = nil // triage's words are not under test
		rows, _ := s.Group(c.group)
		var plain, coloured strings.Builder
		for screen, out := range map[view.Screen]*strings.Builder{{}: &plain, {Colour: true}: &coloured} {
			testkit.Check(t, s.Write(out, screen, diagnosis, rows))
		}
		testkit.Golden(t, "testdata/"+name+".txt", plain.String())
		uncoloured := regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured.String(), "")
		if uncoloured == coloured.String() || !cmp.Equal(strings.Fields(uncoloured), strings.Fields(plain.String())) {
			t.Errorf("%s in colour:\n%q", name, coloured.String())
		}
		for line := range strings.Lines(plain.String()) {
			if utf8.RuneCountInString(line) > 101 {
				t.Errorf("%s is too wide: %s", name, line)
			}
		}
	}
}
