//go:build long

package slurm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

// workVariable names the directory of the cluster. It is set only inside the cluster's namespaces.
const workVariable = "RDMAPROBED_TEST_SLURM"

var (
	work  = os.Getenv(workVariable)
	nodes = []string{"node1", "node2", "node3", "node4", "node5", "node6"}
)

// configs are the files of the cluster's /etc. WORK stands for its directory.
var configs = map[string]string{
	"slurm/slurm.conf": `ClusterName=test
SlurmctldHost=controller
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/%n.pid
SlurmctldPidFile=/run/slurmctld.pid
MinJobAge=3600
HealthCheckProgram=WORK/usr/libexec/rdmaprobed/slurm-healthcheck
HealthCheckInterval=10
EpilogSlurmctld=WORK/usr/libexec/rdmaprobed/slurm-epilog
NodeName=node[1-6] CPUs=1
PartitionName=all Nodes=ALL Default=YES
PartitionName=again Nodes=ALL
`,
	// With six nodes, the default cap is one. The file has the line ends of Windows.
	"rdmaprobed/slurm.env": "CLEAN_FOR=20s\r\nEPILOG_URL=node6\r\n",
	"rdmaprobed/rdmaprobed.yaml": `peers:
  - {name: "node[1-3]", group: leaf1}
  - {name: "node[4-6]", group: leaf2}
rails:
  - {name: rail0, transport: tcp, interface: rail0}
  - {name: rail1, transport: tcp, interface: rail1}
probes:
  - {name: ping, kind: latency, op: send, wait: event}
topology: {lldp: off}
`,
}

// TestMain runs the tests again inside a cluster.
func TestMain(m *testing.M) {
	if work != "" {
		m.Run()
	} else if err := runInCluster(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInCluster() error {
	dir, err := os.MkdirTemp("", "slurm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := lab.Build(context.Background(), "./cmd/rdmaprobed")
	if err != nil {
		return err
	}
	if output, err := exec.Command("../../scripts/install", binary, dir+"/usr").CombinedOutput(); err != nil {
		return fmt.Errorf("install: %w\n%s", err, output)
	}
	for name, text := range configs {
		path, data := filepath.Join(dir, "etc", name), []byte(strings.ReplaceAll(text, "WORK", dir))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return err
		}
	}
	argv := slices.Concat(
		[]string{"env", "-i", workVariable + "=" + dir, "PATH=" + dir + "/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		strings.Fields("unshare --mount --net --uts --pid --mount-proc --kill-child ./cluster.sh"), []string{dir}, os.Args)
	if os.Geteuid() != 0 { // Slurm's daemons call setgroups, which a user namespace forbids
		argv = slices.Insert(argv, 0, "sudo")
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

// run returns what a command printed, and its exit status.
func run(t *testing.T, argv ...string) (output string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Errorf("%q: %v", argv, err)
	}
	return strings.TrimSpace(string(printed)), cmd.ProcessState.ExitCode()
}

// shell ends the test unless a script succeeds.
func shell(t *testing.T, script string) string {
	t.Helper()
	output, status := run(t, "bash", "-ec", script)
	if status != 0 {
		t.Fatalf("%s: status %d\n%s", script, status, output)
	}
	return output
}

// onNode returns a command that runs on a node, under its host name.
func onNode(node string, argv ...string) []string {
	return append([]string{
		"nsenter", "--net=/run/netns/" + node, "unshare", "--uts", "sh", "-c", `hostname "$0" && exec "$@"`, node,
	}, argv...)
}

// start runs a server until the test ends or stop is called. It shows the end of its log if the test fails.
func start(t *testing.T, name string, argv ...string) (stop func()) {
	t.Helper()
	log := testkit.Must(os.CreateTemp("/run", "log"))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	testkit.Check(t, errors.Join(cmd.Start(), log.Close()))
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()
	})
	t.Cleanup(func() {
		if t.Failed() {
			tail, _ := run(t, "tail", "-n", "8", log.Name())
			t.Logf("%s:\n%s", name, tail)
		}
		stop()
	})
	return stop
}

// systemLog holds what was sent to /dev/log.
type systemLog struct {
	mu    sync.Mutex
	lines []string
}

func openSystemLog(t *testing.T) *systemLog {
	socket, log := testkit.Must(net.ListenPacket("unixgram", "/dev/log")), &systemLog{}
	var reader sync.WaitGroup
	reader.Go(func() {
		for message := make([]byte, 4096); ; {
			size, _, err := socket.ReadFrom(message)
			if err != nil {
				return
			}
			log.mu.Lock()
			log.lines = append(log.lines, string(message[:size]))
			log.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		socket.Close()
		reader.Wait()
		t.Logf("the hooks logged:\n%s", strings.Join(log.matching(" rdmaprobed-"), "\n"))
	})
	return log
}

func (l *systemLog) matching(text string) (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

// await returns the first line that has a text.
func (l *systemLog) await(t *testing.T, text string) string {
	t.Helper()
	testkit.Await(t, "the log to say "+text, func() bool { return len(l.matching(text)) > 0 })
	return l.matching(text)[0]
}
