package ondemand

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/initiator"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	progressInterval = 200 * time.Millisecond
	// transferTries is how often a transfer is run while host delay spoils it.
	transferTries = 3
)

func (r Request) measure(ctx context.Context, near localRail, configured config.Probe, target initiator.Target) api.Measurement {
	target.Spec = configured.SpecOn(near.Rail)
	if near.port != nil {
		target.Spec = rails.SpecOn(configured, near.Rail, near.port.Info.Ops)
	}
	m := api.Measurement{SrcRail: near.Name, DstRail: target.Rail.Name, Spec: target.Spec}
	var refusal *control.Refusal
	switch {
	case near.port == nil:
		refusal = control.Refuse(probe.RailDown, "%v", near.cause)
	case !target.Rail.Up:
		refusal = control.Relay(probe.PeerRailDown, target.Rail.Detail)
	case m.Spec.Kind == probe.CM:
		m.Result = target.TimeSetups(ctx)
	default:
		refusal = r.runLink(ctx, near, target, &m)
	}
	if refusal != nil {
		m.Result = probe.Failed(m.Spec, refusal.Reason, refusal.Detail)
	}
	if ctx.Err() != nil && m.Result.Reason != "" { // the interruption is what failed it
		m.Result = probe.Result{}
	}
	return m
}

func (r Request) runLink(ctx context.Context, near localRail, target initiator.Target, m *api.Measurement) *control.Refusal {
	link, refusal := target.Connect(ctx)
	if refusal != nil {
		return refusal
	}
	granted := link.Granted()
	m.Inline, m.PathMTU = granted.Inline, granted.MTU
	stop := r.watchProgress(link, *m)
	if m.Spec.Kind == probe.Latency {
		m.Result = *link.Begin()(ctx)
	} else {
		m.Result = r.transfer(ctx, near, link, target)
	}
	stop()
	if err := link.Close(target.Session); err != nil {
		return initiator.Explain(err)
	}
	return nil
}

// transfer waits, for up to the timeout, for both ports to be free.
func (r Request) transfer(ctx context.Context, near localRail, link *initiator.Link, target initiator.Target) probe.Result {
	busy := near.port.BusyCheck(near.Rail, r.Config.Limits.BusyShare, r.Self.Name)
	giveUp := time.Now().Add(target.Spec.Timeout)
	for tries := 1; ; {
		var result probe.Result
		if refusal := busy(ctx); refusal != nil && !r.Force {
			result = probe.Failed(target.Spec, refusal.Reason, refusal.Detail)
		} else {
			result = link.Transfer(ctx, target.Session, r.Force, func() {})
		}
		switch {
		case ctx.Err() != nil:
			return result
		case result.Reason == probe.Busy && time.Now().Before(giveUp):
			time.Sleep(rand.N(progressInterval))
		case result.Reason == "" && result.BytesPerSecond == 0 && tries < transferTries:
			tries++
		default:
			return result
		}
	}
}

// watchProgress reports on a link until the function that it returns is called.
func (r Request) watchProgress(link *initiator.Link, m api.Measurement) (stop func()) {
	if r.Progress == nil {
		return func() {}
	}
	done, started := make(chan struct{}), time.Now()
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			share := float64(link.Progress()) / float64(m.Spec.Samples)
			if m.Spec.Kind == probe.Bandwidth { // it ends at whichever limit comes first
				share = max(float64(link.Progress()*int64(m.Spec.Size))/float64(m.Spec.Bytes), time.Since(started).Seconds()/m.Spec.MaxDuration.Seconds())
			}
			r.Progress(m, min(share, 1))
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
		}
	})
	return func() { close(done); watching.Wait() }
}
