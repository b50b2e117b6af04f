//go:build lab

package e2e

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
)

const strictLog = "/tmp/strictnic.log"

// strictShim is the library's path in the guests.
var strictShim = sync.OnceValues(func() (string, error) { return installCompiled(strictnic.BuildShim) })

func installCompiled(compile func(context.Context, string) (string, error)) (guestPath string, err error) {
	dir, err := os.MkdirTemp("", "strictnic")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	built, err := compile(context.Background(), dir)
	if err != nil {
		return "", err
	}
	return cluster.Install(context.Background(), built)
}

// onNIC returns a command that runs program on a strict NIC.
func onNIC(t *testing.T, nic strictnic.NIC, program string) string {
	t.Helper()
	shim, err := strictShim()
	testkit.Check(t, err)
	return nic.Environment(shim, strictLog) + " " + program
}

func readStrictLog(t *testing.T, n *node.Node) strictnic.Log {
	t.Helper()
	log, err := strictnic.ParseLog(run(t, n, "cat "+strictLog))
	testkit.Check(t, err)
	return log
}

// strictNodes returns a node on each NIC. The test fails if one breaks a rule,
// up to the end of its daemon, or if the library saw none of its connections.
func strictNodes(t *testing.T, program string, nics ...strictnic.NIC) node.Nodes {
	t.Helper()
	t.Cleanup(func() { // registered first, so that it runs after the daemons stop
		for _, n := range node.Of(cluster.Guests[:len(nics)], program) {
			log := readStrictLog(t, n)
			run(t, n, "rm "+strictLog)
			if len(log.Violations) > 0 || len(log.Connections) == 0 {
				t.Errorf("%s made %d connections on the strict NIC, with violations %+v",
					n.Name, len(log.Connections), log.Violations)
			}
		}
	})
	all := nodes(t, len(nics), program)
	for i, n := range all {
		n.Program = onNIC(t, nics[i], program)
	}
	return all
}
