package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/historysim"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	day          = 24 * time.Hour
	historyDays  = 14
	answerTarget = time.Second
)

// benchHistory fills a store with 14 days of virtual time, asks about them, and then lets every link flap.
func benchHistory(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "history")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	disk, limits := &historysim.Disk{Disk: store.Directory(dir, "n0")}, historysim.DefaultLimits
	began := time.Now().Add(-historyDays * day).Truncate(time.Second)
	n := fillHistory(ctx, disk, began)
	status := n.Status()
	fmt.Fprintf(out, "history: %d days of %d peers × %d rails take %s (target: all within %s) %s\n",
		historyDays, fewPeers, simRails, format.Size(status.Bytes), format.Size(limits.MaxSize),
		verdict(status.Oldest.Sub(began) < time.Minute))
	n.Stop(ctx)

	opening := time.Now()
	n = historysim.Start(disk, limits, n.Now, fewPeers, simRails)
	defer n.Close()
	if _, err := n.Baselines(ctx); err != nil {
		return err
	}
	opened := time.Since(opening)
	fmt.Fprintf(out, "history: listing it and reading its baselines, beside the start, take %s (target < %v) %s\n",
		format.Duration(opened), answerTarget, verdict(opened < answerTarget))
	n.Advance(ctx, time.Minute)
	for _, length := range []time.Duration{5 * time.Minute, day, historyDays * day} {
		asked := time.Now()
		report := n.Ask(ctx, began, began.Add(length))
		took := time.Since(asked)
		fmt.Fprintf(out, "history: a question about %s takes %s, for %d episodes (target < %v) %s\n",
			format.Age(length), format.Duration(took), len(report.Episodes), answerTarget,
			verdict(took < answerTarget && !report.Cut))
	}

	most := flapEveryLink(ctx, n)
	_, err = fmt.Fprintf(out, "history: with every link flapping for a day it takes at most %s (target ≤ %s) %s\n",
		format.Size(most), format.Size(limits.MaxSize), verdict(most <= limits.MaxSize))
	return errors.Join(err, ctx.Err())
}

// fillHistory has a fabric's usual stalls, and each day an outage of one port.
func fillHistory(ctx context.Context, disk store.Disk, began time.Time) *historysim.Node {
	n := historysim.Start(disk, historysim.DefaultLimits, began, fewPeers, simRails)
	n.Loss = 2e-5
	for range historyDays {
		mend := n.Fail(n.Links()[:historysim.PortLinks]...)
		n.Advance(ctx, time.Minute)
		mend()
		n.Advance(ctx, day-time.Minute)
	}
	return n
}

// flapEveryLink returns the largest size that the store reaches.
func flapEveryLink(ctx context.Context, n *historysim.Node) (most int64) {
	for end := n.Now.Add(day); n.Now.Before(end) && ctx.Err() == nil; {
		mend := n.Fail(n.Links()...)
		n.Advance(ctx, 4*time.Second)
		mend()
		n.Advance(ctx, 6*time.Second)
		most = max(most, n.Status().Bytes)
	}
	return most
}
