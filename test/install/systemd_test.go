//go:build lab

package install

import (
	"context"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// A step begins where the one before it ended.
type step struct {
	name string
	do   func(*testing.T, *node.Node)
}

// TestUnderSystemd takes two nodes through one sequence, since booting them is the
// slow part. They begin as each other's peers. Then each probes itself, so that
// both can be put through their steps at once.
func TestUnderSystemd(t *testing.T) {
	t.Parallel()
	nodes := bootWithPackages(t)
	first, second := nodes[0], nodes[1]
	together(t, nodes,
		step{"installing the deb starts nothing", installDeb},
		step{"one line of config is enough", enableWithOneLine},
		step{"history is written to the state directory", historyIsOnDisk},
	)
	together(t, nodes, step{"a restart takes a new config", restartPatient})
	together(t, nodes, step{"the links come back", awaitAllLinks})
	follow(t, first,
		step{"a reload keeps the queue pairs", reloadKeepsQueuePairs},
		step{"a bad reload fails, and is logged as an error", badReloadFails},
	)
	together(t, nodes, step{"a reload reads a secret that only the group may", reloadWithSecret})
	together(t, nodes, step{"a probe proves the secret", probeWithSecret})
	follow(t, second, step{"stopping leaves no queue pair", stopCleanly})

	t.Run("packages", func(t *testing.T) {
		t.Parallel()
		follow(t, first,
			step{"a dead peer does not starve the watchdog", deadPeerFeedsWatchdog},
			step{"an upgrade keeps the config and restarts", upgradeDeb},
			step{"a removal keeps the history, and a purge leaves nothing", removeAndPurgeDeb},
			step{"the tarball works", installTarball},
		)
		if long {
			follow(t, first,
				step{"the rpm installs, upgrades and erases", rpmLife},
				step{"make install works from a clone", makeInstall},
				step{"go install works from a clone", goInstall},
			)
		}
	})
	t.Run("unit", func(t *testing.T) {
		t.Parallel()
		follow(t, second,
			step{"systemd-analyze approves", analyze},
			step{"a small memlock limit is named", smallMemlock},
			step{"hidden devices are named, and feed the watchdog", hiddenDevices},
			step{"forbidden devices are named", forbiddenDevices},
			step{"a scrape of the socket starts the daemon", socketActivation},
			step{"SIGKILL and SIGSTOP end in restarts", restarts},
		)
	})
}

// bootWithPackages puts the packages in /run/lab/bin of each guest.
func bootWithPackages(t *testing.T) node.Nodes {
	go func() { _, _ = current(); _, _ = next() }() // during the boot; their errors are read below
	cluster, err := lab.Start(t.Context(), lab.Options{Systemd: true})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, cluster.Close()) })
	now, later := built(t, current), built(t, next)
	files := map[string]string{"current.deb": now.deb, "next.deb": later.deb, "current.tar.gz": now.tarball}
	if long {
		files["current.rpm"], files["next.rpm"], files["uninstall"] = now.rpm, later.rpm, checkout+"/scripts/uninstall"
		files["make-install.tar"], files["go-installed"] = installFromClone(t)
	}
	for name, path := range files {
		_, err := cluster.InstallAs(t.Context(), path, name)
		testkit.Check(t, err)
	}
	return node.Of(cluster.Guests, "rdmaprobed")
}

// follow ends the test at the first step that fails.
func follow(t *testing.T, n *node.Node, steps ...step) {
	for _, s := range steps {
		if !t.Run(s.name, func(t *testing.T) { s.do(t, n) }) {
			journal, _ := n.Run(context.WithoutCancel(t.Context()), "journalctl --lines 60 --unit rdmaprobed")
			t.Fatalf("the journal of %s ends:\n%s", n.Name, journal)
		}
	}
}

func together(t *testing.T, nodes node.Nodes, steps ...step) {
	t.Run("both", func(t *testing.T) {
		for _, n := range nodes {
			t.Run(n.Name, func(t *testing.T) {
				t.Parallel()
				follow(t, n, steps...)
			})
		}
	})
	if t.Failed() {
		t.FailNow()
	}
}
