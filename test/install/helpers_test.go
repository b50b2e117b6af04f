//go:build lab

package install

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	checkout      = "../.."
	defaultProbes = 4
	// linksPerNode is for one peer.
	linksPerNode = lab.Rails * defaultProbes
)

// long selects the shipped watchdog time, and the slower ways to install.
var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

// scratch outlives each test, for the packages that they share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "rdmaprobed-packages"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// release is the files of one version.
type release struct{ binary, deb, rpm, tarball string }

var (
	current = sync.OnceValues(func() (release, error) { return pack("1.0.0") })
	next    = sync.OnceValues(func() (release, error) { return pack("1.0.0+1.gabcdef0") })
)

func pack(version string) (r release, err error) {
	if r.binary, err = lab.Build(context.Background(), "./cmd/rdmaprobed"); err != nil {
		return r, err
	}
	dir := filepath.Join(scratch, version)
	if output, err := exec.Command(checkout+"/scripts/package", r.binary, version, dir).CombinedOutput(); err != nil {
		return r, fmt.Errorf("scripts/package, which needs the tools that `make test` puts on PATH: %w\n%s",
			err, output)
	}
	r.deb = filepath.Join(dir, "rdmaprobed_"+version+"-1_amd64.deb")
	r.rpm = filepath.Join(dir, "rdmaprobed-"+version+"-1.x86_64.rpm")
	r.tarball = filepath.Join(dir, "rdmaprobed-"+version+"-linux-amd64.tar.gz")
	return r, nil
}

func built(t *testing.T, version func() (release, error)) release {
	t.Helper()
	r, err := version()
	testkit.Check(t, err)
	return r
}

// onHost runs a bash script, with args as $1 and so on, and returns what it printed.
func onHost(t *testing.T, script string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "bash",
		append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// run runs a bash script in a guest, and returns what it printed.
func run(t *testing.T, n *node.Node, script string) string {
	t.Helper()
	output, err := try(t, n, script)
	testkit.Check(t, err)
	return output
}

func try(t *testing.T, n *node.Node, script string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	output, err := n.Run(ctx, "set -e; "+script)
	return strings.TrimSpace(output), err
}

// awaitLinks waits until every default probe succeeds on both rails.
func awaitLinks(t *testing.T, nodes ...*node.Node) {
	t.Helper()
	for _, n := range nodes {
		testkit.Eventually(t, func() error {
			snapshot, err := n.Status(t.Context())
			if err != nil {
				return err
			}
			up := 0
			for _, link := range snapshot.Links {
				if link.State == probe.Up {
					up++
				}
			}
			if up != linksPerNode || len(snapshot.Links) != up {
				return fmt.Errorf("%s has %d of %d links up: %+v", n.Name, up, linksPerNode, snapshot)
			}
			return nil
		})
	}
}

// awaitOutput repeats a script until it prints every one of texts.
func awaitOutput(t *testing.T, n *node.Node, script string, texts ...string) (output string) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		if output, err = try(t, n, script); err != nil {
			return err
		}
		return lacks(output, texts...)
	})
	return output
}

func lacks(output string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%q is not in:\n%s", text, output)
		}
	}
	return nil
}

func want(t *testing.T, output string, texts ...string) {
	t.Helper()
	if err := lacks(output, texts...); err != nil {
		t.Error(err)
	}
}

// loopbackConfig has a daemon probe itself over TCP.
func loopbackConfig(t *testing.T) []byte {
	_, cmPort, _ := strings.Cut(testkit.FreeAddress(t), ":")
	return fmt.Appendf(nil, `
peers: [{name: self, address: '%s'}]
control: {listen: '%[1]s', cm_port: %s}
rails: [{name: tcp, transport: tcp}]
`, testkit.FreeAddress(t), cmPort)
}

func awaitLoopbackLinks(t *testing.T, web string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		status, err := api.Fetch(t.Context(), "http://"+web)
		notUp := func(l probe.LinkStatus) bool { return l.State != probe.Up }
		if err == nil && (len(status.Links) != defaultProbes || slices.ContainsFunc(status.Links, notUp)) {
			return fmt.Errorf("the links are %+v", status.Links)
		}
		return err
	})
}
