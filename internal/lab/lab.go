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
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/lab/wire"
)

const (
	maxGuests = 30 // a virtual switch has 32 ports

	// Paths in a guest, made by init.sh.
	guestShare = "/run/lab/share"
	guestBin   = "/run/lab/bin"
)

// Options describe a lab. The zero value gives two guests with one CPU each.
type Options struct {
	Guests int
	// CPUs is per guest. Soft-RoCE needs CPU too: two spinning processes starve
	// a guest that has one.
	CPUs int
	// Progress, if set, is told of each step of Start, one call at a time.
	Progress func(string)
}

// Lab is a running cluster. Its methods, and its guests', may be called concurrently.
type Lab struct {
	Guests []*Guest

	dir      *workDir
	switches []*child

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
	if err := checkHost(); err != nil {
		return nil, fmt.Errorf("lab: %w", err)
	}
	dir, err := newWorkDir()
	if err != nil {
		return nil, fmt.Errorf("lab: %w", err)
	}
	l := &Lab{dir: dir}
	if err := l.boot(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("lab: %w", err), l.Close())
	}
	return l, nil
}

func (l *Lab) boot(ctx context.Context, options Options) error {
	kernel, err := cachedKernel(ctx, options.Progress)
	if err != nil {
		return err
	}
	options.Progress("building the boot image")
	if err := writeInitrd(ctx, l.dir.initrd(), kernel, options.Guests); err != nil {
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
		guest, err := startGuest(l.dir, kernel, number, options.CPUs)
		if err != nil {
			return err
		}
		l.Guests = append(l.Guests, guest)
	}
	// About ten times what an idle two-core host needs.
	limit := time.Minute + time.Duration(options.Guests)*30*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not up after %v", limit))
	defer cancel()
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
		for _, guest := range l.Guests {
			guest.stop()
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

// Install copies a host file into the memory of every guest, under its base
// name in a directory that is first on PATH. It replaces a file of that name.
func (l *Lab) Install(ctx context.Context, hostPath string) (guestPath string, err error) {
	return l.InstallAs(ctx, hostPath, filepath.Base(hostPath))
}

// InstallAs is Install under another name.
func (l *Lab) InstallAs(ctx context.Context, hostPath, name string) (guestPath string, err error) {
	staged, err := stageFile(l.dir.share(), hostPath)
	if err != nil {
		return "", fmt.Errorf("lab: install: %w", err)
	}
	defer os.Remove(staged)
	request := wire.Request{
		Op:     wire.Install,
		Source: filepath.Join(guestShare, filepath.Base(staged)),
		Path:   filepath.Join(guestBin, name),
	}
	var copies errgroup.Group
	for _, guest := range l.Guests {
		copies.Go(func() error {
			if err := guest.agent.do(ctx, request); err != nil {
				return fmt.Errorf("%s: install %s: %w", guest.Name, hostPath, err)
			}
			return nil
		})
	}
	if err := copies.Wait(); err != nil {
		return "", err
	}
	return request.Path, nil
}

// stageFile copies a file, with its mode, to a new name in dir.
func stageFile(dir, path string) (string, error) {
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return "", err
	}
	staged, err := os.CreateTemp(dir, "install")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(staged, source)
	return staged.Name(), errors.Join(err, staged.Chmod(info.Mode().Perm()), staged.Close())
}
