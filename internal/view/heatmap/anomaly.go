package heatmap

import (
	"cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Anomaly is a link that triage does not call healthy.
type Anomaly struct {
	triage.Link
	Is State
}

var statesOf = map[api.State]State{api.Down: Down, api.Lossy: Lossy, api.Slow: Slow, api.Unclear: Unmeasured}

func (a *Anomaly) figure() string {
	if a.Is == Lossy {
		return format.Percent(a.Share)
	}
	return view.Level(a.Kind, float64(a.Level))
}

// String is as in "rail3 small: retry_exceeded".
func (a *Anomaly) String() string {
	what := cmp.Or(string(a.Reason), a.Is.String())
	switch {
	case a.Is == Lossy:
		what = a.figure() + " of attempts are lost"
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
