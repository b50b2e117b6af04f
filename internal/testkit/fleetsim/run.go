package fleetsim

import (
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// step is how far virtual time moves at once. Stalls still get times of their own.
	step = 10 * time.Second
	// quietRuns is how often a latency link that nothing affects gives its runs, all together.
	quietRuns = 5 * step
	// podSize is how many groups are near each other.
	podSize = 4
)

// Conditions are what a healthy fabric is like. Spreads are standard deviations of logarithms.
type Conditions struct {
	// Loss is the share of attempts that the median port loses, and LossSpread how ports differ in that.
	Loss, LossSpread float64
	// PortSpread is how ports differ in bandwidth, and RunSpread how one link's transfers do.
	PortSpread, RunSpread float64
	// MixedSpeeds gives a quarter of the nodes ports of half the speed.
	MixedSpeeds bool
	// Jobs is the share of groups that a job loads at any time.
	Jobs float64
}

// The conditions that the tests and benchmarks use.
var (
	Quiet = Conditions{Loss: 2e-6, LossSpread: 0.5, PortSpread: 0.007, RunSpread: 0.015}
	Noisy = Conditions{Loss: 2e-4, LossSpread: 0.5, PortSpread: 0.03, RunSpread: 0.05}
	InUse = Conditions{Loss: 2e-5, LossSpread: 0.5, PortSpread: 0.01, RunSpread: 0.025, MixedSpeeds: true, Jobs: 0.5}
)

// Run is a fleet in virtual time, with the default latency and bandwidth probes. It follows
// up changed transfers as the mesh does, and runs no bursts.
type Run struct {
	*Fleet
	Conditions
	Time  time.Time
	nodes []*health.Node
	ports [][]*Port // by node and rail
	links []*runLink
	// jobs has, for each group, when its job or its idle time ends. Congestion is 0 while it is idle.
	jobs []job
}

// Port is one port of a Run. A test breaks it by changing its fields.
type Port struct {
	// Loss is the share of attempts that it loses, and Rate the factor on its bandwidth.
	Loss, Rate float64
	speed      float64
	links      []*runLink // from it and to it
	readAt     time.Time
}

type job struct {
	until      time.Time
	congestion float64
}

type runLink struct {
	api.Subject
	*model
	src, dst, rail int
	counted        int // attempts since the last ping that its stalls have given
	from, to       *Port
	base           float64 // the healthy latency, or the share of the port's speed that a transfer reaches
	last           time.Time
	next           time.Time
}

// Start begins a run of a healthy fleet, at [Now].
func Start(seed uint64, shape Shape, conditions Conditions) *Run {
	r := &Run{Fleet: New(seed, shape), Conditions: conditions, Time: Now}
	r.jobs = make([]job, max(r.groups, 1))
	for range shape.Nodes {
		speed := 50e9
		if conditions.MixedSpeeds && r.dice.IntN(4) == 0 {
			speed /= 2
		}
		var ports []*Port
		for range shape.Rails {
			ports = append(ports, &Port{
				Loss: r.Loss / 2 * r.noise(r.LossSpread), Rate: r.noise(r.PortSpread), speed: speed, readAt: Now,
			})
		}
		r.nodes, r.ports = append(r.nodes, health.NewNode(Now)), append(r.ports, ports)
	}
	for src := range shape.Nodes {
		for rail := range shape.Rails {
			for _, dst := range r.targets[src] {
				for i := range models[:3] {
					r.addLink(src, dst, rail, &models[i])
				}
			}
		}
	}
	return r
}

// Port returns one to break.
func (r *Run) Port(node, rail int) *Port { return r.ports[node][rail] }

func (r *Run) addLink(src, dst, rail int, m *model) {
	l := &runLink{
		Subject: api.Subject{Peer: Name(dst), Rail: RailName(rail), PeerRail: RailName(rail), Probe: m.Probe},
		model:   m, src: src, dst: dst, rail: rail, from: r.ports[src][rail], to: r.ports[dst][rail],
		last: Now, next: Now,
		base: r.usual(m, src, dst),
	}
	interval := step
	if m.Kind == probe.Bandwidth {
		interval, l.base = 2*time.Minute, 0.96*r.noise(r.PortSpread)
	} else if r.groupOf[src]/podSize != r.groupOf[dst]/podSize {
		l.base += 4e-6 // two more switches, and a longer fibre
	}
	across := r.groupOf[src] != r.groupOf[dst]
	described := health.Link{Kind: m.Kind, Interval: interval, Across: across, Method: m.Method}
	r.nodes[src].Add(health.Observation{Time: Now, Subject: l.Subject, Link: described})
	l.from.links, l.to.links = append(l.from.links, l), append(l.to.links, l)
	r.links = append(r.links, l)
}

// Advance moves time on.
func (r *Run) Advance(d time.Duration) {
	for end := r.Time.Add(d); r.Time.Before(end); {
		r.Time = r.Time.Add(step)
		r.scheduleJobs()
		for node, ports := range r.ports {
			r.nodes[node].Add(health.Observation{Time: r.Time, Tick: health.Tick{Period: step}})
			for rail := range ports {
				r.readPort(node, rail, r.Time.Add(-step), 0)
			}
		}
		for _, l := range r.links {
			if l.Kind == probe.Latency {
				r.ping(l)
			} else if !r.Time.Before(l.next) {
				r.transfer(l)
			}
		}
	}
}

func (r *Run) scheduleJobs() {
	for i := range r.jobs {
		if j := &r.jobs[i]; r.Time.After(j.until) {
			*j = job{until: r.Time.Add(time.Duration(r.between(1, 120) * float64(time.Minute)))}
			if r.dice.Float64() < r.Jobs {
				j.congestion = r.between(0.02, 1)
			}
		}
	}
}

