package plan

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// pace lengthens the intervals of the links that a limit holds back.
func pace(cfg *config.Config, loads []*load) {
	tick := Tick(cfg)
	var setups, infiniBandSetups []*bundle
	for _, l := range loads {
		rate := l.rail.BytesPerSecond()
		// A rail starts a transfer only on a tick, and only when it has none.
		occupied := func(b *bundle) float64 { return math.Ceil(b.runBytes/rate/tick.Seconds()) * tick.Seconds() }
		// Each direction has a budget of its own.
		for _, transfers := range [][]*bundle{ofKind(probe.Bandwidth, l.own), ofKind(probe.Bandwidth, l.served)} {
			share(transfers, 1, occupied, "one transfer at a time")
			share(transfers, rate*cfg.Limits.BandwidthShare, func(b *bundle) float64 { return b.runBytes }, "limits.bandwidth_share")
		}
		own := ofKind(probe.CM, l.own)
		if setups = append(setups, own...); l.rail.Info.LinkLayer == transport.InfiniBand {
			infiniBandSetups = append(infiniBandSetups, own...)
		}
	}
	one := func(*bundle) float64 { return 1 }
	share(infiniBandSetups, InfiniBandSetupRate(cfg), one, "InfiniBand's 100 cm probes a second for the fleet")
	share(setups, cfg.Limits.CMPerSecond, one, "limits.cm_per_second")
}

// share fits links into a budget of so much a second. Whoever has waited longest
// goes first, so all that are held come round at one interval, whatever they
// cost, and those with a longer interval of their own keep it.
func share(bundles []*bundle, perSecond float64, costOfRun func(*bundle) float64, limit string) {
	demand := map[time.Duration]float64{} // of one round, by interval
	for _, b := range bundles {
		demand[b.interval] += float64(b.paths) * costOfRun(b)
	}
	const longestRound = math.MaxInt32 // steps, which make years
	const step = 100 * time.Millisecond
	steps := sort.Search(longestRound, func(steps int) bool {
		spent := 0.0
		for interval, cost := range demand {
			spent += cost / max(interval, time.Duration(steps)*step).Seconds()
		}
		return spent <= perSecond*(1+1e-9)
	})
	for _, b := range bundles {
		if round := time.Duration(steps) * step; perSecond == 0 {
			b.interval, b.heldBy = 0, limit
		} else if round > b.interval {
			b.interval, b.heldBy = round, limit
		}
	}
}

func paces(probes []config.Probe, own []*bundle) []Pace {
	var paces []Pace
	for _, p := range probes {
		if i := slices.IndexFunc(own, func(b *bundle) bool { return b.probe == p.Name }); i >= 0 {
			paces = append(paces, Pace{Probe: p.Name, Configured: p.Interval, Interval: own[i].interval, HeldBy: own[i].heldBy})
		}
	}
	return paces
}

func bytesPerSecond(bundles []*bundle) (total float64) {
	for _, b := range bundles {
		if b.interval > 0 {
			total += float64(b.paths) * b.runBytes / b.interval.Seconds()
		}
	}
	return total
}
