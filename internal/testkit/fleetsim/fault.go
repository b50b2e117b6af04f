package fleetsim

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// EveryRail stands for a fault that is not of one rail.
const EveryRail = -1

// Fault is something wrong with a fleet. Of Node, Peer, Group, Rail and Path,
// those that apply to its scope count.
type Fault struct {
	Scope                         triage.Scope
	Symptom                       triage.Symptom
	Node, Peer, Group, Rail, Path int
	Switch                        Switch
	Cable                         Cable
	// Uplinks confines the fault of a group, or of the fabric, to routes between groups.
	Uplinks bool
	// OneWay confines that of a rail to the routes that start at it, and that of a cable to the packets towards its lower end.
	OneWay bool
	// Carrier makes a rail that is down know it.
	Carrier bool
	// Severity is the share of attempts that stall, or the factor by which it is slow.
	Severity float64
	Age      time.Duration
	// Mended is how long ago loss ended. It is 0 for a fault that goes on.
	Mended time.Duration
}

// Break adds a fault. The node that probes a faulty pair reports, or nobody could know.
func (f *Fleet) Break(fault Fault) {
	if fault.Scope == triage.ScopePair || fault.Scope == triage.ScopePath ||
		fault.Scope == triage.ScopeHost || fault.OneWay {
		f.missing[fault.Node] = false
	}
	f.Faults = append(f.Faults, fault)
}

// Matches reports whether a finding has exactly the fault's scope, place and symptom.
func (f *Fleet) Matches(fault Fault, finding triage.Finding) bool {
	want, got := triage.Place{Scope: fault.Scope}, finding.Place
	switch fault.Scope {
	case triage.ScopeCable:
		return f.isCable(fault.Cable, finding) && finding.Symptom == fault.Symptom
	case triage.ScopeFabric:
	case triage.ScopeGroup:
		want.Group = GroupName(fault.Group)
	case triage.ScopePair, triage.ScopePath:
		want.Src, want.Dst = Name(min(fault.Node, fault.Peer)), Name(max(fault.Node, fault.Peer))
		got.Src, got.Dst = min(got.Src, got.Dst), max(got.Src, got.Dst)
	default:
		want.Node = Name(fault.Node)
	}
	if fault.Rail != EveryRail {
		want.Rail = RailName(fault.Rail)
	} else if f.Rails == 1 { // the one rail is every rail
		got.Rail = ""
	}
	if fault.Scope == triage.ScopePath && got.Path != nil && *got.Path == fault.Path {
		got.Path = nil
	}
	return got == want && finding.Symptom == fault.Symptom
}

type route struct{ from, to, rail, path int }

func (f *Fleet) touches(fault *Fault, r route) bool {
	from, to := f.groupOf[r.from], f.groupOf[r.to]
	if fault.Rail != EveryRail && fault.Rail != r.rail || fault.Uplinks && from == to {
		return false
	}
	switch fault.Scope {
	case triage.ScopeCable, triage.ScopeSwitch:
		return f.crosses(fault, r)
	case triage.ScopeFabric:
		return true
	case triage.ScopeGroup:
		return from == fault.Group || to == fault.Group
	case triage.ScopePair, triage.ScopePath:
		return min(r.from, r.to) == min(fault.Node, fault.Peer) && max(r.from, r.to) == max(fault.Node, fault.Peer) &&
			(fault.Scope == triage.ScopePair || r.path == fault.Path)
	default:
		return r.from == fault.Node || r.to == fault.Node && !fault.OneWay
	}
}

// isOff reports whether a fault has taken a node's power.
func (f *Fleet) isOff(fault *Fault, node int) bool {
	return fault.Symptom == triage.Down && fault.Rail == EveryRail &&
		(fault.Scope == triage.ScopeNode && node == fault.Node ||
			fault.Scope == triage.ScopeGroup && !fault.Uplinks && f.groupOf[node] == fault.Group)
}

func (f *Fleet) randomFault() (fault Fault, possible bool) {
	node := 1 + f.dice.IntN(f.Nodes-1) // the first gathers
	fault = Fault{
		Node: node, Peer: f.targets[node][f.dice.IntN(len(f.targets[node]))], Group: f.groupOf[node], Rail: f.dice.IntN(f.Rails), Path: f.dice.IntN(f.Paths),
		Symptom: []triage.Symptom{triage.Down, triage.Down, triage.Down, triage.Loss,
			triage.Latency, triage.Bandwidth, triage.LargeOnly, triage.CM}[f.dice.IntN(8)],
		Age: time.Duration(f.between(30, 1800) * float64(time.Second)),
	}
	fault.Scope = []triage.Scope{
		triage.ScopeRail, triage.ScopeRail, triage.ScopeRail, triage.ScopeNode, triage.ScopePair, triage.ScopePath,
		triage.ScopeGroup, triage.ScopeGroup, triage.ScopeFabric, triage.ScopeDaemon, triage.ScopeHost,
	}[f.dice.IntN(11)]
	coin := func() bool { return f.dice.IntN(2) == 0 }
	switch fault.Scope {
	case triage.ScopeRail:
		fault.Carrier, fault.OneWay = fault.Symptom == triage.Down &&
			coin(), (fault.Symptom == triage.LargeOnly || fault.Symptom == triage.Bandwidth) && coin()
	case triage.ScopeNode, triage.ScopeDaemon:
		fault.Symptom, fault.Rail = triage.Down, EveryRail
	case triage.ScopeHost:
		fault.Symptom, fault.Rail = triage.CPU, EveryRail
	case triage.ScopePair, triage.ScopeGroup, triage.ScopeFabric:
		if fault.Uplinks = fault.Scope != triage.ScopePair && coin(); f.dice.IntN(4) == 0 || f.Rails == 1 {
			fault.Rail = EveryRail
		}
	}
	fault.Severity = map[triage.Symptom]float64{triage.Loss: f.between(0.05, 0.3), triage.Latency: f.between(8, 1000),
		triage.Bandwidth: f.between(3, 10), triage.CPU: f.between(5, 50)}[fault.Symptom]
	switch {
	case fault.Scope == triage.ScopePath && (f.Paths == 1 || fault.Symptom == triage.CM || fault.Symptom == triage.Bandwidth): // those have one path
	case (fault.Scope == triage.ScopeGroup || fault.Uplinks) && f.groups < 3:
	case f.isOff(&fault, 0):
	default:
		return fault, true
	}
	return fault, false
}

// relates reports whether a fault lies within one that the fleet has, or the
// reverse. The larger would hide the smaller from any prober.
func (f *Fleet) relates(fault Fault) bool {
	return slices.ContainsFunc(f.Faults, func(other Fault) bool {
		sameRail := fault.Rail == other.Rail || fault.Rail == EveryRail || other.Rail == EveryRail
		return sameRail && (f.contains(fault, other) || f.contains(other, fault))
	})
}

func (f *Fleet) contains(outer, inner Fault) bool {
	ends := []int{inner.Node}
	if inner.Scope == triage.ScopePair || inner.Scope == triage.ScopePath {
		ends = append(ends, inner.Peer)
	}
	switch outer.Scope {
	case triage.ScopeFabric:
		return true
	case triage.ScopeGroup:
		return slices.ContainsFunc(ends, func(node int) bool { return f.groupOf[node] == outer.Group })
	default:
		return slices.Contains(ends, outer.Node)
	}
}
