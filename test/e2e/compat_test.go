//go:build lab

package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/test/compat"
)

// oneSided adds the operations that the tcp transport lacks.
const oneSided = `
  - {name: write, op: write, samples: 1}
  - {name: read, kind: bandwidth, op: read, size: 4KiB, bytes: 16KiB, verify: true}
`

func TestTheReleaseAndThisBuildWorkTogether(t *testing.T) {
	built, err := compat.Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	release, err := cluster.InstallAs(t.Context(), built, "rdmaprobed-release")
	testkit.Check(t, err)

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