func (r *Run) jobOf(node int) float64 { return r.jobs[max(r.groupOf[node], 0)].congestion }

// congestion is from 0 to 1. A job also congests some spine links, and so other groups' routes.
func (r *Run) congestion(l *runLink) float64 {
	atEnds := max(r.jobOf(l.src), r.jobOf(l.dst))
	if r.groupOf[l.src] == r.groupOf[l.dst] || (l.src+l.dst)%4 != 0 {
		return atEnds
	}
	return max(atEnds, r.jobs[(l.src*7+l.dst)%len(r.jobs)].congestion)
}

// readPort gives a node its port's counters. A job moves them by hundreds.
func (r *Run) readPort(node, rail int, at time.Time, resent int) {
	p, busy := r.ports[node][rail], r.jobOf(node) > 0
	read := health.Port{Over: max(at.Sub(p.readAt), time.Millisecond), Busy: busy, Counted: true, Resent: resent}
	if busy {
		read.Resent += 100 + r.dice.IntN(1000)
	}
	p.readAt = at
	r.nodes[node].Add(health.Observation{Time: at, Subject: api.Subject{Rail: RailName(rail)}, Port: read})
}

func (r *Run) ping(l *runLink) {
	congestion := r.congestion(l)
	attempts := float64(l.PerSecond) * step.Seconds()
	// A congested link drops a few packets, and holds many more in queues and pauses.
	r.stall(l, attempts*(l.from.Loss+l.to.Loss+3e-4*congestion), resend, 1)
	r.stall(l, attempts*0.005*congestion, r.between(1e-3, 1e-2), 0)
	if congestion == 0 && r.Time.Before(l.next) {
		return
	}
	run := health.Run{
		Attempts: max(1, int(float64(l.PerSecond)*r.Time.Sub(l.last).Seconds())-l.counted),
		Level:    l.base * r.noise(0.04) * (1 + 30*congestion*r.dice.Float64()),
	}
	r.nodes[l.src].Add(health.Observation{Time: r.Time, Subject: l.Subject, Run: run})
	l.last, l.next, l.counted = r.Time, r.Time.Add(quietRuns), 0
	if congestion > 0 || r.nodes[l.src].Doubt(l.Subject) != health.Settled || r.Time.Sub(Now) < quietRuns {
		l.next = r.Time
	}
}

// stall draws the stalls of one step. Each is a run of its own.
func (r *Run) stall(l *runLink, expected, seconds float64, resent int) {
	if expected == 0 {
		return
	}
	for share := r.dice.ExpFloat64() / expected; share < 1; share += r.dice.ExpFloat64() / expected {
		at, took := r.Time.Add(time.Duration((share-1)*float64(step))), time.Duration(seconds*float64(time.Second))
		run := health.Run{Attempts: 2, Stalls: 1, Longest: took, Took: took}
		l.counted += run.Attempts
		r.nodes[l.src].Add(health.Observation{Time: at, Subject: l.Subject, Run: run})
		r.readPort(l.src, l.rail, at, resent)
	}
}

func (r *Run) transfer(l *runLink) {
	if r.jobOf(l.src) > 0 || r.jobOf(l.dst) > 0 {
		return
	}
	rate := math.Min(l.from.speed*l.from.Rate, l.to.speed*l.to.Rate) * l.base * r.noise(r.RunSpread)
	run := health.Run{Attempts: 1, Level: rate * (1 - 0.7*r.congestion(l)*r.dice.Float64())}
	r.nodes[l.src].Add(health.Observation{Time: r.Time, Subject: l.Subject, Run: run})
	doubt := r.nodes[l.src].Doubt(l.Subject)
	l.next = r.Time.Add(map[health.Doubt]time.Duration{
		health.Settled: time.Duration(r.between(0.75, 1.3) * float64(2*time.Minute)), health.Abnormal: 3 * step,
	}[doubt])
	if doubt != health.Changed {
		return
	}
	for _, port := range [...]*Port{l.from, l.to} {
		for _, other := range port.links {
			if other.Kind == probe.Bandwidth {
				other.next = r.Time
			}
		}
	}
}

// Snapshot is what the first node would gather now, about the present and a window of the last half hour.
func (r *Run) Snapshot(window api.Window) *api.Snapshot {
	snapshot := &api.Snapshot{Format: api.Format, Time: r.Time, From: Name(0), Window: window}
	for node, evidence := range r.nodes {
		report := &api.Report{Time: r.Time, Started: Now}
		for _, peer := range r.targets[node] {
			report.Peers = append(report.Peers, api.Peer{Name: Name(peer)})
		}
		for rail, port := range r.ports[node] {
			report.Rails = append(report.Rails, api.Rail{Name: RailName(rail), Up: true, Speed: port.speed, MTU: 4096})
			for _, m := range models[:3] {
				m.Rail = RailName(rail)
				report.Bundles = append(report.Bundles, m.Bundle)
			}
		}
		evidence.Fill(report, r.Time)
		if !window.IsZero() {
			report.Episodes = slices.DeleteFunc(report.Episodes, func(e api.Episode) bool { return e.State != api.Apart })
			report.Episodes = append(report.Episodes, evidence.Episodes(window.Since.Add(-api.LossLookback), r.Time)...)
		}
		listed := api.Node{Name: Name(node), Group: GroupName(r.groupOf[node]), Report: report}
		snapshot.Nodes = append(snapshot.Nodes, listed)
	}
	return snapshot
}
