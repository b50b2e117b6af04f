// Package lab runs a throwaway RDMA cluster for tests, the demo and benchmarks:
// QEMU guests with Debian's kernel and Soft-RoCE. It needs no privileges, and
// no packet leaves the machine.
//
// Guest I, counted from 1, is named nodeI and has
//
//	rail0  192.0.2.I     with the RDMA device rxe0
//	rail1  198.51.100.I  with the RDMA device rxe1
//	mgmt   203.0.113.I   to which its name resolves
//
// A guest runs the host's own programs: it sees the host's root, as it was when
// first read, under a writable overlay, with a /tmp and /run of its own. Files
// made after Start get in through Install or WriteFile.
//
// However its owner ends, a lab leaves no process and no directory behind.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

const maxGuests = 30 // a virtual switch has 32 ports

// Options describe a lab. The zero value gives two guests with one CPU each.
type Options struct {
	Guests int
	// CPUs is per guest. Soft-RoCE needs CPU too: two spinning processes starve
	// a guest that has one.
	CPUs int
	// Systemd makes the host's systemd process 1. It starts only sysinit.target, so
	// none of the host's services. A boot then takes about twice as long.
	Systemd bool
	// Disk gives each guest a disk, which keeps through a power cut what the guest had written to it.
	Disk bool
	// Progress, if set, is told of each step of Start, one call at a time.
	Progress func(string)
}

// Lab is a running cluster. Its methods, and its guests', may be called concurrently.
type Lab struct {
	Guests []*Guest

	options  Options
	dir      *workDir
	kernel   kernel
	switches []*child

	installMu sync.Mutex
	staged    map[string]string // a copy in the share of each installed file, by name

	closed    atomic.Bool
	closeOnce sync.Once
	closeErr  error
}

// Start boots a lab and returns when every guest takes commands. It must be
// called from within this module's source tree. ctx bounds only the start; the
// lab runs until Close.
func Start(ctx context.Context, options Options) (*Lab, error) {
	options.Guests = cmp.Or(options.Guests, 2)
	options.CPUs = cmp.Or(options.CPUs, 1)
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	if options.Guests < 1 || options.Guests > maxGuests || options.CPUs < 1 {
		return nil, fmt.Errorf("lab: %d guests with %d CPUs each: want 1 to %d guests with at least 1 CPU",
			options.Guests, options.CPUs, maxGuests)
	}
	if err := checkHost(options); err != nil {
		return nil, fmt.Errorf("lab: %w", err)
	}
	dir, err := newWorkDir()
	if err != nil {
		return nil, fmt.Errorf("lab: %w", err)
	}
	l := &Lab{options: options, dir: dir, staged: map[string]string{}}
	if err := l.boot(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("lab: %w", err), l.Close())
	}
	return l, nil
}

func (l *Lab) boot(ctx context.Context) (err error) {
	options := l.options
	if l.kernel, err = cachedKernel(ctx, options.Progress); err != nil {
		return err
	}
	options.Progress("building the boot image")
	if err := writeInitrd(ctx, l.dir.initrd(), l.kernel, options.Guests); err != nil {
		return err
	}
	if err := os.Mkdir(l.dir.share(), 0o755); err != nil {
		return err
	}
	for _, network := range networks {
		sw, err := startSwitch(ctx, l.dir.network(network))
		if err != nil {
			return err
		}
		l.switches = append(l.switches, sw)
	}

	options.Progress(fmt.Sprintf("booting %d guests under emulation", options.Guests))
	for number := 1; number <= options.Guests; number++ {
		if options.Disk {
			if err := makeDisk(ctx, l.dir.disk(number)); err != nil {
				return err
			}
		}
		guest := &Guest{Name: guestName(number), lab: l, number: number}
		l.Guests = append(l.Guests, guest)
		if err := guest.switchOn(); err != nil {
			return err
		}
	}
	for _, guest := range l.Guests {
		if err := guest.awaitBoot(ctx); err != nil {
			return err
		}
		options.Progress(guest.Name + " is up")
	}
	return nil
}

// Close cuts the power of every guest and removes the lab's files. Calls in
// progress fail. It may be called more than once.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		l.closed.Store(true)
		for _, guest := range l.Guests {
			guest.PowerOff()
		}
		for _, sw := range slices.Backward(l.switches) {
			sw.kill()
		}
		if err := l.dir.remove(); err != nil {
			l.closeErr = fmt.Errorf("lab: %w", err)
		}
	})
	return l.closeErr
}
