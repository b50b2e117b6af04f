//go:build lab

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

var (
	cluster *lab.Lab
	// plain is the guests' command for the daemon as it is shipped.
	plain string
	// checked is their command for the daemon with the race detector, or the sanitizers.
	checked string
)

// long selects the full counts and durations.
var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

func TestMain(m *testing.M) {
	if err := runInLab(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInLab(m *testing.M) (err error) {
	ctx := context.Background()
	if cluster, err = lab.Start(ctx, lab.Options{Guests: 4}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	if plain, err = install(ctx, "rdmaprobed"); err != nil {
		return err
	}
	checker := cmp.Or(os.Getenv("RDMAPROBED_TEST_CHECKER"), "-race")
	if checked, err = install(ctx, "rdmaprobed-checked", checker); err != nil {
		return err
	}
	checked = "GORACE=atexit_sleep_ms=0 " + checked
	m.Run()
	return nil
}

func install(ctx context.Context, name string, flags ...string) (string, error) {
	built, err := lab.Build(ctx, "./cmd/rdmaprobed", flags...)
	if err != nil {
		return "", err
	}
	return cluster.InstallAs(ctx, built, name)
}
