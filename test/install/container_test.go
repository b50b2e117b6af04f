//go:build lab && container

package install

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

func TestTheImageProbes(t *testing.T) {
	root := buildImage(t)
	t.Run("over TCP under buildah", runUnderBuildah)
	t.Run("over RDMA with only IPC_LOCK", func(t *testing.T) { runInGuests(t, root) })
}

// buildImage needs no registry and no container engine. It makes a container
// named probe, in a store of the test's own, and returns that container's root.
func buildImage(t *testing.T) (root string) {
	// Not in /tmp, of which guests have their own.
	dir, err := os.MkdirTemp("/var/tmp", "rdmaprobed-image")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, os.RemoveAll(dir)) })
	storage := filepath.Join(dir, "storage.conf")
	testkit.Check(t, os.WriteFile(storage,
		fmt.Appendf(nil, "[storage]\ndriver = 'vfs'\ngraphroot = '%s/graph'\nrunroot = '%[1]s/run'\n", dir), 0o644))
	t.Setenv("CONTAINERS_STORAGE_CONF", storage)
	t.Setenv("BUILDAH_ISOLATION", "chroot")

	onHost(t, `PATH=$PATH:/usr/sbin debootstrap --variant=minbase trixie "$1/base"
		buildah from --name base scratch; buildah add base "$1/base" /; buildah commit --rm base base
		make -C "$2" container BASE=localhost/base IMAGE=rdmaprobed
		buildah from --pull=never --name probe localhost/rdmaprobed`, dir, checkout)
	return onHost(t, "buildah mount probe")
}

func runUnderBuildah(t *testing.T) {
	if user := onHost(t, "buildah run probe id -u"); user != "65534" {
		t.Errorf("the image runs as %s", user)
	}
	web := testkit.FreeAddress(t)
	config := filepath.Join(t.TempDir(), "rdmaprobed.yaml")
	testkit.Check(t, os.WriteFile(config, loopbackConfig(t), 0o644))

	entrypoint := onHost(t, "buildah inspect --format '{{index .OCIv1.Config.Entrypoint 0}}' probe")
	daemon := exec.CommandContext(t.Context(), "buildah", "run", "--volume",
		config+":"+configFile+":ro", "probe", entrypoint, "--web.listen-address", web)
	daemon.Stderr = os.Stderr
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	daemon.WaitDelay = testkit.Patience
	testkit.Check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // it reports the cancellation

	awaitLoopbackLinks(t, web)
	for _, path := range []string{"/-/healthy", "/-/ready"} {
		response, err := http.Get("http://" + web + path)
		testkit.Check(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
}

// runInGuests gives the image's files what the DaemonSet does: the node's
// network and devices, user 0 with one capability, and a small memlock limit.
func runInGuests(t *testing.T, root string) {
	cluster, err := lab.Start(t.Context(), lab.Options{})
	testkit.Check(t, err)
	defer cluster.Close()
	nodes := node.Of(cluster.Guests, "chroot "+root+" prlimit --memlock=65536 "+
		"setpriv --no-new-privs --bounding-set=-all,+ipc_lock /usr/bin/rdmaprobed")
	for _, n := range nodes {
		testkit.Check(t, n.WriteFile(t.Context(), root+configFile, []byte(pairConfig)))
		run(t, n, "cd "+root+"; cp /etc/hosts etc; mkdir -p dev/infiniband; "+
			"for dir in proc sys dev/infiniband; do mount --bind /$dir $dir; done")
		testkit.Check(t, n.StartDaemon(t.Context()))
	}
	awaitLinks(t, nodes...)
	want(t, run(t, nodes[0], fmt.Sprintf("cat /proc/%d/status", nodes[0].Daemon.PID())), "CapEff:\t0000000000004000")
	testkit.Check(t, nodes.Stop(t.Context()))
}
