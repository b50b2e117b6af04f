package fleetsim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// strayStalls is the share of attempts that stall on a healthy link.
	strayStalls = 1e-5
	// The shares of healthy links that have drifted far enough for their daemon
	// to say so, and that are not being measured.
	drifting, skipped = 0.002, 0.002
)

// model is a default probe, with its healthy level inside a group and across.
type model struct {
	api.Bundle
	inside, across float64
}

var models = []model{
	{bundleOf("small", probe.Latency, probe.Write, 64, 5), 2.2e-6, 3.6e-6},
	{bundleOf("large", probe.Latency, probe.Read, 4096, 1), 3.4e-6, 5e-6},
	{bundleOf("bandwidth", probe.Bandwidth, probe.Write, 65536, 1.0/120), 48e9, 46e9},
	{bundleOf("cm", probe.CM, "", 0, 1.0/60), 4e-3, 4e-3},
}

func bundleOf(name string, kind probe.Kind, op probe.Op, size int, perSecond float32) api.Bundle {
	return api.Bundle{
		Probe: name, Kind: kind, Size: size, PerSecond: perSecond, Paths: 1, Watched: 900, Spread: 0.04,
		Method: api.Method{Op: op, Resend: resend, Software: kind == probe.CM},
	}
}

// Snapshot is what the first node would gather now.
func (f *Fleet) Snapshot() *api.Snapshot {
	snapshot := &api.Snapshot{Format: api.Format, Time: Now, From: Name(0), Nodes: make([]api.Node, f.Nodes)}
	for node := range snapshot.Nodes {
		n := &snapshot.Nodes[node]
		if n.Name = Name(node); !f.Untyped {
			n.Group = GroupName(f.groupOf[node])
		}
		if reason, _ := f.absence(node); reason != "" {
			n.Silence = &api.Silence{Reason: reason, Detail: "no answer"}
		} else if f.missing[node] {
			n.Silence = &api.Silence{Reason: probe.NoControl, Detail: "no answer in time"}
		} else {
			n.Report = f.report(node)
		}
	}
	return snapshot
}

func (f *Fleet) absence(node int) (probe.Reason, time.Duration) {
	for i := range f.Faults {
		if fault := &f.Faults[i]; f.isOff(fault, node) {
			return probe.NoControl, fault.Age - 10*time.Second
		} else if fault.Scope == triage.ScopeDaemon && fault.Node == node {
			return probe.PeerDown, fault.Age
		}
	}
	return "", 0
}

func (f *Fleet) report(node int) *api.Report {
	report := &api.Report{Time: Now, Started: Now.Add(-72 * time.Hour)}
	for _, peer := range f.targets[node] {
		report.Peers = append(report.Peers,
			api.Peer{Name: Name(peer), Latency: float32(f.usual(&models[0], node, peer))})
		if reason, age := f.absence(peer); reason != "" {
			report.Episodes = append(report.Episodes, api.Episode{Subject: api.Subject{Peer: Name(peer)},
				State: api.Absent, Reason: reason, Began: Now.Add(-age)})
		}
	}
	for rail := range f.Rails {
		report.Rails = append(report.Rails, api.Rail{
			Name: RailName(rail), Up: true, Device: fmt.Sprintf("mlx5_%d",
				rail), Addresses: []string{fmt.Sprintf("2001:db8:%x::%x", rail, node+1)},
		})
		if f.Spines > 0 {
			f.describeWiring(&report.Rails[rail], node, rail)
		}
		for i := range models {
			f.addBundle(report, node, rail, &models[i])
		}
	}
	for _, fault := range f.Faults {
		if fault.Node == node && fault.Carrier {
			report.Rails[fault.Rail].Up, report.Rails[fault.Rail].Detail = false, "the port has no link"
		} else if fault.Node == node && fault.Scope == triage.ScopeHost {
			report.Episodes = append(report.Episodes, api.Episode{State: api.Late,
				Began: Now.Add(-fault.Age), Count: int(4 * fault.Age.Seconds()), Level: 0.012})
		}
	}
	return report
}

