package mesh

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	progressInterval = 200 * time.Millisecond
	// maxTransferTries is how often a transfer is run while host delay withholds its rate.
	maxTransferTries = 3
)

// measure runs one probe on one pair of rails.
func (r Request) measure(ctx context.Context, near openAttempt, configured config.Probe, t target) api.Measurement {
	rail := plan.Rail{Rail: near.Rail}
	if near.port != nil {
		rail.Info = near.port.Info()
	}
	t.spec = rail.Spec(configured)
	m := api.Measurement{SrcRail: near.Name, DstRail: t.far.Name, Probe: configured.Name, Spec: t.spec}
	r.addBaseline(&m, rail)
	var err error
	switch {
	case near.port == nil:
		err = probe.Errorf(probe.RailDown, "%v", near.err)
	case !t.far.Up:
		err = control.PeerError(probe.PeerRailDown, t.far.Detail)
	case m.Spec.Kind == probe.CM:
		m.Result = t.timeSetups(ctx)
	default:
		err = r.runLink(ctx, rail, t, &m)
	}
	if err != nil {
		m.Result = probe.Failed(m.Spec, err)
	}
	if ctx.Err() != nil && m.Result.Reason != "" { // the interruption is what failed it
		m.Result = probe.Result{}
	}
	m.Slow = m.Baseline > 0 && health.Worse(m.Spec.Kind, levelOf(&m.Result), m.Baseline) > m.Tolerance
	return m
}

func (r Request) runLink(ctx context.Context, rail plan.Rail, t target, m *api.Measurement) error {
	link, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer t.session.Notify(t.closeRequest())
	m.Inline, m.PathMTU = link.Inline(), link.PathMTU()
	if r.Trace {
		m.Trace = r.trace(ctx, t)
	}
	stop := r.watchProgress(link, *m)
	if m.Spec.Kind == probe.Latency {
		runLatency(ctx, link, t.port, m)
	} else {
		m.Result = r.transfer(ctx, rail, link, t)
	}
	stop()
	return link.Close()
}

// trace comes before the measurement, since a link that fails is closed.
func (r Request) trace(ctx context.Context, t target) *api.Way {
	if !isTraceable(t.port.Info(), t.far) {
		return &api.Way{Problem: "only RoCE v2 over IPv4 between two subnets is traced, with connect: exchange"}
	}
	found, err := t.trace(ctx, r.machine)
	named := func(addresses []netip.Addr) (hops []api.Hop) {
		for _, address := range addresses {
			hops = append(hops, api.Hop{Address: address, SwitchPort: r.Config.Topology.HopAt(address)})
		}
		return hops
	}
	return &api.Way{Out: named(found.out), Back: named(found.back), Problem: errorText(err)}
}

// runLatency also counts what was resent meanwhile: by the link's socket, or else by the whole port.
func runLatency(ctx context.Context, link Link, port Port, m *api.Measurement) {
	before := port.Totals()
	m.Result = link.Run(ctx)
	after := port.Totals()
	if resent, known := link.Retransmissions(); known {
		m.Resent = &resent
	} else if before.Counted && after.Counted && after.Resent >= before.Resent {
		m.Resent = new(int(after.Resent - before.Resent))
	}
	lost := m.Result.Stalls
	if m.Resent != nil {
		lost = min(lost, *m.Resent)
	}
	m.Lossy = m.Resent != nil && health.IsLoss(lost, m.Result.Attempts)
}

// transfer waits, for up to the probe's timeout, for both ports to be free.
func (r Request) transfer(ctx context.Context, rail plan.Rail, link Link, t target) probe.Result {
	limits := newRailLimits(&settings{Config: r.Config, self: r.Self}, rail)
	deadline := time.Now().Add(t.spec.Timeout)
	for tries := 1; ; {
		var result probe.Result
		if err := limits.checkIdle(ctx, t.port); err != nil && !r.Force {
			result = probe.Failed(t.spec, err)
		} else {
			result = link.Transfer(ctx, t)
		}
		switch {
		case ctx.Err() != nil:
			return result
		case result.Reason == probe.Busy && time.Now().Before(deadline):
			time.Sleep(rand.N(progressInterval))
		case result.Reason == "" && result.BytesPerSecond == 0 && tries < maxTransferTries:
			tries++
		default:
			return result
		}
	}
}

// watchProgress reports on a link until the function that it returns is called.
func (r Request) watchProgress(link Link, m api.Measurement) (stop func()) {
	if r.Progress == nil {
		return func() {}
	}
	done := make(chan struct{})
	started := time.Now()
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			share := float64(link.Progress()) / float64(m.Spec.Samples)
			if m.Spec.Kind == probe.Bandwidth { // a transfer ends at whichever limit comes first
				ofBytes := float64(link.Progress()*int64(m.Spec.Size)) / float64(m.Spec.Bytes)
				share = max(ofBytes, time.Since(started).Seconds()/m.Spec.MaxDuration.Seconds())
			}
			r.Progress(m, min(share, 1))
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
	}
}
