//go:build lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/compat"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

// oneSided adds the operations that the tcp transport lacks.
const oneSided = `
  - {name: write, op: write, samples: 1}
  - {name: read, kind: bandwidth, op: read, size: 4KiB, bytes: 16KiB, verify: true}
`

func installRelease(t *testing.T) (program string) {
	built, err := compat.Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	program, err = cluster.InstallAs(t.Context(), built, "rdmaprobed-release")
	testkit.Check(t, err)
	return program
}

func TestTheReleaseAndThisBuildWorkTogether(t *testing.T) {
	release := installRelease(t)
	start := func(t *testing.T, moreConfig string) compat.Fleet {
		all := nodes(t, 3, release)
		all[1].Program = plain
		for _, n := range all {
			const write = "install -m 600 <(echo a secret that all three nodes have in a file) /tmp/compat.secret"
			change(t, n, write, "rm /tmp/compat.secret")
		}
		config := node.MeshConfig + compat.Probes + oneSided + "rails:" + bothWaysToConnect + "\n" + moreConfig
		testkit.Check(t, all.Start(t.Context(), config))
		return compat.Fleet{Old: compatNode{all[0]}, New: compatNode{all[1]}, Spare: compatNode{all[2]}, Rails: 2}
	}
	t.Run("without a secret", func(t *testing.T) {
		fleet := start(t, "")
		fleet.CheckInterworking(t)
		fleet.CheckOutputs(t)
	})
	if long { // The tests on loopback have a secret too, and it does not depend on the transport.
		t.Run("with a secret", func(t *testing.T) {
			start(t, "control: {secret_file: /tmp/compat.secret}").CheckInterworking(t)
		})
	}
}

// compatNode is a guest as a [compat.Node].
type compatNode struct{ guest *node.Node }

func (c compatNode) Name() string       { return c.guest.Name }
func (c compatNode) URL() string        { return c.guest.URL() }
func (c compatNode) PeerURL() string    { return "http://" + c.guest.Name + ":14791" }
func (c compatNode) Start(t *testing.T) { testkit.Check(t, c.guest.StartDaemon(t.Context())) }
func (c compatNode) Stop(t *testing.T)  { testkit.Check(t, c.guest.StopDaemon(t.Context())) }
func (c compatNode) Kill(t *testing.T)  { testkit.Check(t, c.guest.KillDaemon(t.Context())) }

func (c compatNode) Run(t *testing.T, args string) (output string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	output, err := c.guest.Run(ctx, c.guest.Program+" "+args+" 2>/tmp/stderr")
	if exit, failed := errors.AsType[*lab.ExitError](err); failed {
		if output == "" {
			t.Logf("%s: %s: %s", c.Name(), args, run(t, c.guest, "cat /tmp/stderr"))
		}
		return output, exit.Code
	}
	testkit.Check(t, err)
	return output, 0
}

func TestInAFleetOfBothBuildsADeadPortIsNamedOnEither(t *testing.T) {
	all := nodes(t, drill.Guests, installRelease(t))
	all[0].Program, all[1].Program = plain, plain
	// These are this build's defaults on Soft-RoCE. With the release's, a guest that
	// waits half a second for the host's CPU takes healthy links down as well.
	const resends = "defaults: {ack_timeout: 16, retry_count: 5}\n"
	testkit.Check(t, all.Start(t.Context(), drill.LatencyConfig+resends))
	for _, n := range all {
		awaitLinks(t, n, 3*2*2, isLatency, isUp)
	}
	for number, rail := range map[int]int{1: 0, 2: 1} {
		mend, err := all[number].Drop(t.Context(), rail, "")
		testkit.Check(t, err)
		t.Cleanup(func() { testkit.Check(t, mend(context.WithoutCancel(t.Context()))) })
	}
	want := []string{"rail down: node2 rxe0", "rail down: node3 rxe1"}
	for _, asker := range []*node.Node{all[0], all[3]} {
		testkit.Eventually(t, func() error {
			diagnosis, err := asker.Diagnose(t.Context(), api.Query{})
			var found []string
			for _, f := range diagnosis.Findings {
				if f.Symptom == triage.Down || f.Symptom == triage.LargeOnly {
					found = append(found, drill.Describe(f))
				}
			}
			slices.Sort(found)
			if slices.ContainsFunc(found, func(f string) bool { return !slices.Contains(want, f) }) {
				t.Fatalf("%s finds:\n%s", asker.Name, drill.Printed(diagnosis))
			}
			if err == nil && !slices.Equal(found, want) {
				err = fmt.Errorf("%s finds only %q", asker.Name, found)
			}
			return err
		})
	}
}
