//go:build lab

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// buildOutside builds test/roundtrip as a module of its own, which can import only the public packages.
func buildOutside(t *testing.T) string {
	const module = "github.com/rdmaprobed/rdmaprobed"
	dir := t.TempDir()
	checkout := testkit.Must(filepath.Abs("../.."))
	goMod := fmt.Sprintf("module example.com/roundtrip\ngo 1.26.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, checkout)
	for name, content := range map[string][]byte{
		"go.mod":  []byte(goMod),
		"go.sum":  testkit.Must(os.ReadFile("../../go.sum")),
		"main.go": testkit.Must(os.ReadFile("../roundtrip/main.go")),
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-mod=mod", "-ldflags=-w", ".")
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(dir, "roundtrip")
}

func TestAProgramOutsideTheModuleMeasuresRoundTripsAndServesThem(t *testing.T) {
	program, err := cluster.Install(t.Context(), buildOutside(t))
	testkit.Check(t, err)
	all := nodes(t, 2, plain)
	for i, n := range all {
		peer := all[1-i].RailAddr(0)
		n.Daemon, err = n.Start(t.Context(), fmt.Sprint(program, " ", peer))
		testkit.Check(t, err)
		t.Cleanup(func() { testkit.Check(t, n.KillDaemon(context.Background())) })
	}
	for i, n := range all {
		peer := labels{"dst": all[1-i].RailAddr(0).String(), "src_rail": "rxe0"}
		testkit.Eventually(t, func() error {
			if _, err := get(t.Context(), n.URL()+"/metrics"); err != nil {
				return fmt.Errorf("%w: %s", err, n.Daemon.Output())
			}
			metrics := metricsOf(t, n)
			if metrics.sum("rdmaprobe_recent_latency_seconds", peer) == 0 || metrics.sum("rdmaprobe_up", peer) != 1 {
				return fmt.Errorf("%s has no round trip: %s", n.Name, n.Daemon.Output())
			}
			return nil
		})
	}
}
