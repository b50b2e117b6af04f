package mesh

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// baselineTimeout is what a local daemon that hangs adds to a measurement.
const baselineTimeout = time.Second

// scheduledLinks asks this node's daemon for its links to the peer. Without a daemon there are none.
func (r Request) scheduledLinks(ctx context.Context, source netip.Addr) []api.PairLink {
	ctx, cancel := context.WithTimeout(ctx, baselineTimeout)
	defer cancel()
	session, _, err := r.dial(ctx, r.Self, source, r.Probes[0].Spec.Timeout)
	if err != nil {
		return nil
	}
	reply, err := session.CallOnce(ctx, control.Request{Pair: &control.PairQuestion{Peer: r.Peer.Name}})
	if err != nil || reply.Pair == nil {
		return nil
	}
	return reply.Pair.Links
}

// addBaseline gives a measurement the baseline of the scheduled link that measures the same, if there is one.
func (r Request) addBaseline(m *api.Measurement, rail plan.Rail) {
	for _, link := range r.scheduled {
		i := slices.IndexFunc(r.Config.Probes, func(p config.Probe) bool { return p.Name == link.Probe })
		sameRoute := link.SrcRail == m.SrcRail && link.DstRail == m.DstRail && link.Path == r.Path
		if i >= 0 && sameRoute && link.Tolerance > 0 && isComparable(m.Spec, rail.Spec(r.Config.Probes[i])) {
			m.Baseline, m.Tolerance = float64(link.Usual), float64(link.Tolerance)
		}
	}
}

// isComparable reports whether a measurement should read at least as well as a scheduled one. It may be longer.
func isComparable(measured, scheduled probe.Spec) bool {
	asLong := measured.Bytes >= scheduled.Bytes && measured.MaxDuration >= scheduled.MaxDuration
	measured.Samples, measured.Timeout = scheduled.Samples, scheduled.Timeout
	measured.AckTimeout, measured.RetryCount = scheduled.AckTimeout, scheduled.RetryCount
	measured.Bytes, measured.MaxDuration = scheduled.Bytes, scheduled.MaxDuration
	return asLong && measured == scheduled
}

// confirmSlow repeats a slow measurement, as the daemon would, since noise only makes one worse.
// It keeps the slow one if the next is skipped or interrupted.
func confirmSlow(measure func() api.Measurement) api.Measurement {
	m := measure()
	for readings := 1; m.Slow && readings < health.Confirmed; readings++ {
		next := measure()
		if next.Result.Attempts == 0 {
			break
		}
		m = next
	}
	return m
}
