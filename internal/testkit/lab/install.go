package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

// Paths in a guest, made by init.sh.
const (
	guestShare = "/run/lab/share"
	guestBin   = "/run/lab/bin"
)

// Install copies a host file into the memory of every guest, under its base
// name in a directory that is first on PATH. It replaces a file of that name.
// Every guest must be on.
func (l *Lab) Install(ctx context.Context, hostPath string) (guestPath string, err error) {
	return l.InstallAs(ctx, hostPath, filepath.Base(hostPath))
}

// InstallAs is Install under another name.
func (l *Lab) InstallAs(ctx context.Context, hostPath, name string) (guestPath string, err error) {
	l.installMu.Lock()
	defer l.installMu.Unlock()
	staged, err := stageFile(l.dir.share(), hostPath)
	if err != nil {
		return "", fmt.Errorf("lab: install: %w", err)
	}
	if replaced, ok := l.staged[name]; ok {
		_ = os.Remove(replaced) // only wasted space is at stake
	}
	l.staged[name] = staged
	var copies errgroup.Group
	for _, guest := range l.Guests {
		copies.Go(func() error { return guest.install(ctx, staged, name) })
	}
	if err := copies.Wait(); err != nil {
		return "", err
	}
	return filepath.Join(guestBin, name), nil
}

func (l *Lab) reinstall(ctx context.Context, guest *Guest) error {
	l.installMu.Lock()
	defer l.installMu.Unlock()
	for name, staged := range l.staged {
		if err := guest.install(ctx, staged, name); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guest) install(ctx context.Context, staged, name string) error {
	err := g.agent().do(ctx, wire.Request{
		Op:     wire.Install,
		Source: filepath.Join(guestShare, filepath.Base(staged)),
		Path:   filepath.Join(guestBin, name),
	})
	if err != nil {
		return fmt.Errorf("%s: install %s: %w", g.Name, name, err)
	}
	return nil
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
