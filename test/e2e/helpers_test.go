package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// patience bounds every wait. It is no speed target.
const patience = 90 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, condition func() error) {
	t.Helper()
	must(t, lab.Await(t.Context(), patience, condition))
}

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
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	output, err := n.Run(ctx, command)
	must(t, err)
	return output
}

// change runs a command now, and its undo after the test.
func change(t *testing.T, n *node.Node, command, undo string) {
	t.Helper()
	run(t, n, command)
	t.Cleanup(func() { run(t, n, undo) })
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

func anyLink(probe.LinkStatus) bool { return true }

// links returns the links of a node that match.
func links(t *testing.T, n *node.Node, match func(probe.LinkStatus) bool) []probe.LinkStatus {
	t.Helper()
	var matched []probe.LinkStatus
	await(t, func() error {
		snapshot, err := n.Status(t.Context())
		for _, link := range snapshot.Links {
			if match(link) {
				matched = append(matched, link)
			}
		}
		return err
	})
	return matched
}

// awaitLinks waits until exactly count links of a node match, and all are in
// the state wanted. It returns them.
func awaitLinks(t *testing.T, n *node.Node, count int, match, wanted func(probe.LinkStatus) bool) []probe.LinkStatus {
	t.Helper()
	var matched []probe.LinkStatus
	await(t, func() error {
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
