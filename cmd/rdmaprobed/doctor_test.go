package main

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/doctor"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *node) doctor(flags ...string) *process {
	n.t.Helper()
	return execute(n.t, append([]string{"doctor", "--config.file", n.file, "--url", "http://" + n.web}, flags...)...)
}

func TestDoctorFindsTCPRailsFitAndDisturbsNoDaemon(t *testing.T) {
	a, b := newPair(t, twoRails, onlyPing)
	a.doctor().exits(1).prints("b: nothing listens on TCP port", "a is not fit to probe: 1 problem.")
	b.run()
	a.doctor().exits(0).prints("it is not running", "b: the daemon answers, and its rails pair", "a is fit to probe.")

	a.run().awaitLinks(2, probe.Up)
	b.awaitLinks(2, probe.Up)
	var outcome doctor.Report
	a.doctor().exits(0).prints("it is running", "no other program holds")
	a.doctor("--json").exits(0).decode(&outcome)
	if outcome.Node != "a" || outcome.Verdict != "fit" || len(outcome.Findings) == 0 {
		t.Errorf("the JSON is %+v", outcome)
	}
	for _, n := range []*node{a, b} {
		snapshot := n.fetchStatus()
		for _, link := range snapshot.Links {
			if link.Failures > 0 || link.Connects != 1 {
				t.Errorf("%s has %+v", snapshot.Node, link)
			}
		}
		for cause, count := range snapshot.Refusals {
			if count > 0 {
				t.Errorf("%s refused %d callers for %s", snapshot.Node, count, cause)
			}
		}
	}
}

func TestDoctorNamesAPortThatIsHeld(t *testing.T) {
	n := newNode(t, oneRail)
	for setting, address := range n.addresses() {
		// This process is named like the daemon, so another holds the socket.
		listener, err := net.Listen("tcp", address)
		testkit.Check(t, err)
		socket, err := listener.(*net.TCPListener).File()
		testkit.Check(t, err)
		holder := prepare(t)
		holder.cmd.Path = "/bin/sleep"
		holder.cmd.Args = []string{"sleep", "600"}
		holder.cmd.ExtraFiles = []*os.File{socket}
		holder.start()
		testkit.Check(t, socket.Close())
		testkit.Check(t, listener.Close())

		n.doctor().exits(1).prints("is held by sleep", "change "+setting,
			"run: kill "+strconv.Itoa(holder.cmd.Process.Pid))
		holder.signal(syscall.SIGTERM).wait()
	}
	n.doctor().exits(0)
}

func TestDoctorSaysWhatIsWrongWithTheConfig(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "node.yaml")
	n := newNode(t, oneRail, "limits: {busy_share: 3}\n")
	n.doctor().exits(1).prints(n.file+":6: ", "1 problem")
	n.doctor("--timeout=0s").complains(2, "--timeout")
	n.file = missing
	n.doctor().exits(1).prints("there is no "+missing, "1 problem")
}
