package heatmap

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Among thousands of healthy links some have always just stalled or drifted. So
// a link is drawn as lossy or slow only if a finding explains it, or else from
// this many stalls, or after this long.
const (
	lastingStalls = 3
	lastingSlow   = 30 * time.Second
)

// Anomaly is what is wrong with one link.
type Anomaly struct {
	api.Episode
	Is   State
	Kind probe.Kind
	// Share is the share of a lossy link's attempts that stalled.
	Share float64
}

func (a *Anomaly) figure() string {
	if a.Is == Lossy {
		return fmt.Sprintf("%.1f%%", 100*a.Share)
	}
	return view.Level(a.Kind, float64(a.Level))
}

// String is as in "rail3 small: retry_exceeded".
func (a *Anomaly) String() string {
	what := cmp.Or(string(a.Reason), a.Is.String())
	switch {
	case a.Is == Lossy:
		what = a.figure() + " of attempts stall"
	case a.Is == Slow && a.Usual > 0:
		what = a.figure() + ", against " + view.Level(a.Kind, float64(a.Usual))
	case a.Is == Slow:
		what = a.figure()
	}
	return a.Rail + " " + a.Probe + ": " + what
}

// worse returns the worse of two anomalies, or the first if they are equal. The first may be nil.
func worse(a, b *Anomaly) *Anomaly {
	if a == nil || cmp.Or(cmp.Compare(b.Is, a.Is), cmp.Compare(b.extent(), a.extent())) > 0 {
		return b
	}
	return a
}

// extent orders anomalies of one state.
func (a *Anomaly) extent() float64 {
	if a.Is == Slow {
		return excess(a.Kind, a.Level, a.Usual)
	}
	return a.Share
}

// excess is how many times worse a level is than another, or 0 if either is unknown.
func excess(kind probe.Kind, level, usual float32) float64 {
	switch {
	case level <= 0 || usual <= 0:
		return 0
	case kind == probe.Bandwidth:
		return float64(usual / level)
	default:
		return float64(level / usual)
	}
}

// fromEpisode returns the anomaly that an episode shows, or nil. A lasting one is
// drawn even without a finding.
func (f *Fleet) fromEpisode(e *api.Episode, bundle *api.Bundle, across bool) (anomaly *Anomaly, lasting bool) {
	window := f.Window
	current := e.Open()
	switch {
	case !window.IsZero():
		current = e.Overlaps(window.Since, window.Until)
	case e.State == api.Lossy:
		current = e.Overlaps(f.Time.Add(-api.LossWindow), f.Time.Add(api.LossWindow))
	}
	if !current {
		return nil, false
	}
	anomaly = &Anomaly{Episode: *e, Is: Unmeasured, Kind: bundle.Kind}
	lasted := cmp.Or(e.Ended, f.Time).Sub(e.Began)
	switch {
	case e.State == api.Down && e.Reason != probe.PeerDown && e.Reason != probe.NoReply:
		// Those two reasons mean that the far daemon failed, and not the fabric.
		anomaly.Is = Down
		lasting = true
	case e.State == api.Lossy:
		attempts := float64(bundle.PerSecond) * max(lasted, api.LossWindow).Seconds()
		anomaly.Is = Lossy
		anomaly.Share = float64(e.Count) / max(attempts, float64(e.Count), 1)
		lasting = e.Count >= lastingStalls
	case e.State == api.Slow:
		anomaly.Is = Slow
		lasting = lasted >= lastingSlow && e.Count > 1
	case e.State == api.Apart:
		anomaly.Is = Slow
		anomaly.Usual = f.gauge.typical[class{e.Rail, e.Probe, across}]
		if anomaly.extent() < unlike {
			return nil, false // it is the one good link among the slow ones of its probe and rail
		}
	default:
		lasting = window.IsZero() || e.Overlaps(window.Since, window.Since) && e.Overlaps(window.Until, window.Until)
	}
	return anomaly, lasting
}

// explain reports whether a finding accounts for an anomaly, and keeps the first
// pair that each accounts for.
func (f *Fleet) explain(pair *Pair, anomaly *Anomaly) (explained bool) {
	for i := range f.findings {
		finding := &f.findings[i]
		if shows(finding, anomaly) && covers(finding.Place, &f.nodes[pair.src], &f.nodes[pair.dst], anomaly.Subject) {
			explained = true
			if f.Examples[i] == nil {
				f.Examples[i] = pair.Link(anomaly)
			}
		}
	}
	return explained
}

func shows(f *triage.Finding, anomaly *Anomaly) bool {
	if !f.Ended.IsZero() && !anomaly.Overlaps(f.Began, f.Ended) {
		return false
	}
	switch f.Symptom {
	case triage.Down, triage.LargeOnly:
		return anomaly.Is == Down || f.Scope == triage.ScopeDaemon && anomaly.Is == Unmeasured
	case triage.Loss:
		return anomaly.Is == Lossy
	case triage.Latency, triage.CPU:
		return anomaly.Is == Slow && anomaly.Kind == probe.Latency
	case triage.Bandwidth:
		return anomaly.Is > Healthy && anomaly.Kind == probe.Bandwidth
	default:
		return anomaly.Is > Healthy && anomaly.Kind == probe.CM
	}
}

func covers(place triage.Place, src, dst *api.Node, link api.Subject) bool {
	at := func(near, far *api.Node, rail string) bool {
		return allows(place.Node, near.Name) && allows(place.Group, near.Group) && allows(place.Rail, rail) &&
			allows(place.Src, near.Name) && allows(place.Dst, far.Name)
	}
	return (place.Path == nil || *place.Path == link.Path) && (at(src, dst, link.Rail) || at(dst, src, link.PeerRail))
}

func allows(wanted, name string) bool { return wanted == "" || wanted == name }
