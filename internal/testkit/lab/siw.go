package lab

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"
)

//go:embed build-siw.sh
var buildSIWScript string

// cachedSIW returns the module of the software iWARP driver, which Debian's kernels leave out.
// It is built the first time, and kept with the kernel that it fits.
func cachedSIW(ctx context.Context, k kernel, progress func(string)) (string, error) {
	module := filepath.Join(k.root, "siw.ko")
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	lock, err := awaitLock(ctx, filepath.Dir(k.root), downloadTimeout)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if hasFile(module) {
		return module, nil
	}

	progress("building siw from Debian's kernel source (about 170 MB, once)")
	build := tool("bash", "-s", k.version, module)
	build.Stdin = strings.NewReader(buildSIWScript)
	if _, err := runTool(ctx, build); err != nil {
		return "", fmt.Errorf("build siw (if the headers of %s have left the archive, delete %s and %s): %w",
			k.version, k.root, setupRemedy, err)
	}
	return module, nil
}

// InstallSIW gives every guest the module that [Guest.LoadSIW] loads.
func (l *Lab) InstallSIW(ctx context.Context) error {
	module, err := cachedSIW(ctx, l.kernel, l.options.Progress)
	if err != nil {
		return fmt.Errorf("lab: %w", err)
	}
	_, err = l.Install(ctx, module)
	return err
}

// LoadSIW lets the guest make devices of the type siw, once the lab has installed that.
func (g *Guest) LoadSIW(ctx context.Context) error {
	_, err := g.Run(ctx, "test -d /sys/module/siw || { modprobe -a libcrc32c iw_cm && insmod "+guestBin+"/siw.ko; }")
	return err
}

// UseIWARP replaces the guest's devices with siw0 on rail0 and siw1 on rail1. No program may have
// a device open now, or at the undo, which must come before any power cut.
func (g *Guest) UseIWARP(ctx context.Context) (Undo, error) {
	if err := g.LoadSIW(ctx); err != nil {
		return nil, err
	}
	const replace = "for i in 0 1; do rdma link del %s$i && rdma link add %s$i type %[2]s netdev rail$i || exit; done"
	undo, err := g.inject(ctx, fmt.Sprintf(replace, "rxe", "siw"), fmt.Sprintf(replace, "siw", "rxe"))
	if err != nil {
		return nil, err
	}
	g.iwarp.Store(true)
	return func(ctx context.Context) error {
		g.iwarp.Store(false)
		return undo(ctx)
	}, nil
}
