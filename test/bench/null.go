package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/nopeer"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	nullRounds   = 15
	nullSamples  = 200_000   // in a round
	nullMessages = 4_000_000 // in a round

	windowTarget = 60 // ns
	rateTarget   = 12 // million messages a second: 400 Gbit/s at 4 KiB
)

// nullRig is the shipped loops on a device that costs next to nothing.
type nullRig struct {
	port                    *probe.Port
	sampler, single, stream *probe.Link
	cleanup                 transport.Cleanup
}

// nullFigures has an entry for each round. Times are nanoseconds.
type nullFigures struct {
	clock, median, mean, allocations, messageRate []float64
}

// benchNull prints what the loops themselves cost. Each figure is the median of
// interleaved rounds.
func benchNull(ctx context.Context, out io.Writer) (err error) {
	var rig nullRig
	defer func() { err = errors.Join(err, rig.cleanup.Close()) }()
	if err := rig.open(ctx); err != nil {
		return fmt.Errorf("open the null device: %w", err)
	}
	var figures nullFigures
	for range nullRounds {
		if err := rig.round(ctx, &figures); err != nil {
			return fmt.Errorf("null device: %w", err)
		}
	}

	median, mean := middle(figures.median), middle(figures.mean)
	// Whole allocations, as Go's own benchmarks count: the runtime makes a stray one now and then.
	allocations, rate := int(max(0, middle(figures.allocations))), middle(figures.messageRate)/1e6
	_, err = fmt.Fprintf(out, "null: timed window: median %.0f ns, mean %.1f ns a sample (target ≤ %d ns) %s; one clock read %.1f ns\n"+
		"null: allocations: %d a sample (target 0) %s; %d in all for %d samples\n"+
		"null: stream at 4 KiB: %.1f M messages/s on one core (target ≥ %d M) %s\n",
		median, mean, windowTarget, verdict(max(median, mean) <= windowTarget), middle(figures.clock),
		allocations/nullSamples, verdict(allocations < nullSamples), allocations, nullSamples, rate, rateTarget, verdict(rate >= rateTarget))
	return err
}

func (r *nullRig) open(ctx context.Context) error {
	fabric := &sim.Fabric{Alone: true}
	r.cleanup.Add(fabric.Close)
	transport.Register("null", func() (transport.Endpoint, error) { return fabric.Open() })
	var err error
	if r.port, err = new(probe.Host).Open(probe.PortConfig{Transport: "null"}); err != nil {
		return err
	}
	r.cleanup.Add(r.port.Close)

	many, one := probe.Defaults(probe.Latency, probe.Write), probe.Defaults(probe.Latency, probe.Write)
	many.Samples, one.Samples = nullSamples, 1
	stream := probe.Defaults(probe.Bandwidth, probe.Write)
	stream.Size, stream.Bytes, stream.MaxDuration = 4<<10, nullMessages*4<<10, time.Second
	for link, spec := range map[**probe.Link]probe.Spec{&r.sampler: many, &r.single: one, &r.stream: stream} {
		// One-sided operations need nothing of a peer, so the link is its own.
		toItself := func(_ context.Context, offer probe.Offer) ([]byte, error) { return offer.Address, nil }
		if *link, err = r.port.Connect(ctx, spec, probe.Route{}, toItself); err != nil {
			return err
		}
	}
	return nil
}

// run also counts the process's heap allocations meanwhile.
func (r *nullRig) run(ctx context.Context, link *probe.Link) (result *probe.Result, allocations float64, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if link == r.stream {
		result = new(link.Transfer(ctx, nopeer.Peer{}))
	} else {
		result = new(link.Run(ctx))
	}
	runtime.ReadMemStats(&after)
	switch {
	case r.port.Context().Err() != nil:
		return nil, 0, context.Cause(r.port.Context())
	case result.Reason != "":
		return nil, 0, fmt.Errorf("%s: %s", result.Reason, result.Detail)
	default:
		return result, float64(after.Mallocs - before.Mallocs), ctx.Err()
	}
}

func (r *nullRig) round(ctx context.Context, figures *nullFigures) error {
	figures.clock = append(figures.clock, float64(sim.TimeClockReads(nullSamples))/nullSamples)

	// A run of one sample shows what a run allocates whatever its length.
	_, perRun, err := r.run(ctx, r.single)
	if err != nil {
		return err
	}
	result, allocations, err := r.run(ctx, r.sampler)
	if err != nil {
		return err
	}
	raw := slices.Concat(result.Samples, result.Withheld)
	slices.Sort(raw)
	var sum time.Duration
	for _, sample := range raw {
		sum += sample
	}
	figures.median = append(figures.median, float64(raw[len(raw)/2]))
	figures.mean = append(figures.mean, float64(sum)/float64(len(raw)))
	figures.allocations = append(figures.allocations, allocations-perRun)

	// Timed from outside, so that a rate withheld on a busy host counts too.
	began := time.Now()
	if result, _, err = r.run(ctx, r.stream); err != nil {
		return err
	}
	figures.messageRate = append(figures.messageRate, float64(result.Bytes/(4<<10))/time.Since(began).Seconds())
	return nil
}
