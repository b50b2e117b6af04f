package mesh

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// clientTracePause is the least time between two traces for one client.
	clientTracePause = 100 * time.Millisecond
	// traceTimeout leaves time to answer before the client gives up.
	traceTimeout = control.SilenceLimit / 2
)

// trace follows the way back of a link that a client holds, so a caller cannot have packets sent anywhere else.
func (r *responder) trace(ctx context.Context, c *client, handle control.Handle) control.Reply {
	var s *servedLink
	tooSoon := false
	r.locked(func() {
		s, tooSoon = c.links[handle.Slot], r.clock.Now().Before(c.traceAt)
		if !tooSoon {
			c.traceAt = r.clock.Now().Add(clientTracePause)
		}
	})
	switch {
	case r.settings.Load().Topology.Trace == config.Off:
		return control.Refuse(probe.Errorf(probe.Unsupported, "its topology.trace is off"))
	case s == nil || s.handle != handle:
		return control.Refuse(errNoSuchLink)
	case tooSoon:
		return control.Refuse(probe.Errorf(probe.Busy, "it has only just traced for this caller"))
	}
	ctx, cancel := context.WithTimeout(ctx, traceTimeout)
	defer cancel()
	back := probe.Route{From: s.route.To, To: s.route.From, FlowLabel: s.route.FlowLabel}
	hops, err := r.prober.host.Trace(ctx, back, s.spec.DSCP)
	return control.Reply{Traced: &control.Traced{Hops: hops, Problem: errorText(err)}}
}