func (f *Fleet) usual(m *model, from, to int) float64 {
	level := m.across
	if f.groupOf[from] == f.groupOf[to] {
		level = m.inside
	}
	if m.Kind == probe.Bandwidth {
		return level * f.noise(0.04)
	}
	return level * math.Sqrt(f.pace[from]*f.pace[to]) * f.noise(0.15)
}

func (f *Fleet) addBundle(report *api.Report, node, rail int, m *model) {
	bundle := m.Bundle
	if bundle.Rail, bundle.Paths = RailName(rail), 1; m.Kind == probe.Latency {
		bundle.Paths = f.Paths
	}
	for i, peer := range f.targets[node] {
		if level := &bundle.Across; f.groupOf[node] != f.groupOf[peer] && *level == 0 {
			*level = float32(f.usual(m, node, peer))
		} else if f.groupOf[node] == f.groupOf[peer] && bundle.Inside == 0 {
			bundle.Inside = float32(f.usual(m, node, peer))
		}
		for path := range bundle.Paths {
			r := route{node, peer, rail, path}
			present, abnormal := f.episode(r, m)
			episodes := f.pastLoss(present, r, m)
			if abnormal {
				episodes = append(episodes, present)
			}
			for _, e := range episodes {
				e.Subject = api.Subject{Peer: Name(peer), Rail: bundle.Rail, PeerRail: bundle.Rail, Probe: m.Probe, Path: path}
				report.Episodes = append(report.Episodes, e)
			}
			if m == &models[0] {
				report.Peers[i].Latency = max(report.Peers[i].Latency, present.Level)
			}
		}
	}
	report.Bundles = append(report.Bundles, bundle)
}

// pastLoss is what a link lost before a fault was mended, or before the link went down.
func (f *Fleet) pastLoss(present api.Episode, r route, m *model) (episodes []api.Episode) {
	if m.Kind != probe.Latency || present.State == api.Unclear {
		return nil
	}
	for i := range f.Faults {
		fault := &f.Faults[i]
		ago := fault.Mended
		if present.State == api.Down {
			ago = max(ago, Now.Sub(present.Began))
		}
		if ago == 0 || fault.Symptom != triage.Loss || !f.touches(fault, r) {
			continue
		}
		if e := f.lossy(fault.Severity*float64(m.PerSecond), fault.Age-ago); e.Count > 0 {
			e.Began, e.Ended = e.Began.Add(-ago), e.Ended.Add(-ago)
			episodes = append(episodes, e)
		}
	}
	return episodes
}

// gravestFirst is the order in which faults decide what a link shows.
var gravestFirst = []triage.Symptom{triage.Down, triage.LargeOnly, triage.CM, triage.Loss,
	triage.Latency, triage.CPU, triage.Bandwidth}

func (f *Fleet) episode(r route, m *model) (e api.Episode, abnormal bool) {
	worst := len(gravestFirst)
	for i := range f.Faults {
		fault := &f.Faults[i]
		rank := slices.Index(gravestFirst, fault.Symptom)
		if rank > worst || fault.Mended > 0 || !f.touches(fault, r) {
			continue
		}
		switch shown, shows := f.effect(fault, r, m); {
		case !shows:
		case rank == worst && shown.State == api.Lossy:
			e = bothLosses(e, shown)
		case rank < worst || shown.Began.Before(e.Began):
			e, worst = shown, rank
		}
	}
	if worst < len(gravestFirst) {
		return e, true
	}
	strays := strayStalls * float64(m.PerSecond) * api.LossLookback.Seconds()
	switch chance := f.dice.Float64(); {
	case chance < drifting && m.Kind == probe.Latency:
		return f.slow(r, m, f.between(2, 4.5), time.Duration(f.between(2, 15)*float64(time.Second))), true
	case chance < drifting && m.Kind == probe.Bandwidth:
		return f.slow(r, m, f.between(1.5, 3), 5*time.Second), true
	case chance < drifting+skipped:
		return api.Episode{State: api.Unclear, Reason: probe.NoResources, Began: Now.Add(-time.Hour)}, true
	case m.Kind == probe.Latency && chance < drifting+skipped+strays:
		at := Now.Add(-time.Duration(f.dice.Int64N(int64(api.LossLookback))))
		return api.Episode{State: api.Lossy, Began: at, Ended: at, Count: 1, Stalls: []api.Stall{resent}}, true
	}
	return e, false
}

