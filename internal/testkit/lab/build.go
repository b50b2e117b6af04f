package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const buildTimeout = 10 * time.Minute

// Build compiles a main package of this module, with every transport, for Install.
// pkg is an import path or is relative to the module's root, like "./cmd/rdmaprobed";
// flags are those of go build. The program is named after the package and kept
// under bin/lab, where it is rebuilt only when out of date.
func Build(ctx context.Context, pkg string, flags ...string) (hostPath string, err error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	return BuildFrom(ctx, root, pkg, flags...)
}

// BuildFrom is Build for another copy of the source, such as a release's.
func BuildFrom(ctx context.Context, root, pkg string, flags ...string) (hostPath string, err error) {
	const noDebugInfo = "-ldflags=-w" // shortens the time to link it and to copy it into a guest
	return build(ctx, root, nil, pkg, append([]string{noDebugInfo}, flags...)...)
}

func build(ctx context.Context, root string, env []string, pkg string, flags ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	variant := sha256.Sum256([]byte(strings.Join(slices.Concat(env, flags, []string{pkg}), "\x00")))
	dir := filepath.Join(root, "bin", "lab", fmt.Sprintf("%x", variant[:6]))
	lock, err := awaitLock(ctx, dir, buildTimeout)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	// A killed build leaves its scratch files, so they go where the next clears them.
	scratch := filepath.Join(dir, ".scratch")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o755)); err != nil {
		return "", err
	}
	tags, err := runTool(ctx, tool(filepath.Join(root, "scripts", "tags")))
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, path.Base(pkg))
	args := []string{"build", "-tags", strings.TrimSpace(tags), "-o", program}
	cmd := tool("go", slices.Concat(args, flags, []string{pkg})...)
	cmd.Dir = root
	cmd.Env = slices.Concat(os.Environ(), env, []string{"GOTMPDIR=" + scratch, "TMPDIR=" + scratch})
	if _, err := runTool(ctx, cmd); err != nil {
		return "", err
	}
	return program, nil
}

// ModuleRoot returns the top of the source tree that holds the working directory.
func ModuleRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if hasFile(filepath.Join(dir, "go.mod")) {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no go.mod in or above %s: run this from the source tree", start)
		}
	}
}
