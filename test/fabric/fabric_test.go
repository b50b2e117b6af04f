//go:build lab && long

package fabric

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/leafspine"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

var fabric *leafspine.Fabric

func TestMain(m *testing.M) {
	if err := runInLab(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInLab(m *testing.M) error {
	ctx := context.Background()
	cluster, nodes, err := node.BuildAndBoot(ctx, leafspine.Options)
	if err != nil {
		return err
	}
	if fabric, err = leafspine.Build(ctx, nodes[0]); err == nil {
		m.Run()
	}
	return errors.Join(err, cluster.Close())
}

func stopAtEnd(t *testing.T) {
	t.Cleanup(func() { testkit.Check(t, fabric.Stop(context.Background())) })
}

func TestEachFailureOfTheFabricIsOneFindingThatNamesItsPart(t *testing.T) {
	stopAtEnd(t)
	d, err := drill.OnFabric(t.Context(), fabric)
	testkit.Check(t, err)

	// The user nobody has no capability.
	output, err := fabric.Run(t.Context(),
		"setpriv --reuid 65534 --regid 65534 --clear-groups "+fabric.Program+" probe host21 --trace --samples 5")
	for _, want := range []string{"out:  198.18.1.2 leaf1 swp1 > 198.19.1.", "back: 198.18.2.2 leaf2 swp1 > 198.19.2."} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in: %s%v", want, output, err)
		}
	}

	d.FailuresOnly = true
	for _, fault := range drill.FabricFaults(fabric, 1)[:3] {
		took, err := d.Run(t.Context(), fault)
		t.Log(fault.Name, took)
		testkit.Check(t, err)
	}
}

// onSwitches applies a command until the test ends.
func onSwitches(t *testing.T, command, undo string) {
	t.Helper()
	testkit.Check(t, fabric.OnSwitches(t.Context(), command))
	t.Cleanup(func() { testkit.Check(t, fabric.OnSwitches(context.Background(), undo)) })
}

// killCable cuts leaf2 from spine1 until the test ends, and waits for a finding that says a phrase.
// Any other cable on the way is an error.
func killCable(t *testing.T, phrase string) {
	t.Helper()
	undo, err := fabric.Drop(t.Context(), map[string]string{"leaf2": "iifname up1", "spine1": "iifname down2"})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, undo(context.Background())) })
	testkit.Check(t, lab.Await(t.Context(), 2*time.Minute, func() error {
		d, err := fabric.Diagnose(t.Context(), api.Query{})
		for _, f := range d.Findings {
			if f.Scope == triage.ScopeCable && !strings.HasPrefix(f.Summary, "cable leaf2 up1 <-> spine1 down2") {
				t.Fatal(drill.Printed(d))
			}
		}
		if printed := drill.Printed(d); err == nil && !strings.Contains(printed, phrase) {
			return errors.New(printed)
		}
		t.Log(drill.Printed(d))
		return err
	}))
}

func start(t *testing.T, isReady func(api.Rail) bool) {
	t.Helper()
	stopAtEnd(t)
	testkit.Check(t, fabric.Start(t.Context(), leafspine.NamedSwitches))
	testkit.Check(t, fabric.AwaitRails(t.Context(), isReady))
}

func hasProblem(phrase string) func(api.Rail) bool {
	return func(rail api.Rail) bool { return strings.Contains(rail.Traces.Problem, phrase) }
}

func TestSwitchesThatRationTheirAnswersStillGiveTheCable(t *testing.T) {
	onSwitches(t, "sysctl -qw net.ipv4.icmp_ratelimit=1000", "sysctl -qw net.ipv4.icmp_ratelimit=0")
	start(t, leafspine.IsMapped)
	killCable(t, "cable leaf2 up1 <-> spine1 down2 on rail0 is down")
}

func TestSwitchesThatAnswerNoTraceGiveNoCableAndAReason(t *testing.T) {
	onSwitches(t, "nft 'add table ip silent; add chain ip silent out { type filter hook output priority 0; }; "+
		"add rule ip silent out icmp type time-exceeded drop'", "nft delete table ip silent")
	start(t, hasProblem("answered no trace"))
	killCable(t, "which cable it is cannot be told: a switch answered no trace")
}

func TestSwitchesThatSprayPacketsGiveNoCableAndAReason(t *testing.T) {
	// A random mark picks one of two routing tables, each with one uplink.
	script := func(verb, nft string) string {
		return "set -e; for l in 1 2 3; do for s in 1 2; do " +
			"ip -n leaf$l route " + verb + " default via 198.19.$l.$((2*s+1)) table $s; " +
			"ip -n leaf$l rule " + verb + " fwmark $s table $s; done; ip netns exec leaf$l nft \"" + nft + "\"; done"
	}
	_, err := fabric.Run(t.Context(), script("add", "add table ip spray; "+
		"add chain ip spray in { type filter hook prerouting priority -150; }; "+
		"add rule ip spray in ip daddr != 198.18.$l.0/24 meta mark set numgen random mod 2 offset 1"))
	testkit.Check(t, err)
	t.Cleanup(func() {
		_, err := fabric.Run(context.Background(), script("del", "delete table ip spray"))
		testkit.Check(t, err)
	})
	start(t, hasProblem("spray packets"))
	killCable(t, "which cable it is cannot be told: traces of one path differ")
}
