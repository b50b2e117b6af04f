package monitoring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

var nodes node.Nodes

// long selects the shipped durations.
var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

// quick is the speedup of the rules' durations at which a scrape comes each second.
const quick = 15

// patience bounds every wait, even at the shipped durations. It is no speed target.
const patience = 6 * time.Minute

func TestMain(m *testing.M) {
	if err := runInLab(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInLab(m *testing.M) (err error) {
	ctx := context.Background()
	binary, err := lab.Build(ctx, "./cmd/rdmaprobed", "-ldflags=-w")
	if err != nil {
		return err
	}
	var cluster *lab.Lab
	if cluster, nodes, err = node.Boot(ctx, lab.Options{Guests: 3}, binary); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startDaemons runs a mesh of two groups until the test ends. Its probes do not
// have the built-in names, and run often enough to give every rate a value.
func startDaemons(t *testing.T, scope, histograms string) {
	t.Cleanup(func() { must(t, nodes.Stop(context.Background())) })
	listForMaintenance(t, "")
	must(t, nodes.Start(t.Context(), fmt.Sprintf(`
peers: [{name: "node[1-2]", group: east}, {name: node3, group: west}]
probes:
  - {name: ping, kind: latency, samples: 2}
  - {name: bulk, kind: bandwidth, bytes: 128KiB, interval: 5s}
  - {name: dial, kind: cm, interval: 5s}
metrics: {scope: %s, histograms: %s}
maintenance_files: %s
`, scope, histograms, maintenanceFile)))
}

const maintenanceFile = "/etc/rdmaprobed/maintenance"

func listForMaintenance(t *testing.T, hosts string) {
	must(t, nodes.Each(func(n *node.Node) error { return n.WriteFile(t.Context(), maintenanceFile, []byte(hosts+"\n")) }))
}

// fault takes what a guest's fault returns, as in fault(t)(n.Drop(ctx, 0, "")),
// and gives a function that mends it. The end of the test mends it too.
func fault(t *testing.T) func(lab.Undo, error) func() {
	return func(undo lab.Undo, err error) func() {
		t.Helper()
		must(t, err)
		mend := func() { must(t, undo(context.Background())) }
		t.Cleanup(mend)
		return mend
	}
}
