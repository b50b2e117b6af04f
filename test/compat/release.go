// Package compat holds the last release against the present source, so that a
// fleet can be upgraded node by node and no script of a user's breaks. What must
// stay is read from the release itself, and from no list.
//
// Its own tests run both on loopback. Those of test/e2e run them over Soft-RoCE.
package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

// The last release. After a new one, change these two and nothing else.
const (
	// Release is its commit.
	Release = "d2e189bc034d2b9e2eb04879244539fae25b5a59"
	// ReleaseBench is the package of its benchmarks.
	ReleaseBench = "./internal/bench"
)

// Source returns a folder with the release's files, which it takes from git the first time.
func Source(ctx context.Context) (string, error) {
	root, err := lab.ModuleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "release", Release)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	// It is unpacked aside and then renamed, so a folder that exists is complete.
	const unpack = `mkdir -p "${2%/*}"; aside=$(mktemp -d "$2.XXXXXX"); trap 'rm -rf "$aside"' EXIT
		git archive "$1" | tar -x -C "$aside"
		mv -T "$aside" "$2" || test -d "$2"`
	cmd := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", unpack, "bash", Release, dir)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		const remedy = "in a shallow clone, run git fetch --unshallow"
		return "", fmt.Errorf("take the last release, %.7s, from git (%s): %w\n%s", Release, remedy, err, output)
	}
	return dir, nil
}

// Build compiles a main package of the release, such as "./cmd/rdmaprobed", and returns the program's path.
func Build(ctx context.Context, pkg string) (string, error) {
	source, err := Source(ctx)
	if err != nil {
		return "", err
	}
	// Otherwise the checkout around it would be stamped on it.
	return lab.BuildFrom(ctx, source, pkg, "-buildvcs=false")
}
