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

// Sign is what is amiss with one link.
type Sign struct {
	api.Episode
	Is   State
	Kind probe.Kind
	// Share is that of a lossy link's attempts which stalled.
	Share float64
}

func (s *Sign) figure() string {
	if s.Is == Lossy {
		return fmt.Sprintf("%.1f%%", 100*s.Share)
	}
	return view.Level(s.Kind, float64(s.Level))
}

// String is as in "rail3 small: retry_exceeded".
func (s *Sign) String() string {
	what := cmp.Or(string(s.Reason), s.Is.String())
	switch {
	case s.Is == Lossy:
		what = s.figure() + " of attempts stall"
	case s.Is == Slow && s.Usual > 0:
		what = s.figure() + ", against " + view.Level(s.Kind, float64(s.Usual))
	case s.Is == Slow:
		what = s.figure()
	}
	return s.Rail + " " + s.Probe + ": " + what
}

// worse is the graver of two signs, either of which may be nil, or else the first.
func worse(a, b *Sign) *Sign {
	if a == nil || b != nil && cmp.Or(cmp.Compare(b.Is, a.Is), cmp.Compare(b.extent(), a.extent())) > 0 {
		return b
	}
	return a
}

// extent compares signs of one state.
func (s *Sign) extent() float64 {
	if s.Is == Slow {
		return excess(s.Kind, s.Level, s.Usual)
	}
	return s.Share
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

// read says what an episode makes of its link, and whether it can be believed
// without a finding. It returns nil if it makes nothing of it.
func (s *Survey) read(e *api.Episode, bundle *api.Bundle, across bool) (sign *Sign, lasting bool) {
	window, current := s.Window, e.Open()
	switch {
	case !window.IsZero():
		current = e.Overlaps(window.Since, window.Until)
	case e.State == api.Lossy:
		current = e.Overlaps(s.Time.Add(-api.LossWindow), s.Time.Add(api.LossWindow))
	}
	if !current {
		return nil, false
	}
	sign = &Sign{Episode: *e, Is: Unmeasured, Kind: bundle.Kind}
	lasted := cmp.Or(e.Ended, s.Time).Sub(e.Began)
	switch {
	case e.State == api.Down && e.Reason != probe.PeerDown && e.Reason != probe.NoReply: // those are the daemon's doing
		sign.Is, lasting = Down, true
	case e.State == api.Lossy:
		attempts := float64(bundle.PerSecond) * max(lasted, api.LossWindow).Seconds()
		sign.Is, sign.Share, lasting = Lossy, float64(e.Count)/max(attempts, float64(e.Count), 1), e.Count >= lastingStalls
	case e.State == api.Slow:
		sign.Is, lasting = Slow, lasted >= lastingSlow && e.Count > 1
	case e.State == api.Apart:
		if sign.Is, sign.Usual = Slow, s.gauge.typical[class{e.Rail, e.Probe, across}]; sign.extent() < unlike {
			return nil, false // it is the one good link of a slow bundle
		}
	default:
		lasting = window.IsZero() || e.Overlaps(window.Since, window.Since) && e.Overlaps(window.Until, window.Until)
	}
	return sign, lasting
}

// explain reports whether a finding accounts for a sign, and keeps the first
// pair that each accounts for.
func (s *Survey) explain(pair *Pair, sign *Sign) (explained bool) {
	for i := range s.findings {
		if f := &s.findings[i]; shows(f, sign) && covers(f.Place, &s.nodes[pair.src], &s.nodes[pair.dst], sign.Subject) {
			if explained = true; s.Examples[i] == nil {
				s.Examples[i] = &Example{pair.Src, sign.Subject}
			}
		}
	}
	return explained
}

func shows(f *triage.Finding, sign *Sign) bool {
	if !f.Ended.IsZero() && !sign.Overlaps(f.Began, f.Ended) {
		return false
	}
	switch f.Symptom {
	case triage.Down, triage.LargeOnly:
		return sign.Is == Down || f.Scope == triage.ScopeDaemon && sign.Is == Unmeasured
	case triage.Loss:
		return sign.Is == Lossy
	case triage.Latency, triage.CPU:
		return sign.Is == Slow && sign.Kind == probe.Latency
	case triage.Bandwidth:
		return sign.Is > Sound && sign.Kind == probe.Bandwidth
	default:
		return sign.Is > Sound && sign.Kind == probe.CM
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
