//go:build lab && long

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// diagnoseNodes returns an error unless `diagnose --nodes` ends with a status and prints every text.
func diagnoseNodes(t *testing.T, asker *node.Node, name string, status int, texts ...string) error {
	output, err := asker.Run(t.Context(), fmt.Sprintf("%s diagnose --nodes '%s'", plain, name))
	code := 0
	if exit, ok := errors.AsType[*lab.ExitError](err); ok {
		code = exit.Code
	} else if err != nil {
		return err
	}
	for _, text := range texts {
		if code != status || !strings.Contains(output, text) {
			return fmt.Errorf("--nodes %s: want status %d and %q, got %d:\n%s", name, status, text, code, output)
		}
	}
	return nil
}

func TestANodeIsFoundByAnyNameAndADeadAddressGetsNoAllClear(t *testing.T) {
	all := nodes(t, 3, plain)
	asker, third := all[0], all[2]
	for i, n := range all {
		change(t, n, fmt.Sprintf("ip link add link rail0 name rail0.10 type vlan protocol 802.1ad id 10 && "+
			"ip address add 198.18.10.%d/24 dev rail0.10 && ip link set rail0.10 up", i+1), "ip link del rail0.10")
		awaitGID(t, n, "rxe0", fmt.Sprintf("198.18.10.%d", i+1), true)
	}
	change(t, third, "nft 'add table inet tagged; add chain inet tagged input { type filter hook input priority 0; }; "+
		"add rule inet tagged input iifname \"rail0.10\" drop'", "nft delete table inet tagged")
	change(t, third, "hostname dgx-c", "hostname node3")
	stopBeforeUndoing(t, all)
	testkit.Check(t, all.Start(t.Context(), node.MeshConfig))
	testkit.Check(t, all.AwaitMesh(t.Context(), func(int, int) {}))
	testkit.Eventually(t, func() error { return diagnoseNodes(t, asker, "node3", 0, "No fault found") })

	linkLocal := strings.TrimSpace(run(t, third, "cat /sys/class/infiniband/rxe1/ports/1/gids/0"))
	for name, place := range map[string]string{
		"dgx-c:4711:4790":            "node3",
		"203.0.113.1":                "node1",
		"203.0.113.3":                "node3",
		"203.0.113.3<54862>":         "node3",
		"192.0.2.3:12345":            "node3 rxe0",
		"remoteGids::ffff:192.0.2.3": "node3 rxe0",
		linkLocal:                    "node3 rxe1",

		"00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:03": "node3 rxe0",
	} {
		testkit.Check(t, diagnoseNodes(t, asker, name, 0, "No fault found", name+" is "+place+"."))
	}
	testkit.Check(t, diagnoseNodes(t, asker, "::ffff:198.18.10.3", 2, "::ffff:198.18.10.3 (node3 rxe0): not probed"))

	testkit.Check(t, third.KillDaemon(t.Context()))
	for _, name := range []string{"203.0.113.3<54862>", "remoteGids::ffff:192.0.2.3"} {
		testkit.Eventually(t, func() error { return diagnoseNodes(t, asker, name, 1, name+" is node3.") })
	}
}
