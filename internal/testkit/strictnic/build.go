// Package strictnic is for tests alone. Soft-RoCE forgives what hardware
// punishes, so this package builds a library, for LD_PRELOAD, that fails such
// calls as a real NIC would and logs each as a violation.
package strictnic

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The folders hold no Go file, so the Go tool never compiles them.
//
//go:embed shim offender
var sources embed.FS

// BuildShim compiles the library into dir, and returns its path.
func BuildShim(ctx context.Context, dir string) (string, error) {
	return compile(ctx, dir, "shim", "strictnic.so", "-shared", "-fPIC", "-pthread", "-ldl",
		"-Wl,-soname,libmlx5.so.1")
}

// BuildOffender compiles into dir a program that breaks the library's rules on
// request, in a lab guest, and returns its path.
func BuildOffender(ctx context.Context, dir string) (string, error) {
	return compile(ctx, dir, "offender", "offender", "-libverbs", "-lrdmacm")
}

func compile(ctx context.Context, dir, folder, name string, flags ...string) (string, error) {
	scratch, err := os.MkdirTemp(dir, "sources")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, sources); err != nil {
		return "", err
	}
	files, err := filepath.Glob(filepath.Join(scratch, folder, "*.c"))
	if err != nil {
		return "", err
	}
	built := filepath.Join(dir, name)
	args := slices.Concat([]string{"-O1", "-g", "-Wall", "-Wextra", "-Werror", "-o", built}, files, flags)
	if output, err := exec.CommandContext(ctx, "gcc", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile the strict NIC's %s, which needs what `scripts/setup build` installs: "+
			"%w\n%s", folder, err, output)
	}
	return built, nil
}
