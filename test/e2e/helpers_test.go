//go:build lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// nodes returns the first count guests, and stops their daemons after the test.
func nodes(t *testing.T, count int, program string) node.Nodes {
	t.Helper()
	all := node.Of(cluster.Guests[:count], program)
	t.Cleanup(func() {
		for _, n := range all {
			if t.Failed() && n.Daemon != nil {
				t.Logf("log of %s:\n%s", n.Name, n.Daemon.Output())
			}
		}
		if err := all.Stop(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return all
}

// run runs a shell command that must succeed.
func run(t *testing.T, n *node.Node, command string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	output, err := n.Run(ctx, command)
	testkit.Check(t, err)
	return output
}

// change runs a command now, and its undo after the test.
func change(t *testing.T, n *node.Node, command, undo string) {
	t.Helper()
	run(t, n, command)
	t.Cleanup(func() { run(t, n, undo) })
}

// fault takes what a guest's fault returns, as in fault(t)(n.Drop(ctx, 0, "")),
// and gives a function that undoes it. The end of the test undoes it too.
func fault(t *testing.T) func(lab.Undo, error) func() {
	return func(undo lab.Undo, err error) func() {
		t.Helper()
		testkit.Check(t, err)
		mend := func() { testkit.Check(t, undo(context.Background())) }
		t.Cleanup(mend)
		return mend
	}
}

func anyLink(probe.LinkStatus) bool { return true }

func statusOf(t *testing.T, n *node.Node) api.Status {
	t.Helper()
	status, err := n.Status(t.Context())
	testkit.Check(t, err)
	return status
}

// links returns the links of a node that match.
func links(t *testing.T, n *node.Node, match func(probe.LinkStatus) bool) []probe.LinkStatus {
	t.Helper()
	return slices.DeleteFunc(statusOf(t, n).Links, func(link probe.LinkStatus) bool { return !match(link) })
}

// awaitLinks waits until exactly count links of a node match, and all are in
// the state wanted. It returns them.
func awaitLinks(t *testing.T, n *node.Node, count int, match, wanted func(probe.LinkStatus) bool) []probe.LinkStatus {
	t.Helper()
	var matched []probe.LinkStatus
	testkit.Eventually(t, func() error {
		if matched = links(t, n, match); len(matched) != count {
			return fmt.Errorf("%s has %d such links, not %d", n.Name, len(matched), count)
		}
		for _, link := range matched {
			if !wanted(link) {
				return fmt.Errorf("%s has %+v", n.Name, link)
			}
		}
		return nil
	})
	return matched
}

func isUp(link probe.LinkStatus) bool { return link.State == probe.Up }