func (f *Fleet) effect(fault *Fault, r route, m *model) (e api.Episode, shows bool) {
	age := fault.Age - time.Duration(f.dice.Int64N(int64(2*time.Second)))
	failing := api.Episode{State: api.Down, Reason: probe.RetryExceeded, Began: Now.Add(-age), Count: runs(m, age)}
	switch {
	case fault.Scope == triage.ScopeDaemon:
		failing.Reason = probe.PeerDown
		return failing, true
	case fault.Symptom == triage.CM:
		failing.Reason = probe.Timeout
		return failing, m.Kind == probe.CM
	case fault.Symptom == triage.Bandwidth:
		return f.slow(r, m, fault.Severity*f.noise(0.1), age), m.Kind == probe.Bandwidth
	case m.Kind != probe.Latency: // trouble on its route spoils it
		return api.Episode{State: api.Unclear, Reason: probe.RetryExceeded, Began: failing.Began}, true
	case fault.Symptom == triage.Loss:
		e = f.lossy(fault.Severity*float64(m.PerSecond), age)
		return e, e.Count > 0
	case fault.Symptom == triage.Latency, fault.Symptom == triage.CPU:
		factor := fault.Severity * f.noise(0.3)
		return f.slow(r, m, factor, age), factor > 2
	case fault.Carrier && r.from == fault.Node:
		failing.Reason = probe.RailDown
	case fault.Carrier:
		failing.Reason = probe.PeerRailDown
	}
	return failing, fault.Symptom == triage.Down || m != &models[0]
}

// resend is the default acknowledgement timeout, in seconds.
const resend = 0.0671

var resent = api.Stall{Seconds: resend, Resent: true}

// bothLosses is the episode of a link that has two causes of loss.
func bothLosses(a, b api.Episode) api.Episode {
	if b.Ended.After(a.Ended) {
		a, b = b, a
	}
	for _, stall := range b.Stalls {
		stall.Before += float32(a.Ended.Sub(b.Ended).Seconds())
		a.Stalls = append(a.Stalls, stall)
	}
	slices.SortFunc(a.Stalls, func(x, y api.Stall) int { return cmp.Compare(y.Before, x.Before) })
	a.Stalls, a.Count = a.Stalls[max(0, len(a.Stalls)-stallsListed):], a.Count+b.Count
	if b.Began.Before(a.Began) {
		a.Began = b.Began
	}
	return a
}

const stallsListed = 8

// lossy draws a link's stalls, from the last one back.
func (f *Fleet) lossy(perSecond float64, age time.Duration) api.Episode {
	e := api.Episode{State: api.Lossy}
	for ago := f.dice.ExpFloat64() / perSecond; ago < age.Seconds(); ago += f.dice.ExpFloat64() / perSecond {
		e.Began = Now.Add(-time.Duration(ago * float64(time.Second)))
		e.Ended = cmp.Or(e.Ended, e.Began)
		e.Count++
		if len(e.Stalls) < stallsListed {
			stall := resent
			stall.Before = float32(e.Ended.Sub(e.Began).Seconds())
			e.Stalls = slices.Insert(e.Stalls, 0, stall)
		}
	}
	return e
}

func (f *Fleet) slow(r route, m *model, factor float64, age time.Duration) api.Episode {
	usual := f.usual(m, r.from, r.to)
	if m.Kind == probe.Bandwidth {
		factor = 1 / factor
	}
	return api.Episode{State: api.Slow, Began: Now.Add(-age), Count: runs(m, age),
		Level: float32(usual * factor), Usual: float32(usual)}
}

// runs allows for the early retries of links that run seldom.
func runs(m *model, age time.Duration) int {
	if m.Kind == probe.Latency {
		return 1 + int(age/(4*time.Second))
	}
	return 1 + int(age/(15*time.Second))
}
