package main

import (
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *node) edit(old, with string) {
	text, err := os.ReadFile(n.file)
	testkit.Check(n.t, err)
	testkit.Check(n.t, os.WriteFile(n.file, []byte(strings.Replace(string(text), old, with, 1)), 0o644))
}

func (n *node) get(path string) string {
	response, err := http.Get("http://" + n.web + path)
	testkit.Check(n.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Check(n.t, err)
	return string(body)
}

func (n *node) awaitMetrics(text string, present bool) {
	n.t.Helper()
	n.await(text, func() bool { return strings.Contains(n.get("/metrics"), text) == present })
}

func TestABadFileLeavesTheOldConfigRunningUntilAGoodOneIsLoaded(t *testing.T) {
	t.Parallel()
	n := newNode(t, twoRails, onlyPing).run()
	n.awaitLinks(2, probe.Up)
	n.awaitMetrics("rdmaprobe_config_last_reload_successful 1", true)

	n.edit("rails:", "rials:")
	n.signal(syscall.SIGHUP).awaitLog("did you mean")
	n.awaitMetrics("rdmaprobe_config_last_reload_successful 0", true)
	n.status().exits(1).prints("the last reload failed")
	n.awaitLinks(2, probe.Up)

	n.edit(strings.Replace(twoRails, "rails:", "rials:", 1), oneRail)
	n.signal(syscall.SIGHUP).awaitLog("reloaded")
	n.awaitMetrics("rdmaprobe_config_last_reload_successful 1", true)
	n.awaitMetrics(`"r1"`, false)
	n.awaitMetrics(`"r0"`, true)
	n.status().exits(0)
	n.signal(syscall.SIGINT).exits(0)
}

func TestASecretLetsPeersAndProbesInAndIsNeverShown(t *testing.T) {
	t.Parallel()
	const secret = "correct horse battery staple, twice over"
	secretFile := writeConfig(t, secret+"\n")
	a, b := newPair(t, oneRail, onlyPing)
	for _, n := range []*node{a, b} {
		n.edit("control: {", "control: {secret_file: '"+secretFile+"', ")
		n.run("--log.level=debug")
	}
	a.awaitLinks(1, probe.Up)
	forced := a.probe("b", "--kind=bandwidth", "--bytes=1MiB", "--max-duration=30s", "--force", "--json")
	forced.wait()
	forced.prints(`"failures": 0`)

	testkit.Check(t, os.WriteFile(secretFile, []byte(strings.ToUpper(secret)), 0o600))
	a.probe("b").complains(2, "secret_file")
	b.awaitMetrics(`rdmaprobe_refusals_total{reason="secret",src="b"} 1`, true)
	testkit.Check(t, os.WriteFile(secretFile, []byte(secret[:13]), 0o600))
	a.signal(syscall.SIGHUP).awaitLog("fewer than 32 bytes")

	checked := execute(t, "check-config", a.file).exits(0)
	for _, shown := range []string{a.stderr.String(), b.stderr.String(), a.get("/api/v1/status"),
		checked.stdout.String()} {
		if strings.Contains(strings.ToLower(shown), secret[:13]) {
			t.Errorf("the secret is in:\n%s", shown)
		}
	}
}

func TestANodeKnownByAddressJoinsAndLeavesItsPeerFile(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	address, _, _ := strings.Cut(n.control, ":")
	_, cmPort, _ := strings.Cut(n.cm, ":")
	absent := address[:len(address)-1] + "2"
	peers := writeConfig(t, "- targets: ["+absent+"]")
	n.file = writeConfig(t, "control: {listen: '"+n.control+"', cm_port: "+cmPort+"}\npeer_files: "+peers+"\n"+oneRail+onlyPing)
	n.run()

	testkit.Check(t, os.WriteFile(peers, []byte("- targets: ["+address+"]"), 0o644))
	n.await("take the listed name", func() bool { return n.fetchStatus().Node == address })
	n.awaitLinks(1, probe.Up)
	n.awaitMetrics(`src="`+address+`"`, true)

	testkit.Check(t, os.WriteFile(peers, []byte("- targets: ["+absent+"]"), 0o644))
	n.signal(syscall.SIGHUP).awaitLog("reloaded")
	if status := n.fetchStatus(); status.Node != address || status.Peers[0].Name != absent {
		t.Errorf("it is now %s, and probes %+v", status.Node, status.Peers)
	}
	n.signal(syscall.SIGINT).exits(0)
}
