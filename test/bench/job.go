package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// asRank is the argument that makes this program one rank of the job.
	asRank = "-rank"
	// jobTime is well within the silence after which the peers would give a stopped daemon up.
	jobTime = 2 * time.Second
	// catchUpTime lets a daemon that was stopped make the transfers and setups that came due. They
	// would otherwise fall into the job's next turn, and multiply the daemon's cost there.
	catchUpTime = 3 * jobTime
	// rankBytes is about a core's own cache, so that the daemon also costs the job what it evicts.
	rankBytes = 512 << 10
)

// benchJob holds the speed of a job on every core beside a daemon against its speed while that daemon is stopped.
func benchJob(ctx context.Context, out io.Writer) error {
	job := comparison[measuredNode]{
		name: "job", peer: "with the daemon stopped", target: 0.99, atLeast: true,
		format: func(speed float64) string { return fmt.Sprintf("%.1f steps/s", speed) },
		ours:   func(ctx context.Context, _ measuredNode) (float64, error) { return jobSpeed(ctx) },
		theirs: func(ctx context.Context, n measuredNode) (float64, error) {
			if err := n.process.Signal(syscall.SIGSTOP); err != nil {
				return 0, err
			}
			speed, err := jobSpeed(ctx)
			err = errors.Join(err, n.process.Signal(syscall.SIGCONT))
			time.Sleep(catchUpTime)
			return speed, err
		},
	}
	return besideSimNode(ctx, fewPeers, func(n measuredNode) error {
		return runAll(ctx, []comparison[measuredNode]{job}, n, out)
	})
}

// jobSpeed is the steps of all ranks in a second. It leaves out the time that the simulated
// peers took, since real ones run on other hosts.
func jobSpeed(ctx context.Context) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	before, unread := cpuTime(os.Getpid())
	steps := make([]int, runtime.NumCPU())
	var ranks errgroup.Group
	for i := range steps {
		ranks.Go(func() error {
			printed, err := output(ctx, []string{self, asRank})
			if err == nil {
				steps[i], err = strconv.Atoi(strings.TrimSpace(printed))
			}
			return err
		})
	}
	failed := ranks.Wait()
	after, err := cpuTime(os.Getpid())
	total := 0
	for _, count := range steps {
		total += count
	}
	available := jobTime - (after-before)/time.Duration(len(steps))
	return float64(total) / available.Seconds(), errors.Join(unread, failed, err)
}

// runRank prints how many steps it made in jobTime.
func runRank() error {
	data, steps := make([]byte, rankBytes), 0
	for began := time.Now(); time.Since(began) < jobTime; steps++ {
		sum := sha256.Sum256(data)
		copy(data, sum[:])
	}
	_, err := fmt.Println(steps)
	return err
}
