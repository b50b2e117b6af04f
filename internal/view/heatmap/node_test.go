package heatmap

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestANodesPeersAreThoseOfBothDirectionsWorstFirst(t *testing.T) {
	snapshot := trio()
	withEpisode(api.Episode{State: api.Down, Reason: probe.Timeout, Began: ago(1)})(snapshot)
	fleet := New(snapshot, triage.Judge(snapshot), api.Filter{})
	for node, want := range map[string]string{
		"a": "b: down, not probed; c: not probed, healthy; ",
		"b": "a: not probed, down; c: healthy, not probed; ",
		"x": "",
	} {
		got := ""
		for _, peer := range fleet.Peers(node) {
			got += fmt.Sprintf("%s: %s, %s; ", peer.Name, peer.Out.State, peer.In.State)
		}
		if got != want {
			t.Errorf("the peers of %s are %q, want %q", node, got, want)
		}
	}
}

func TestTheRowsOfANodeGiveItARowOfItsOwn(t *testing.T) {
	const most = 8
	for _, shape := range []fleetsim.Shape{{Nodes: 6}, {Nodes: 100}, {Nodes: 100, GroupSize: 16}} {
		shape.Rails, shape.Paths = 1, 1
		snapshot := fleetsim.New(1, shape).Snapshot()
		fleet := New(snapshot, triage.Judge(snapshot), api.Filter{})
		for _, node := range snapshot.Nodes {
			span := fleet.RowsOf(triage.Place{Scope: triage.ScopeRail, Node: node.Name}, most)
			rows := fleet.Fold(span, Span{}, most).Rows
			if !slices.ContainsFunc(rows, func(row Part) bool { return row.Label == node.Name }) {
				t.Fatalf("in %+v the rows of %s are %s", shape, node.Name, labels(rows))
			}
		}
	}
}
