// Package perftest runs Debian's perftest and cmtime between two guests, on
// their first rail, as the yardsticks for our own figures.
package perftest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

const (
	// patience bounds one run: perftest waits for ever on a broken path.
	patience = 3 * time.Minute
	// common selects rxe0's IPv4 GID, and ignores the emulated CPU's odd frequency.
	common = "-d rxe0 -x 1 -F"
)

// Pair is the two ends of a measurement.
type Pair struct{ Client, Server *lab.Guest }

// Latency returns the median that a tool such as ib_read_lat reports, which for
// sends and writes is half a round trip.
func (p Pair) Latency(ctx context.Context, tool, args string) (time.Duration, error) {
	const typicalColumn = 4
	microseconds, err := p.figure(ctx, tool, args, typicalColumn)
	return time.Duration(microseconds * float64(time.Microsecond)), err
}

// Bandwidth returns the average that a tool such as ib_write_bw reports, in
// bytes a second.
func (p Pair) Bandwidth(ctx context.Context, tool, args string) (float64, error) {
	const averageColumn = 3
	mebibytes, err := p.figure(ctx, tool, "--noPeak "+args, averageColumn) // which it labels MB
	return mebibytes * (1 << 20), err
}

func (p Pair) figure(ctx context.Context, tool, args string, column int) (float64, error) {
	command := strings.Join([]string{tool, common, args}, " ")
	output, err := p.run(ctx, command, "ss -Hltn sport = :18515 | grep -q .", command+" "+p.Server.MgmtAddr().String())
	if err != nil {
		return 0, err
	}
	_, table, _ := strings.Cut(output, "#bytes")
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > column {
			if _, err := strconv.Atoi(fields[0]); err == nil {
				return strconv.ParseFloat(fields[column], 64)
			}
		}
	}
	return 0, fmt.Errorf("%s printed no result:\n%s", tool, output)
}

// Setup returns the sum of cmtime's totals, from creating the IDs to having
// them all connected.
func (p Pair) Setup(ctx context.Context, connections int) (time.Duration, error) {
	server, client := p.Server.RailAddr(0), p.Client.RailAddr(0)
	output, err := p.run(ctx, fmt.Sprintf("cmtime -b %v", server),
		"rdma resource show cm_id | grep -q 'LISTEN.*cmtime'",
		fmt.Sprintf("cmtime -s %v -b %v -c %d", server, client, connections))
	if err != nil {
		return 0, err
	}
	var total time.Duration
	for _, step := range []string{"create id", "bind addr", "resolve addr", "resolve route", "create qp", "connect"} {
		var milliseconds float64
		_, row, _ := strings.Cut(output, fmt.Sprintf("\n%-13s:", step))
		if _, err := fmt.Sscan(row, &milliseconds); err != nil {
			return 0, fmt.Errorf("cmtime printed no total for %q:\n%s", step, output)
		}
		total += time.Duration(milliseconds * float64(time.Millisecond))
	}
	return total, nil
}

// run starts a server, waits until the shell test listening passes, and returns
// what the client prints.
func (p Pair) run(ctx context.Context, serve, listening, client string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	server, err := p.Server.Start(ctx, serve)
	if err != nil {
		return "", err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = server.Signal(ctx, syscall.SIGKILL) // it has usually ended by itself
		_, _ = server.Wait(ctx)
	}()
	err = lab.Await(ctx, patience, func() error {
		_, err := p.Server.Run(ctx, listening)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s did not listen: %w\n%s", serve, err, server.Output())
	}
	return p.Client.Run(ctx, client)
}
