//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/doctor"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// alone has node1 probe itself, which needs no second daemon.
const alone = "peers: [node1]\n"

// examine runs the doctor by a command, and checks that its status agrees with its JSON.
func examine(t *testing.T, n *node.Node, command string) doctor.Report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	output, err := n.Run(ctx, command+" --json 2>/dev/null") // libibverbs writes warnings of its own
	var outcome doctor.Report
	if json.Unmarshal([]byte(output), &outcome) != nil {
		t.Fatalf("doctor printed %q: %v", output, err)
	}
	code := 0
	if exit, failed := errors.AsType[*lab.ExitError](err); failed {
		code = exit.Code
	}
	if want := slices.Index([]string{"fit", "unfit", "unknown"}, outcome.Verdict); code != want {
		t.Fatalf("doctor exits with %d, and says %s", code, output)
	}
	return outcome
}

func findingsAt(outcome doctor.Report, level doctor.Level) []doctor.Finding {
	return slices.DeleteFunc(slices.Clone(outcome.Findings), func(f doctor.Finding) bool { return f.Level != level })
}

// awaitProblem waits until the doctor names one problem and no other.
func awaitProblem(t *testing.T, n *node.Node, command, text string) (problem doctor.Finding) {
	t.Helper()
	testkit.Eventually(t, func() error {
		problems := findingsAt(examine(t, n, command), doctor.Problem)
		if len(problems) != 1 || !strings.Contains(problems[0].Detail, text) {
			return fmt.Errorf("want one problem that says %q, and have %+v", text, problems)
		}
		problem = problems[0]
		return nil
	})
	return problem
}

func awaitFit(t *testing.T, n *node.Node, command string) (outcome doctor.Report) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if outcome = examine(t, n, command); outcome.Verdict != "fit" {
			return fmt.Errorf("doctor says %+v", outcome)
		}
		return nil
	})
	return outcome
}

// mend has the doctor name a fault, runs the command that it gives, and has it find the host fit.
func mend(t *testing.T, n *node.Node, text string) doctor.Report {
	t.Helper()
	problem := awaitProblem(t, n, plain+" doctor", text)
	if problem.Command == "" {
		t.Fatalf("no command comes with %+v", problem)
	}
	t.Logf("%s\n\t%s", problem.Detail, problem.Command)
	run(t, n, problem.Command)
	return awaitFit(t, n, plain+" doctor")
}

func says(outcome doctor.Report, level doctor.Level, text string) bool {
	return slices.ContainsFunc(findingsAt(outcome, level),
		func(f doctor.Finding) bool { return strings.Contains(f.Detail, text) })
}

// keepDeviceModes gives /dev/infiniband a mode, and puts back what it had.
func keepDeviceModes(t *testing.T, n *node.Node, mode string) {
	t.Helper()
	change(t, n, "chmod "+mode+" /dev/infiniband/*", run(t, n, "stat -c 'chmod %a %n' /dev/infiniband/*"))
}

// spareNIC adds a Soft-RoCE device on an interface of its own, so that no test's rail is harmed.
func spareNIC(t *testing.T, n *node.Node) {
	t.Helper()
	change(t, n,
		"ip link add extra link rail0 type macvlan && ip link set extra up && "+
			"rdma link add rxe_extra type rxe netdev extra",
		"rdma link del rxe_extra && ip link del extra")
}

func TestDoctorMendsAHostWithoutADaemon(t *testing.T) {
	n := nodes(t, 1, plain)[0]
	configure := func(t *testing.T, config string) { testkit.Check(t, n.Configure(t.Context(), config)) }
	hold := func(t *testing.T, command string) {
		holder, err := n.Start(t.Context(), command)
		testkit.Check(t, err)
		t.Cleanup(func() {
			// The doctor's command has ended it, unless the test failed.
			_ = holder.Signal(context.Background(), syscall.SIGKILL)
			_, err := holder.Wait(context.Background())
			testkit.Check(t, err)
		})
	}

	t.Run("no config", func(t *testing.T) {
		run(t, n, "rm -f /etc/rdmaprobed/rdmaprobed.yaml")
		outcome := mend(t, n, "there is no /etc/rdmaprobed/rdmaprobed.yaml")
		if !says(outcome, doctor.Advice, "rxe0, rxe1 carry no DSCP") {
			t.Errorf("no advice on DSCP is among %+v", outcome.Findings)
		}
	})
	configure(t, alone)
	t.Run("control port taken", func(t *testing.T) {
		hold(t, "ib_write_lat --ib-dev rxe0 --port 14792")
		mend(t, n, "TCP port 14792 is held by ib_write_lat")
	})
	t.Run("rdma_cm port taken", func(t *testing.T) {
		hold(t, "ib_write_lat --ib-dev rxe0 --rdma_cm --port 14793")
		mend(t, n, "rdma_cm port 14793 is held by ib_write_lat")
	})
	t.Run("rdma_cm not loaded", func(t *testing.T) {
		keepDeviceModes(t, n, "u+r")
		change(t, n, "rmmod rdma_ucm", "modprobe rdma_ucm")
		mend(t, n, "/dev/infiniband/rdma_cm, which is missing")
	})
	t.Run("device file missing", func(t *testing.T) {
		configure(t, alone+"rails: [{name: a, device: rxe1}]")
		file := "/dev/infiniband/" + strings.TrimSpace(run(t, n,
			"cd /sys/class/infiniband_verbs && dirname $(grep -lx rxe1 */ibdev)"))
		change(t, n, "mv "+file+" /dev/aside", "mv /dev/aside "+file)
		mend(t, n, "rxe1 needs "+file)
	})
	t.Run("no provider", func(t *testing.T) { // its command needs a package mirror, which guests lack
		change(t, n, "mv /etc/libibverbs.d/rxe.driver /tmp", "mv /tmp/rxe.driver /etc/libibverbs.d")
		awaitProblem(t, n, plain+" doctor", "the kernel has rxe1, but no provider library drives it")
	})
	t.Run("interface down", func(t *testing.T) {
		spareNIC(t, n)
		configure(t, alone)
		outcome := awaitFit(t, n, plain+" doctor")
		if !says(outcome, doctor.OK, "spare, without a link or an address: rxe_extra") {
			t.Errorf("the spare port is not among %+v", outcome.Findings)
		}
		configure(t, alone+"rails: [{name: a, device: rxe_extra}]")
		run(t, n, "ip address add 198.18.0.1/24 dev extra && ip link set extra down")
		mend(t, n, "rxe_extra port 1 is not active")
	})
}

