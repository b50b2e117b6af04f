//go:build lab

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// The tests and examples of verbs and cm that need a device carry the tag rdma.
func TestTheBindingsPassTheirOwnTestsOnADevice(t *testing.T) {
	for _, name := range []string{"verbs", "cm"} {
		t.Run(name, func(t *testing.T) {
			n := nodes(t, 1, plain)[0]
			built := filepath.Join(t.TempDir(), name+".test")
			build := exec.CommandContext(t.Context(), "go", "test", "-c", "-tags=rdma", "-o", built, "../../"+name)
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			program, err := cluster.Install(t.Context(), built)
			testkit.Check(t, err)
			output := run(t, n, fmt.Sprintf("RDMA_ADDRESS=%v %s -test.v", n.RailAddr(0), program))
			if !strings.Contains(output, "--- PASS: Example_onADevice") {
				t.Errorf("the example did not run:\n%s", output)
			}
		})
	}
}
