//go:build lab

package compat

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

// builds returns the release's program and the present one.
func builds(t *testing.T) (release, present string) {
	t.Helper()
	release, err := Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	present, err = lab.Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	return release, present
}

// localNode is a build on this machine, with a loopback address of its own.
type localNode struct {
	name, program, config, web string

	daemon *exec.Cmd    // nil while it does not run
	log    bytes.Buffer // valid while it does not run
}

// startFleet runs three daemons with a tcp rail until the test ends. An empty secret is none.
func startFleet(t *testing.T, secret string) Fleet {
	release, present := builds(t)
	dir := t.TempDir()
	secretFile := ""
	if secret != "" {
		secretFile = filepath.Join(dir, "secret")
		testkit.Check(t, os.WriteFile(secretFile, []byte(secret), 0o600))
	}
	freePort := func() string { return strings.TrimPrefix(testkit.FreeAddress(t), "127.0.0.1:") }

	nodes := []*localNode{
		{name: "released", program: release},
		{name: "present", program: present},
		{name: "spare", program: release},
	}
	shared := Probes + "rails: [{name: tcp, transport: tcp}]\npeers:\n"
	var controls []string
	for i, n := range nodes {
		controls = append(controls, fmt.Sprintf("127.0.0.%d:%s", 11+i, freePort()))
		shared += fmt.Sprintf("  - {name: %s, address: '%s', group: rack}\n", n.name, controls[i])
	}
	for i, n := range nodes {
		n.web = testkit.FreeAddress(t)
		n.config = filepath.Join(dir, n.name+".yaml")
		const own = "node: %s\ncontrol: {listen: '%s', cm_port: %s, secret_file: '%s'}\n"
		config := shared + fmt.Sprintf(own, n.name, controls[i], freePort(), secretFile)
		testkit.Check(t, os.WriteFile(n.config, []byte(config), 0o600))
		t.Cleanup(func() {
			n.Kill(t)
			if t.Failed() {
				t.Logf("log of %s:\n%s", n.name, &n.log)
			}
		})
		n.Start(t)
	}
	return Fleet{Old: nodes[0], New: nodes[1], Spare: nodes[2], Rails: 1}
}

func (n *localNode) Name() string    { return n.name }
func (n *localNode) URL() string     { return "http://" + n.web }
func (n *localNode) PeerURL() string { return n.URL() }

func (n *localNode) Run(t *testing.T, args string) (output string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, n.program, strings.Fields(args)...)
	if n.config != "" {
		cmd.Args = append(cmd.Args, "--config.file", n.config)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	status = cmd.ProcessState.ExitCode()
	if status < 0 {
		t.Fatalf("%q: %v\n%s", cmd.Args, err, &stderr)
	}
	if status != 0 && stderr.Len() > 0 {
		t.Logf("%q: %s", cmd.Args, &stderr)
	}
	return string(stdout), status
}

func (n *localNode) Start(t *testing.T) {
	daemon := exec.Command(n.program, "--config.file", n.config, "--web.listen-address", n.web)
	daemon.Stderr = &n.log
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(t, daemon.Start())
	n.daemon = daemon
	client := http.Client{Timeout: testkit.Patience}
	testkit.Await(t, n.name+" to be ready", func() bool {
		response, err := client.Get(n.URL() + "/-/ready")
		return err == nil && response.Body.Close() == nil
	})
}

func (n *localNode) Stop(t *testing.T) { n.end(t, syscall.SIGTERM) }
func (n *localNode) Kill(t *testing.T) { n.end(t, syscall.SIGKILL) }

func (n *localNode) end(t *testing.T, signal os.Signal) {
	if n.daemon == nil {
		return
	}
	testkit.Check(t, n.daemon.Process.Signal(signal))
	_ = n.daemon.Wait() // it reports the signal
	n.daemon = nil
}
