package plan

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Pace is how often each link of a probe runs.
type Pace struct {
	Probe      string
	Configured time.Duration
	Interval   time.Duration // once limits apply; 0: never
	HeldBy     string        // what makes it longer than Configured, if anything does
}

// applyLimits lengthens the intervals of the links that a limit holds back.
func applyLimits(cfg *config.Config, rails []*railLinks) {
	tick := Tick(cfg).Seconds()
	var setups, infiniBandSetups []*linkGroup
	for _, r := range rails {
		rate := r.rail.BytesPerSecond()
		// A rail starts a transfer only on a tick, and only when it has none.
		seconds := func(g *linkGroup) float64 { return math.Ceil(g.runBytes/rate/tick) * tick }
		bytes := func(g *linkGroup) float64 { return g.runBytes }
		// Each direction has a budget of its own.
		for _, transfers := range [][]*linkGroup{r.own.ofKind(probe.Bandwidth), r.served.ofKind(probe.Bandwidth)} {
			fitBudget(transfers, 1, seconds, "one transfer at a time")
			fitBudget(transfers, rate*cfg.Limits.BandwidthShare, bytes, "limits.bandwidth_share")
		}
		setups = append(setups, r.own.ofKind(probe.CM)...)
		if r.rail.Info.LinkLayer == probe.InfiniBand {
			infiniBandSetups = append(infiniBandSetups, r.own.ofKind(probe.CM)...)
		}
	}
	one := func(*linkGroup) float64 { return 1 }
	connections := func(g *linkGroup) float64 { return float64(g.spec.Connections) }
	fitBudget(infiniBandSetups, InfiniBandSetupRate(cfg), connections, "InfiniBand's 100 cm probes a second for the fleet")
	fitBudget(setups, cfg.Limits.CMPerSecond, one, "limits.cm_per_second")
}

// fitBudget fits links into a budget of so much a second. The link that has waited
// longest goes first, so all that are held back run at one interval, whatever
// they cost. Those with a longer interval of their own keep it.
func fitBudget(groups []*linkGroup, perSecond float64, costOfRun func(*linkGroup) float64, limit string) {
	const step = 100 * time.Millisecond
	shortest := step * time.Duration(sort.Search(math.MaxInt32, func(steps int) bool {
		spent := 0.0
		for _, g := range groups {
			spent += float64(g.links) * costOfRun(g) / max(g.Interval, time.Duration(steps)*step).Seconds()
		}
		return spent <= perSecond*(1+1e-9)
	}))
	for _, g := range groups {
		if perSecond == 0 {
			g.Interval, g.HeldBy = 0, limit
		} else if shortest > g.Interval {
			g.Interval, g.HeldBy = shortest, limit
		}
	}
}

// runBytes is the payload of one run of a link, in both directions.
func runBytes(spec probe.Spec, rail Rail) float64 {
	bytes := float64(spec.Size) * float64(spec.Samples)
	if spec.Kind == probe.Bandwidth {
		inFlight := float64(spec.Size) * float64(spec.Depth*spec.QPs) // drains after max_duration
		bytes = min(float64(spec.Bytes), rail.BytesPerSecond()*spec.MaxDuration.Seconds()+inFlight)
	}
	if spec.Bidirectional || spec.Kind == probe.Latency && spec.Op.TwoSided() {
		return 2 * bytes
	}
	return bytes
}

// paces returns the pace of each probe that has links in the set, in the config's order.
func (s *linkSet) paces(probes []config.Probe) []Pace {
	var paces []Pace
	for _, p := range probes {
		if i := slices.IndexFunc(s.groups, func(g *linkGroup) bool { return g.Probe == p.Name }); i >= 0 {
			paces = append(paces, s.groups[i].Pace)
		}
	}
	return paces
}

func (s *linkSet) bytesPerSecond() (total float64) {
	for _, g := range s.groups {
		if g.Interval > 0 {
			total += float64(g.links) * g.runBytes / g.Interval.Seconds()
		}
	}
	return total
}
