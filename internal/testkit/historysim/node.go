// Package historysim feeds a store with the history of a simulated node, and gives it a disk that can fail.
package historysim

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// DefaultLimits are those of a config that sets none.
var DefaultLimits = store.Limits{Retention: 14 * 24 * time.Hour, MaxSize: 256 << 20}

// bundles are the default probes, with a real NIC's levels.
var bundles = []api.Bundle{
	{Probe: "small", Kind: probe.Latency, Size: 64, PerSecond: 5, Inside: 3.1e-6, Spread: 0.03},
	{Probe: "large", Kind: probe.Latency, Size: 8192, PerSecond: 5, Inside: 5.4e-6, Spread: 0.03},
	{Probe: "bandwidth", Kind: probe.Bandwidth, Size: 1 << 20, PerSecond: 1. / 120, Inside: 48e9, Spread: 0.025},
	{Probe: "cm", Kind: probe.CM, PerSecond: 1. / 60, Inside: 2.2e-3, Spread: 0.2},
}

// Node is one run of a daemon with the default probes.
type Node struct {
	*store.Store
	Started, Now time.Time
	// Loss is the share of latency attempts that stall.
	Loss float64

	layout   *api.Report
	links    []api.Subject
	usual    []float64 // by link
	episodes []*api.Episode
	levelsAt time.Time
	dice     *rand.Rand
}

// Start opens a store for a node that has so many peers and rails.
func Start(disk store.Disk, limits store.Limits, now time.Time, peers, rails int) *Node {
	n := &Node{
		Store: store.Open(disk, limits, now, zap.NewNop()), Started: now, Now: now, levelsAt: now,
		layout: &api.Report{}, dice: rand.New(rand.NewPCG(1, uint64(now.Unix()))),
	}
	for peer := range peers {
		n.layout.Peers = append(n.layout.Peers, api.Peer{Name: fmt.Sprintf("gpu%04d", 17*peer+2)})
	}
	for rail := range rails {
		name := fmt.Sprint("mlx5_", rail)
		n.layout.Rails = append(n.layout.Rails, api.Rail{
			Name: name, ID: fmt.Sprintf("%010x", 0x9e3779b97*(rail+1)), Up: true, Device: name, Speed: 50e9, MTU: 4096,
			Addresses: []string{fmt.Sprintf("192.0.2.%d", rail+1), fmt.Sprintf("::ffff:192.0.2.%d", rail+1)},
		})
		for i, b := range bundles {
			b.Rail, b.Paths, b.Settings = name, 1, fmt.Sprintf("%010x", 0x7f4a7c159*(i+1))
			b.Method, b.Inside, b.Spread = api.Method{Op: probe.Write, DSCP: 26, Resend: 0.067108864}, 0, 0
			n.layout.Bundles = append(n.layout.Bundles, b)
		}
	}
	for link, b := range n.layout.Links() {
		n.links, n.usual = append(n.links, link), append(n.usual, float64(modelOf(b).Inside)*n.noise(0.1))
	}
	return n
}

func modelOf(b *api.Bundle) *api.Bundle {
	return &bundles[slices.IndexFunc(bundles, func(model api.Bundle) bool { return model.Probe == b.Probe })]
}

func (n *Node) noise(spread float64) float64 { return math.Exp(spread * n.dice.NormFloat64()) }

// Links are in the order of a report's.
func (n *Node) Links() []api.Subject { return n.links }

// Fail takes some links down now, until mend is called.
func (n *Node) Fail(links ...api.Subject) (mend func()) {
	first := len(n.episodes)
	for _, link := range links {
		began := n.Now.Add(-time.Duration(n.dice.Int64N(int64(time.Second))))
		e := &api.Episode{Subject: link, State: api.Down, Reason: probe.RetryExceeded, Began: began, Count: 1}
		n.episodes = append(n.episodes, e)
	}
	failed := slices.Clone(n.episodes[first:])
	return func() {
		for _, e := range failed {
			e.Ended = n.Now.Add(time.Duration(n.dice.Int64N(int64(time.Second))))
		}
	}
}

