// Package goruntime fits Go's runtime to a daemon that shares its host with jobs.
package goruntime

// #include "slack.h"
import "C"

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	// processors is for Go code alone: a rail's timed loop runs in C, beside them.
	processors = 2
	// threads covers the rails that spin and the calls that sleep in the kernel
	// at one time, unless many peers fail at once.
	threads = 16
	// heapGrowth is in percent. Little but a scrape allocates, so collecting sooner costs little.
	heapGrowth = 25
)

// Configure must be called first by a program that imports this package.
//
// It limits the processors, unless GOMAXPROCS is set: on a host with
// hundreds, each would cost memory and a collector's thread. It also makes the
// threads now. Go never ends one, so the count would otherwise creep up over
// the first hours, and look like a leak.
func Configure() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(processors, runtime.GOMAXPROCS(0)))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(heapGrowth)
	}
	// The second round reaches the threads that only ran the scheduler during the first.
	for range 2 {
		visitThreads()
	}
}

// visitThreads makes the threads by occupying them all at once, and restores the
// timer slack of each (see slack.c).
func visitThreads() {
	C.restore_timer_slack()
	var held, done sync.WaitGroup
	held.Add(threads)
	for range threads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			C.restore_timer_slack()
			held.Done()
			held.Wait()
		})
	}
	done.Wait()
}
