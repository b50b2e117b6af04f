package goruntime

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestGoroutinesRunWithTheUsualSlackOnThreadsThatAreThereAlready(t *testing.T) {
	Configure()
	before, err := os.ReadDir("/proc/self/task")
	if err != nil {
		t.Fatal(err)
	}
	const atOnce = threads / 2
	var held, done sync.WaitGroup
	var slackened atomic.Int32
	held.Add(atOnce)
	for range atOnce {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err != nil || slack >= 1_000_000 {
				slackened.Add(1)
			}
			held.Done()
			held.Wait()
		})
	}
	done.Wait()
	if count := slackened.Load(); count > processors { // one for each may only ever have scheduled
		t.Errorf("%d threads have the monitor's slack", count)
	}
	if after, _ := os.ReadDir("/proc/self/task"); len(after) > len(before)+processors { // likewise
		t.Errorf("the threads went from %d to %d", len(before), len(after))
	}
}
