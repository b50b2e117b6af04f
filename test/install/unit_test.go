//go:build lab

package install

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

const (
	configFile = "/etc/rdmaprobed/rdmaprobed.yaml"
	pairConfig = `peers: ["node[1-2]"]` + "\n"

	showStatus = "systemctl show --property StatusText rdmaprobed"
	// showErrors prints what the present process has logged as errors.
	showErrors = "journalctl --output cat --priority err _PID=$(systemctl show --value --property MainPID rdmaprobed)"
)

func property(t *testing.T, n *node.Node, name string) string {
	t.Helper()
	return run(t, n, "systemctl show --value --property "+name+" rdmaprobed")
}

func probeItself(t *testing.T, n *node.Node) {
	t.Helper()
	testkit.Check(t, n.Configure(t.Context(), "peers: ["+n.Name+"]\n"))
}

// override replaces the settings that are laid over the unit's.
func override(t *testing.T, n *node.Node, settings ...string) {
	t.Helper()
	text := "[Service]\n" + strings.Join(settings, "\n") + "\n"
	testkit.Check(t, n.WriteFile(t.Context(), "/etc/systemd/system/rdmaprobed.service.d/override.conf", []byte(text)))
	run(t, n, "systemctl daemon-reload")
}

func reliablePairs(t *testing.T, n *node.Node) []lab.QueuePair {
	t.Helper()
	pairs, err := n.QueuePairs(t.Context())
	testkit.Check(t, err)
	return slices.DeleteFunc(pairs, func(p lab.QueuePair) bool { return p.Type != "RC" })
}

func enableWithOneLine(t *testing.T, n *node.Node) {
	testkit.Check(t, n.Configure(t.Context(), pairConfig))
	run(t, n, "systemctl enable --now rdmaprobed")
	awaitLinks(t, n)
	process := run(t, n, "pid=$(systemctl show --value --property MainPID rdmaprobed); "+
		"stat -c user=%U /proc/$pid; cat /proc/$pid/{status,limits}")
	want(t, strings.Join(strings.Fields(process), " "), "user=rdmaprobed",
		"CapBnd: 0000000000000000", "Max locked memory unlimited")
}

func historyIsOnDisk(t *testing.T, n *node.Node) {
	want(t, run(t, n, "xargs -0 </proc/"+property(t, n, "MainPID")+"/environ"), "STATE_DIRECTORY="+stateDirectory)
	awaitOutput(t, n, "find "+stateDirectory+" -type f -user rdmaprobed", stateDirectory+"/")
}

// patientConfig keeps a link from timing out, and so from reconnecting, when the host is busy.
const patientConfig = pairConfig + "defaults: {timeout: 30s, ack_timeout: 20}\n"

func restartPatient(t *testing.T, n *node.Node) {
	testkit.Check(t, n.Configure(t.Context(), patientConfig))
	run(t, n, "systemctl restart rdmaprobed")
}

func awaitAllLinks(t *testing.T, n *node.Node) { awaitLinks(t, n) }

func reloadKeepsQueuePairs(t *testing.T, n *node.Node) {
	testkit.Check(t, n.Configure(t.Context(), patientConfig+"limits: {cm_per_second: 9}\n"))
	before := reliablePairs(t, n)
	run(t, n, "systemctl reload rdmaprobed")
	after := reliablePairs(t, n)
	kept := slices.DeleteFunc(slices.Clone(before), func(p lab.QueuePair) bool { return !slices.Contains(after, p) })
	const persistent = 2 * lab.Rails * (defaultProbes - 1) // both ways, for every probe but cm
	if len(kept) < persistent {
		t.Errorf("want %d queue pairs kept, but %+v became %+v", persistent, before, after)
	}
	const showLog = "journalctl --output cat --priority info..info --identifier rdmaprobed"
	awaitOutput(t, n, showStatus+"; "+showLog, "=8 of 8 links up\n", "\ninfo reloaded {")
}

func badReloadFails(t *testing.T, n *node.Node) {
	// This file is valid, so only the running daemon can refuse it.
	testkit.Check(t, n.Configure(t.Context(), patientConfig+"control: {cm_port: 14800}\n"))
	if output, err := try(t, n, "systemctl reload rdmaprobed"); err == nil {
		t.Errorf("systemctl reload passed: %s", output)
	}
	want(t, property(t, n, "ActiveState,StatusText"), "active", "; the last reload failed")
	awaitOutput(t, n, showErrors, "cannot reload", "cm_port")
}

func reloadWithSecret(t *testing.T, n *node.Node) {
	testkit.Check(t, n.Configure(t.Context(), patientConfig+"control: {secret_file: /etc/rdmaprobed/secret}\n"))
	const write = "echo the same secret on both of the two nodes | " +
		"install -g %s -m 640 /dev/stdin /etc/rdmaprobed/secret; systemctl reload rdmaprobed"
	if output, err := try(t, n, fmt.Sprintf(write, "root")); err == nil {
		t.Errorf("the daemon could read a file of root's: %s", output)
	}
	run(t, n, fmt.Sprintf(write, "rdmaprobed"))
}

