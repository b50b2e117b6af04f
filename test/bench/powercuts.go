package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	defaultCuts = 20
	lossTarget  = 10 * time.Second
	writeTarget = 500 << 20 // a day
	writeTime   = 2 * time.Minute
)

// diskGuest is a guest with an ext4 disk on /mnt, and the program that writes a history there.
type diskGuest struct {
	*lab.Guest
	writer string
}

// benchPowerCuts cuts a guest's power while a port flaps, and measures what a history writes to its device.
func benchPowerCuts(ctx context.Context, out io.Writer) (err error) {
	cuts, err := countFrom("BENCH_TRIALS", defaultCuts)
	if err != nil {
		return err
	}
	built, err := lab.Build(ctx, "./test/bench/historywriter")
	if err != nil {
		return err
	}
	cluster, err := lab.Start(ctx, lab.Options{Guests: 1, Disk: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	g := diskGuest{Guest: cluster.Guests[0]}
	if g.writer, err = cluster.Install(ctx, built); err != nil {
		return err
	}
	if err := g.MountDisk(ctx, "/mnt"); err != nil {
		return err
	}
	var worst time.Duration
	for range cuts {
		lost, err := g.cutPower(ctx)
		if err != nil {
			return err
		}
		worst = max(worst, lost)
	}
	fmt.Fprintf(out, "power-cuts: the store opened after each of %d, and lacked no outage older than %s (target ≤ %v) %s\n",
		cuts, format.Duration(worst), lossTarget, verdict(worst <= lossTarget))
	for _, mode := range []string{"idle", "flap"} {
		written, err := g.writtenInADay(ctx, mode)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "power-cuts: %s, %v on ext4 come to %s a day (target < %s) %s\n",
			mode, writeTime, format.Size(written), format.Size(writeTarget), verdict(written < writeTarget))
	}
	return nil
}

// cutPower returns the age, at the cut, of the oldest outage that was lost.
func (g diskGuest) cutPower(ctx context.Context) (lost time.Duration, err error) {
	writer, err := g.Start(ctx, g.writer+" flap /mnt")
	if err != nil {
		return 0, err
	}
	err = lab.Await(ctx, time.Minute, func() error {
		if strings.Count(writer.Output(), "\n") < 2 {
			return errors.New("too few outages: " + writer.Output())
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	time.Sleep(rand.N(6 * time.Second))
	outages := strings.Fields(writer.Output())
	clock, err := g.Run(ctx, "date +%s%3N")
	g.PowerOff()
	if err := errors.Join(err, g.PowerOn(ctx), g.MountDisk(ctx, "/mnt")); err != nil {
		return 0, err
	}
	missing, err := g.Run(ctx, g.writer+" check /mnt "+strings.Join(outages, " "))
	if err != nil || missing == "" {
		return 0, err
	}
	cutAt, errCut := strconv.ParseInt(strings.TrimSpace(clock), 10, 64)
	oldest, errOldest := strconv.ParseInt(strings.Fields(missing)[0], 10, 64)
	return time.Duration(cutAt-oldest) * time.Millisecond, errors.Join(errCut, errOldest)
}

// writtenInADay extends what the device counts in writeTime, which includes the file system's own writes.
func (g diskGuest) writtenInADay(ctx context.Context, mode string) (bytes int64, err error) {
	const sectorsWritten, sector = "sync; awk '{print $7}' /sys/block/vda/stat", 512
	var sectors [2]int64
	writer, err := g.Start(ctx, g.writer+" "+mode+" /mnt")
	for i := 0; i < len(sectors) && err == nil; i++ {
		time.Sleep(time.Duration(i) * writeTime)
		var count string
		if count, err = g.Run(ctx, sectorsWritten); err == nil {
			sectors[i], err = strconv.ParseInt(strings.TrimSpace(count), 10, 64)
		}
	}
	if err != nil {
		return 0, err
	}
	return (sectors[1] - sectors[0]) * sector * int64(day/writeTime), writer.Signal(ctx, syscall.SIGKILL)
}
