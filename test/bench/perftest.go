package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/perftest"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// Settings that both sides get, each in its own words.
const (
	samples     = 5000
	messages    = 200
	messageSize = 64 << 10
	connections = 50
)

var comparisons = []comparison[*bench]{
	latency("read-lat", "--op read --size 64", "ib_read_lat", "-s 64", 1, samples),
	latency("atomic-lat", "--op fetch_add", "ib_atomic_lat", "-A FETCH_AND_ADD", 1, samples),
	latency("send-lat", "--op send --size 64 --inline 0", "ib_send_lat", "-s 64 -I 0", 2, samples),
	bandwidth("write-bw", "--op write", "ib_write_bw", ""),
	bandwidth("read-bw", "--op read --read-depth 16", "ib_read_bw", "-o 16"),
	bandwidth("send-bw", "--op send --rx-depth 512", "ib_send_bw", "-r 512"),
	shaped(latency("delayed-lat", "--op send --size 64 --inline 0", "ib_send_lat", "-s 64 -I 0", 2, 30), delayRail),
	shaped(bandwidth("limited-bw", "--op write", "ib_write_bw", ""), limitRail),
	{
		name: "cm", peer: "cmtime", target: 1.10, format: formatSeconds,
		ours: probing(fmt.Sprintf("--kind cm --connections %d", connections), setupSeconds),
		theirs: func(ctx context.Context, b *bench) (float64, error) {
			total, err := b.pair.Setup(ctx, connections)
			return total.Seconds(), err
		},
	},
}

// latency compares medians over all samples, those that we withhold included.
// The tool's figure is a round trip divided by halves.
func latency(name, flags, tool, args string, halves float64, samples int) comparison[*bench] {
	peer := tool
	if halves != 1 {
		peer = "twice " + tool
	}
	return comparison[*bench]{
		name: name, peer: peer, target: 1.10, format: formatSeconds,
		ours: probing(fmt.Sprintf("--wait poll --samples %d %s", samples, flags),
			func(s api.Summary) float64 { return s.RawMedian }),
		theirs: func(ctx context.Context, b *bench) (float64, error) {
			median, err := b.pair.Latency(ctx, tool, fmt.Sprintf("-n %d %s", samples, args))
			return halves * median.Seconds(), err
		},
	}
}

func bandwidth(name, flags, tool, args string) comparison[*bench] {
	flags += fmt.Sprintf(" --kind bandwidth --size %d --bytes %d --max-duration 1m --depth 16 --post-list 4",
		messageSize, messages*messageSize)
	args += fmt.Sprintf(" -s %d -n %d -t 16 -l 4 -Q 4", messageSize, messages)
	return comparison[*bench]{
		name: name, peer: tool, target: 0.95, atLeast: true, format: format.Rate,
		ours:   probing(flags, func(s api.Summary) float64 { return s.BytesPerSecond }),
		theirs: func(ctx context.Context, b *bench) (float64, error) { return b.pair.Bandwidth(ctx, tool, args) },
	}
}

func probing(flags string, figure func(api.Summary) float64) measurement[*bench] {
	return func(ctx context.Context, b *bench) (float64, error) {
		results, err := b.client.Probe(ctx, "node2 --rail rxe0 --retry-count 7 --timeout 10s "+flags)
		if err != nil {
			return 0, err
		}
		if results[0].Reason != "" || figure(results[0]) == 0 {
			return 0, fmt.Errorf("probe %s gave no figure: %+v", flags, results[0])
		}
		return figure(results[0]), nil
	}
}

func setupSeconds(s api.Summary) float64 {
	var total float64
	for name, step := range s.Steps {
		if name != "disconnect" && name != "destroy" {
			total += step.Total
		}
	}
	return total
}

func formatSeconds(seconds float64) string {
	return format.Duration(time.Duration(seconds * float64(time.Second)))
}

// bench is two guests. The server's daemon only responds, and runs throughout.
type bench struct {
	client *node.Node
	pair   perftest.Pair
}

func startBench(ctx context.Context, nodes node.Nodes) (*bench, error) {
	const config = `{peers: ["node[1-2]"], probes: []}`
	if err := errors.Join(nodes[0].Configure(ctx, config), nodes[1:].Start(ctx, config)); err != nil {
		return nil, err
	}
	return &bench{client: nodes[0], pair: perftest.Pair{Client: nodes[0].Guest, Server: nodes[1].Guest}}, nil
}

func benchComparisons(ctx context.Context, chosen []comparison[*bench], out io.Writer) error {
	return inLab(ctx, 2, func(nodes node.Nodes) error {
		b, err := startBench(ctx, nodes)
		if err != nil {
			return err
		}
		return runAll(ctx, chosen, b, out)
	})
}

// shaped makes a comparison with a fault in force, which both tools should then read alike.
func shaped(c comparison[*bench], shape func(context.Context, perftest.Pair) (lab.Undo, error)) comparison[*bench] {
	under := func(measure measurement[*bench]) measurement[*bench] {
		return func(ctx context.Context, b *bench) (float64, error) {
			undo, err := shape(ctx, b.pair)
			if err != nil {
				return 0, err
			}
			figure, err := measure(ctx, b)
			return figure, errors.Join(err, undo(ctx))
		}
	}
	c.ours = under(c.ours)
	c.theirs = under(c.theirs)
	return c
}

func delayRail(ctx context.Context, p perftest.Pair) (lab.Undo, error) {
	return p.Server.Delay(ctx, 0, 40*time.Millisecond)
}

func limitRail(ctx context.Context, p perftest.Pair) (lab.Undo, error) {
	return p.Client.Limit(ctx, 0, 16_000_000)
}
