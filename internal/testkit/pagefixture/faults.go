package main

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	brokenNode = 2

	// The first rail of pastNode was down for outageLength.
	pastNode     = 1
	outageLength = 90 * time.Second
	// No node has a record for gapLength, from gapAfter after that outage began.
	gapAfter  = 4 * time.Minute
	gapLength = 2 * time.Minute
)

var brokenCable = fleetsim.Cable{Lower: fleetsim.Switch{Number: 1}, Upper: fleetsim.Switch{Tier: 1}}

// broken has a rail down. A large fleet also has more faults than the page shows unfolded.
func broken(shape fleetsim.Shape) *fleetsim.Fleet {
	const age = 200 * time.Second
	f := fleetsim.New(1, shape)
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: brokenNode, Rail: 1, Age: age})
	if shape.Spines > 0 {
		f.Break(fleetsim.Fault{Scope: triage.ScopeCable, Symptom: triage.Down, Cable: brokenCable, Age: age})
	}
	if shape.Nodes < 100 {
		return f
	}
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss,
		Node: shape.Nodes / 2, Severity: 0.05, Age: 2 * age})
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Latency,
		Node: shape.Nodes / 3, Severity: 20, Age: 3 * age})
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Bandwidth,
		Node: shape.Nodes / 4, Severity: 5, Age: 4 * age})
	f.Break(fleetsim.Fault{Scope: triage.ScopeDaemon, Symptom: triage.Down,
		Node: shape.Nodes - 1, Rail: fleetsim.EveryRail, Age: age})
	for tenth := 6; tenth < 9; tenth++ {
		f.Break(fleetsim.Fault{Scope: triage.ScopeHost, Symptom: triage.CPU,
			Node: shape.Nodes * tenth / 10, Rail: fleetsim.EveryRail, Severity: 10, Age: age})
	}
	return f
}

// pastReport returns a copy of a node's report, with the gap in its record. If the window
// touches the past outage, it has the episodes of that too.
func pastReport(node api.Node, began time.Time, window api.Window) *api.Report {
	report := *node.Report
	gap := began.Add(gapAfter)
	report.Watched = []api.Window{{Since: report.Started, Until: gap}, {Since: gap.Add(gapLength)}}
	if began.After(window.Until) || began.Add(outageLength).Before(window.Since) {
		return &report
	}
	report.Episodes = slices.Clone(report.Episodes)
	for _, peer := range report.Peers {
		if node.Name != fleetsim.Name(pastNode) && peer.Name != fleetsim.Name(pastNode) {
			continue
		}
		for _, b := range report.Bundles {
			if b.Rail != fleetsim.RailName(0) || b.Kind != probe.Latency {
				continue
			}
			report.Episodes = append(report.Episodes, api.Episode{
				Subject: api.Subject{Peer: peer.Name, Rail: b.Rail, PeerRail: b.Rail, Probe: b.Probe},
				State:   api.Down, Reason: probe.RetryExceeded, Count: 22, Began: began, Ended: began.Add(outageLength),
			})
		}
	}
	return &report
}

func renameSwitch(snapshot *api.Snapshot, old, name string) {
	for _, n := range snapshot.Nodes {
		for i := 0; n.Report != nil && i < len(n.Report.Rails); i++ {
			for j, hop := range n.Report.Rails[i].Traces.Hops {
				if hop.Switch == old {
					n.Report.Rails[i].Traces.Hops[j].Switch = name
				}
			}
		}
	}
}

func rename(snapshot *api.Snapshot, old, name string) {
	change := func(text *string) {
		if *text == old {
			*text = name
		}
	}
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		change(&n.Name)
		if n.Report == nil {
			continue
		}
		for j := range n.Report.Peers {
			change(&n.Report.Peers[j].Name)
		}
		for _, rail := range n.Report.Rails {
			for j := range rail.Traces.Routes {
				change(&rail.Traces.Routes[j].Peer)
			}
		}
		for j := range n.Report.Episodes {
			change(&n.Report.Episodes[j].Peer)
		}
	}
}
