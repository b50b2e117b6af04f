//go:build lab && long

package field

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

// The first three guests run daemons, and the fourth may route.
var guests node.Nodes

func TestMain(m *testing.M) {
	if err := runInLab(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInLab(m *testing.M) error {
	ctx := context.Background()
	cluster, all, err := node.BuildAndBoot(ctx, lab.Options{Guests: 4})
	if err != nil {
		return err
	}
	guests = all
	m.Run()
	return cluster.Close()
}

const (
	removeDevices = `for d in $(ls /sys/class/infiniband); do rdma link del $d; done; `
	address       = `ip address flush dev rail0 scope global; ip address flush dev rail1 scope global
		ip address add 192.0.2.$N/24 dev rail0; ip address add 198.51.100.$N/24 dev rail1; `
	addDevices = `rdma link add rxe0 type rxe netdev rail0; rdma link add rxe1 type rxe netdev rail1; `
)

// run runs a script in which $N is the guest's number.
func run(t *testing.T, script string, on ...*node.Node) {
	t.Helper()
	testkit.Check(t, node.Nodes(on).Each(func(n *node.Node) error {
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		defer cancel()
		_, err := n.Run(ctx, "set -e; N="+strings.TrimPrefix(n.Name, "node")+"; "+script)
		return err
	}))
}

// stage runs a script on some guests. The end of the test runs undo there, and restores their rails.
func stage(t *testing.T, script, undo string, on ...*node.Node) {
	t.Helper()
	t.Cleanup(func() { run(t, undo+"\n"+removeDevices+address+addDevices, on...) })
	run(t, script, on...)
}

func start(t *testing.T) { startOn(t, guests[:3]) }

func startOn(t *testing.T, nodes node.Nodes) {
	t.Helper()
	t.Cleanup(func() {
		for _, n := range guests[:3] {
			if t.Failed() && n.Daemon != nil {
				t.Logf("log of %s:\n%.6000s", n.Name, n.Daemon.Output())
			}
		}
		testkit.Check(t, guests.Stop(context.Background()))
	})
	run(t, "ip neighbour flush all", guests...)
	testkit.Check(t, nodes.Start(t.Context(), node.MeshConfig))
}

// awaitPairs waits until a node's smallest probe is up on just the pairs wanted, as in "rxe0>node2:rxe1".
func awaitPairs(t *testing.T, n *node.Node, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		status, err := n.Status(t.Context())
		var got []string
		for _, l := range status.Links {
			pair := l.SrcRail + ">" + l.Dst + ":" + l.DstRail
			if l.State != probe.Up {
				pair += "(" + string(l.State) + ")"
			}
			if l.Probe == "small" {
				got = append(got, pair)
			}
		}
		slices.Sort(got)
		if err == nil && strings.Join(got, " ") != want {
			err = fmt.Errorf("%s has %q, want %q", n.Name, got, want)
		}
		return err
	})
}

// awaitDiagnosis waits until a node finds just one failure, or none for "", and prints the phrases.
// Findings that rest on the lab's figures are left out.
func awaitDiagnosis(t *testing.T, asked *node.Node, summary string, phrases ...string) {
	t.Helper()
	began, printed := time.Now(), ""
	testkit.Eventually(t, func() error {
		d, err := asked.Diagnose(t.Context(), api.Query{})
		if err != nil {
			return err
		}
		var found []string
		for _, f := range d.Findings {
			if f.Symptom == triage.Down || f.Symptom == triage.Config {
				found = append(found, f.Summary)
			}
		}
		printed = drill.Printed(d)
		if strings.Join(found, "\n") != summary || lacksAny(printed, phrases) {
			return fmt.Errorf("want %q with %q; %s says:\n%s", summary, phrases, asked.Name, printed)
		}
		return nil
	})
	t.Logf("%s, after %.1f s:\n%s", asked.Name, time.Since(began).Seconds(), printed)
}

func lacksAny(text string, phrases []string) bool {
	text = strings.Join(strings.Fields(text), " ")
	return slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
}

// expect runs a command of the program once, and checks its exit status and what it prints.
func expect(t *testing.T, n *node.Node, args string, status int, phrases ...string) {
	t.Helper()
	output, err := n.Run(t.Context(), n.Program+" "+args)
	got := 0
	if exit, failed := errors.AsType[*lab.ExitError](err); failed {
		got, err = exit.Code, nil
	}
	if err != nil || got != status || lacksAny(output, phrases) {
		t.Errorf("%s on %s: status %d, %v; want %d with %q", args, n.Name, got, err, status, phrases)
	}
	t.Logf("%s on %s:\n%s", args, n.Name, output)
}
