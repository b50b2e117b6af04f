package main

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// presentLink makes up samples and a history that agree with a report.
func presentLink(pair *api.Pair, report *api.Report, bundle api.Bundle) api.PairLink {
	link := newLink(pair, report, bundle, api.Window{Since: report.Started, Until: report.Time})
	link.Attempts = uint64(float64(bundle.PerSecond) * report.Time.Sub(report.Started).Seconds())
	noisy := newNoise()
	const step = 10 * time.Second
	for at := pair.Time.Add(-10 * time.Minute); !at.After(pair.Time); at = at.Add(step) {
		ago := float32(pair.Time.Sub(at).Seconds())
		link.History = append(link.History, api.Point{Ago: ago, Level: noisy(levelDuring(&link, at, at))})
	}
	level := levelDuring(&link, pair.Time, pair.Time)
	switch bundle.Kind {
	case probe.Bandwidth:
		link.LastBytesPerSecond = float64(level)
	case probe.CM:
		link.LastSetup = float64(level)
	default:
		link.RecentLatency = float64(level)
		for i := 0; level > 0 && i < int(30*bundle.PerSecond); i++ {
			link.Samples = append(link.Samples, noisy(level))
		}
	}
	return link
}

// pastLink makes up a level for each minute that was watched, or for each hour of a long window.
func pastLink(pair *api.Pair, report *api.Report, bundle api.Bundle) api.PairLink {
	link := newLink(pair, report, bundle, pair.Window)
	noisy := newNoise()
	step := time.Minute
	if pair.Window.Until.Sub(pair.Window.Since) > 6*time.Hour {
		step = time.Hour
	}
	for _, watched := range pair.Watched {
		link.Attempts += uint64(float64(bundle.PerSecond) * watched.Until.Sub(watched.Since).Seconds())
		for at := watched.Since; at.Before(watched.Until); at = at.Add(step) {
			level := noisy(levelDuring(&link, at, at.Add(step-time.Second)))
			link.History = append(link.History, api.Point{Ago: float32(pair.Time.Sub(at).Seconds()), Level: level})
		}
	}
	return link
}

// newLink has the episodes of a window, and the state that they give it.
func newLink(pair *api.Pair, report *api.Report, bundle api.Bundle, window api.Window) api.PairLink {
	id := probe.LinkID{
		SrcRail: bundle.Rail, Dst: pair.Dst, DstRail: bundle.Rail, Probe: bundle.Probe, Kind: bundle.Kind,
	}
	link := api.PairLink{
		LinkStatus: probe.LinkStatus{LinkID: id, State: probe.Up, Since: window.Since},
		Usual:      max(bundle.Inside, bundle.Across),
	}
	for _, e := range report.Episodes {
		isOwn := e.Peer == pair.Dst && e.Rail == bundle.Rail && e.Probe == bundle.Probe
		if !isOwn || !e.Overlaps(window.Since, window.Until) {
			continue
		}
		link.Episodes = append(link.Episodes, e)
		switch e.State {
		case api.Down:
			link.State, link.Reason, link.Since = probe.Down, e.Reason, e.Began
			link.Failures += uint64(e.Count)
			link.Detail = "no acknowledgement from " + pair.Dst
		case api.Unclear:
			link.State, link.Reason, link.Since = probe.Skipped, e.Reason, e.Began
		}
	}
	return link
}

// levelDuring is a link's level from one time to another, or 0 if it failed then.
func levelDuring(link *api.PairLink, from, to time.Time) float32 {
	level := link.Usual
	for _, e := range link.Episodes {
		switch {
		case !e.Overlaps(from, to):
		case e.State == api.Down:
			return 0
		case e.Level > 0:
			level = e.Level
		}
	}
	return level
}

// newNoise returns a function that varies a level a little, in the same way for every request.
func newNoise() func(float32) float32 {
	dice := rand.New(rand.NewPCG(1, 1))
	return func(level float32) float32 { return level * float32(math.Exp(0.06*dice.NormFloat64())) }
}