// probeWithSecret starts a new process, which has no connection from before the secret.
func probeWithSecret(t *testing.T, n *node.Node) {
	const otherNode = "node$((3 - ${HOSTNAME#node}))"
	// A busy host can have every sample withheld, which gives exit status 2 and proves the secret as well.
	output := run(t, n, "rdmaprobed probe "+otherNode+" --rail rxe0 --samples 3 --json || [ $? = 2 ]")
	want(t, output, `"attempts": 3`)
	want(t, output, `"failures": 0`)
	awaitLinks(t, n)
}

func stopCleanly(t *testing.T, n *node.Node) {
	if len(reliablePairs(t, n)) == 0 {
		t.Fatal("it has no queue pair to leave")
	}
	t.Log("systemctl stop took", run(t, n, "TIMEFORMAT='%R s'; time systemctl stop rdmaprobed"))
	want(t, run(t, n, "systemctl show --property Result,ExecMainCode,ExecMainStatus rdmaprobed"),
		"Result=success", "ExecMainCode=1", "ExecMainStatus=0")
	if left := reliablePairs(t, n); len(left) > 0 {
		t.Errorf("left behind: %+v", left)
	}
}

func awaitFeeding(t *testing.T, n *node.Node) {
	t.Helper()
	pid, fed := property(t, n, "MainPID"), property(t, n, "WatchdogTimestampMonotonic")
	testkit.Eventually(t, func() error {
		if property(t, n, "WatchdogTimestampMonotonic") == fed {
			return fmt.Errorf("the watchdog was last fed at %s", fed)
		}
		return nil
	})
	if now := property(t, n, "MainPID"); now != pid {
		t.Errorf("process %s took the place of %s", now, pid)
	}
}

func deadPeerFeedsWatchdog(t *testing.T, n *node.Node) {
	run(t, n, "systemctl restart rdmaprobed") // so that it has heard no goodbye
	awaitFeeding(t, n)
	want(t, run(t, n, showStatus), "=0 of ")
}

func analyze(t *testing.T, n *node.Node) {
	if output := run(t, n, "systemd-analyze verify --man=no rdmaprobed.service rdmaprobed.socket"); output != "" {
		t.Errorf("systemd-analyze verify: %s", output)
	}
	report := run(t, n, "systemd-analyze security rdmaprobed.service")
	match := regexp.MustCompile(`Overall exposure level for rdmaprobed.service: ([\d.]+)`).FindStringSubmatch(report)
	if match == nil {
		t.Fatalf("no score in:\n%s", report)
	}
	t.Log(match[0])
	if score, err := strconv.ParseFloat(match[1], 64); err != nil || score > 2 {
		t.Errorf("want at most 2.0:\n%s", report)
	}
}

func smallMemlock(t *testing.T, n *node.Node) {
	probeItself(t, n)
	override(t, n, "LimitMEMLOCK=64K")
	run(t, n, "systemctl restart rdmaprobed")
	t.Log(awaitOutput(t, n, "journalctl --output cat --priority warning --unit rdmaprobed | grep MEMLOCK",
		"more bytes must be locked", "RLIMIT_MEMLOCK is 65536", "LimitMEMLOCK=infinity"))
}

func hiddenDevices(t *testing.T, n *node.Node) {
	override(t, n, "PrivateDevices=yes")
	run(t, n, "systemctl restart rdmaprobed")
	t.Log(awaitOutput(t, n, showErrors, "/dev/infiniband/uverbs", "PrivateDevices=no"))
	want(t, run(t, n, showStatus), "PrivateDevices=no")
	awaitFeeding(t, n)
}

func forbiddenDevices(t *testing.T, n *node.Node) {
	override(t, n, "DeviceAllow=")
	run(t, n, "systemctl restart rdmaprobed")
	t.Log(awaitOutput(t, n, showErrors, "DeviceAllow=char-infiniband_verbs rw"))
}

func socketActivation(t *testing.T, n *node.Node) {
	settings := []string{`Environment="ARGS=--log.format=json --log.level=debug"`}
	if !long {
		settings = append(settings, "WatchdogSec=10s", "RestartSec=0") // for the next step
	}
	override(t, n, settings...)
	run(t, n, "systemctl stop rdmaprobed; systemctl start rdmaprobed.socket")
	want(t, property(t, n, "ActiveState"), "inactive")
	awaitLinks(t, n)
	want(t, run(t, n, "xargs -0 </proc/$(systemctl show --value --property MainPID rdmaprobed)/cmdline"),
		"/usr/bin/rdmaprobed --web.systemd-socket --log.format=json --log.level=debug")
	run(t, n, "systemctl stop rdmaprobed.socket")
}

func restarts(t *testing.T, n *node.Node) {
	for i, signal := range []string{"KILL", "STOP"} {
		run(t, n, "kill -"+signal+" "+property(t, n, "MainPID"))
		awaitOutput(t, n, "systemctl show --property NRestarts,SubState rdmaprobed",
			fmt.Sprint("NRestarts=", i+1), "SubState=running")
	}
	awaitLinks(t, n)
	want(t, run(t, n, "journalctl --output cat _PID=1 UNIT=rdmaprobed.service"), "result 'signal'", "result 'watchdog'")
}
