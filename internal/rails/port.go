package rails

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Port is an open rail with its Runner.
type Port struct {
	Info   transport.Info
	Runner *probe.Runner
	// Life ends, with the cause, when the port can no longer be used.
	Life context.Context

	endpoint transport.Endpoint
	meter    *meter
	end      context.CancelCauseFunc
	watching sync.WaitGroup
}

// Start runs an endpoint, and owns it even if it fails. The port's Life ends
// with ctx at the latest. unreadable is told of traffic counters that cannot be read.
func Start(ctx context.Context, endpoint transport.Endpoint, unreadable func(error)) (*Port, error) {
	p := &Port{Info: endpoint.Info(), endpoint: endpoint}
	p.meter = newMeter("/sys", p.Info, unreadable)
	p.Life, p.end = context.WithCancelCause(ctx)
	var err error
	if p.Runner, err = probe.NewRunner(endpoint, p.end); err != nil {
		p.end(err)
		return nil, errors.Join(err, endpoint.Close())
	}
	p.watching.Go(func() { p.end(endpoint.Watch(p.Life)) })
	return p, nil
}

// Rate is a rail's bytes a second: as configured, or the port's, or 1 Gbit/s.
func Rate(rail config.Rail, info transport.Info) float64 {
	return cmp.Or(rail.Rate, info.BytesPerSecond, 1e9/8)
}

// BusyCheck returns a test, which takes a moment, of whether the port carries
// more than a share of its rate.
func (p *Port) BusyCheck(rail config.Rail, share float64, node string) func(context.Context) *control.Refusal {
	rate := Rate(rail, p.Info)
	return func(ctx context.Context) *control.Refusal {
		if load := p.meter.load(ctx); load > rate*share {
			return control.Refuse(probe.Busy, "%s's %s carries %.0f%% of its rate, over limits.busy_share; root can add --force", node, rail.Name, 100*load/rate)
		}
		return nil
	}
}

// Counters are the statistics of the port's library, or nil if it keeps none.
func (p *Port) Counters() map[string]uint64 {
	if counting, keeps := p.endpoint.(transport.Counting); keeps {
		return counting.Counters()
	}
	return nil
}

// Close closes the port, whose links must be closed first.
func (p *Port) Close() error {
	p.end(nil)
	p.watching.Wait()
	p.Runner.Close()
	return p.endpoint.Close()
}