func TestDoctorMendsARPOnRailsInOneSubnet(t *testing.T) {
	pair := nodes(t, 2, plain)
	n, other := pair[0], pair[1]
	testkit.Check(t, n.Configure(t.Context(), alone))
	spareNIC(t, n)
	settings := run(t, n, "sysctl net.ipv4.conf.rail0.{arp_ignore,arp_announce,rp_filter}")
	change(t, n, "ip address add 192.0.2.101/24 dev extra", "sysctl -p - <<<'"+settings+"'")
	t.Cleanup(func() { run(t, other, "ip neighbour flush dev rail0") })
	run(t, n, "sysctl -w net.ipv4.conf.extra.rp_filter=1")

	mend(t, n, "rails share the subnet 192.0.2.0/24")
	for address, iface := range map[string]string{"192.0.2.1": "rail0", "192.0.2.101": "extra"} {
		mac := strings.TrimSpace(run(t, n, "cat /sys/class/net/"+iface+"/address"))
		run(t, other, "ip neighbour flush dev rail0")
		testkit.Eventually(t, func() error {
			entry := run(t, other, fmt.Sprintf("echo >/dev/udp/%s/9; ip neighbour show %[1]s", address))
			if !strings.Contains(entry, mac) {
				return fmt.Errorf("%s is %s, on %s; its neighbour has %q", address, mac, iface, entry)
			}
			return nil
		})
	}
}

// The doctor runs as root, for whom nothing here is amiss.
func TestDoctorJudgesByTheDaemonsRights(t *testing.T) {
	pair := nodes(t, 2, plain)
	n, peer := pair[0], pair[1]
	const config = `
peers: ["node[1-2]"]
control: {secret_file: /tmp/doctor.secret}
`
	for _, each := range pair {
		change(t, each, "install -m 0640 -g 65534 <(echo 0123456789abcdef0123456789abcdef) /tmp/doctor.secret",
			"rm /tmp/doctor.secret")
	}
	keepDeviceModes(t, n, "0600")
	stopBeforeUndoing(t, pair)
	n.Program = asNobody + plain
	testkit.Check(t, peer.Configure(t.Context(), config+"probes: []"))
	testkit.Check(t, n.Configure(t.Context(), config+"probes: [{name: small, kind: latency, interval: 250ms}]"))
	testkit.Check(t, pair.Each(func(each *node.Node) error { return each.StartDaemon(t.Context()) }))
	signal := func(signal syscall.Signal) { testkit.Check(t, n.Daemon.Signal(t.Context(), signal)) }

	t.Run("devices closed to it", func(t *testing.T) {
		outcome := mend(t, n, "the daemon (user nobody) may not open /dev/infiniband/uverbs")
		awaitLinks(t, n, 2, anyLink, isUp)
		rail := railNamed(t, n, "rxe1")
		choice := fmt.Sprintf("rxe1 port 1, RoCE v2, GID %d (%s)", *rail.GIDIndex, rail.GID)
		if !says(outcome, doctor.OK, choice) {
			t.Errorf("the daemon's choice, %s, is not among %+v", choice, outcome.Findings)
		}
	})
	t.Run("fit for a user without the secret", func(t *testing.T) {
		outcome := awaitFit(t, n, "setpriv --reuid=1 --regid=1 --clear-groups "+plain+" doctor")
		if !says(outcome, doctor.OK, "the daemon (user nobody)") ||
			!says(outcome, doctor.OK, "node2: the daemon here is in touch") {
			t.Errorf("doctor says %+v", outcome.Findings)
		}
	})
	t.Run("secret closed to it", func(t *testing.T) {
		run(t, n, "chown root: /tmp/doctor.secret")
		signal(syscall.SIGHUP)
		testkit.Eventually(t, func() error {
			if !strings.Contains(n.Daemon.Output(), "cannot reload") {
				return errors.New("the daemon has not tried the secret")
			}
			return nil
		})
		run(t, n, awaitProblem(t, n, plain+" doctor", "may not read /tmp/doctor.secret").Command)
		mend(t, n, "its last reload failed")
	})
	t.Run("frozen", func(t *testing.T) {
		signal(syscall.SIGSTOP)
		mend(t, n, "is frozen by a signal")
	})
	t.Run("memlock", func(t *testing.T) {
		testkit.Check(t, n.StopDaemon(t.Context()))
		n.Program = "prlimit --memlock=32768 " + n.Program
		testkit.Check(t, n.StartDaemon(t.Context()))
		awaitLinks(t, n, 2, anyLink,
			func(link probe.LinkStatus) bool { return strings.Contains(link.Detail, "RLIMIT_MEMLOCK") })
		mend(t, n, "the daemon (user nobody) may lock only 32 KiB")
		awaitLinks(t, n, 2, anyLink, isUp)
	})
}