// Advance feeds the store as a daemon does, and waits for the disk after each record.
func (n *Node) Advance(ctx context.Context, by time.Duration) {
	for end := n.Now.Add(by); n.Now.Before(end) && ctx.Err() == nil; {
		n.Step(n.Now.Add(store.AddInterval))
		n.Flush(ctx)
	}
}

// Step feeds the store once.
func (n *Node) Step(now time.Time) {
	const attemptsPerLink = 2.5 // a second, over the four probes
	stalls := n.Loss * attemptsPerLink * float64(len(n.links)) * now.Sub(n.Now).Seconds()
	for n.Now = now; stalls > n.dice.Float64(); stalls-- {
		at := now.Add(-time.Duration(n.dice.Int64N(int64(time.Second))))
		n.episodes = append(n.episodes, &api.Episode{
			Subject: n.links[n.dice.IntN(len(n.links))], State: api.Lossy, Began: at, Ended: at, Count: 1,
			Stalls: []api.Stall{{Seconds: float32(0.067 * n.noise(0.05)), Resent: true}},
		})
	}
	n.episodes = slices.DeleteFunc(n.episodes, func(e *api.Episode) bool {
		return !e.Open() && now.Sub(e.Ended) > 3*store.AddInterval
	})
	episodes := make([]api.Episode, len(n.episodes))
	for i, e := range n.episodes {
		if e.Open() {
			e.Count += 2
		}
		episodes[i] = *e
	}
	n.Add(now, n.layout, episodes)
	if now.Sub(n.levelsAt) >= store.LevelsInterval {
		n.levelsAt = now
		n.AddLevels(now, n.Present(), n.figures())
	}
	if now.Sub(n.Started)%(10*time.Minute) == 0 {
		n.AddBaselines(now, n.baselines())
	}
}

// Present is the node's report of now, without episodes.
func (n *Node) Present() *api.Report {
	report := new(*n.layout)
	report.Time, report.Started = n.Now, n.Started
	report.Peers, report.Bundles = slices.Clone(report.Peers), slices.Clone(report.Bundles)
	for i := range report.Peers {
		report.Peers[i].Latency = float32(3e-6 * n.noise(0.1))
	}
	for i := range report.Bundles {
		b := &report.Bundles[i]
		near := func(figure float32) float32 { return figure * float32(n.noise(0.01)) }
		level := modelOf(b).Inside
		b.PerSecond, b.Watched, b.Spread = near(b.PerSecond), near(900), near(modelOf(b).Spread)
		b.Inside, b.Across, b.InsideBest, b.AcrossBest = near(level), near(level), near(level), near(level)
	}
	return report
}

func (n *Node) figures() (figures []health.Figures) {
	for _, b := range n.layout.Links() {
		usual, link := n.usual[len(figures)], health.Figures{}
		link.Usual, link.Attempts = float32(usual), uint32(60*b.PerSecond+n.dice.Float32())
		if b.Kind == probe.Latency {
			link.Attempts += 5*n.dice.Uint32N(3) - 5
		}
		if link.Attempts > 0 {
			link.Level = float32(usual * n.noise(3*float64(modelOf(b).Spread)))
		}
		figures = append(figures, link)
	}
	return figures
}

func (n *Node) baselines() (baselines []health.Baseline) {
	for link, b := range n.layout.Links() {
		baselines = append(baselines, health.Baseline{
			Measure: health.Measure{Peer: link.Peer, Port: link.Rail, Settings: b.Settings},
			Level:   float32(n.usual[len(baselines)]), Spread: modelOf(b).Spread, Learned: n.Now,
		})
	}
	return baselines
}

// Ask returns the node's report for a window.
func (n *Node) Ask(ctx context.Context, since, until time.Time) *api.Report {
	return n.Report(ctx, api.Window{Since: since, Until: until}, n.Present())
}

// Stop ends the run as a daemon does that is told to.
func (n *Node) Stop(ctx context.Context) {
	n.Sync()
	n.Flush(ctx)
	n.Close()
}
