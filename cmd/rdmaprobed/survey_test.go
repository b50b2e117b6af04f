package main

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Any traffic makes the first rail busy, and any transfer reaches its rate. None reaches the second's.
const (
	slowRail = "rails: [{name: r0, transport: tcp, interface: lo, rate: 1kbit}]\n"
	fastRail = "rails: [{name: r0, transport: tcp, rate: 9000Gbit}]\n"
	noBudget = "limits: {bandwidth_share: 0}\n"
)

func (n *node) survey(args ...string) *process {
	return n.prepare(append([]string{"survey", "--config.file", n.file}, args...)...).start()
}

// asOperators gives the nodes a secret, unless this process may call from a privileged port.
func asOperators(t *testing.T, nodes ...*node) {
	host, _, _ := strings.Cut(nodes[0].web, ":")
	listener, err := net.Listen("tcp", host+":1023")
	if err == nil {
		listener.Close()
	}
	if !errors.Is(err, syscall.EACCES) {
		return
	}
	nodes[0].run().survey("--nodes", "a,b").complains(2, "for operators")
	nodes[0].signal(syscall.SIGTERM).wait()
	secret := filepath.Join(t.TempDir(), "secret")
	testkit.Check(t, os.WriteFile(secret, []byte(strings.Repeat("s", 40)), 0o600))
	for _, n := range nodes {
		text := strings.Replace(string(testkit.Must(os.ReadFile(n.file))), "control: {", "control: {secret_file: "+secret+", ", 1)
		testkit.Check(t, os.WriteFile(n.file, []byte(text), 0o644))
	}
}

func TestASurveyRefusesBusyPortsAndUnderForcePassesTheBudget(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3, slowRail, onlyPing, noBudget)
	asOperators(t, nodes...)
	a, b := nodes[0].run(), nodes[1].run()
	a.survey("--nodes", "a").complains(2, "one node has no pair")
	a.survey("--nodes", "a,z").complains(2, `"z" is not a peer`)
	a.awaitLinks(1, probe.Up)

	var survey triage.Survey
	forced := b.survey("--nodes", "a,b,c", "--force", "--json").exits(2)
	forced.decode(&survey)
	passed := len(survey.Ports) == 2 && survey.Ports[0].Verdict == triage.Pass && survey.Ports[0].RateShare > 1
	if !passed || !strings.Contains(strings.Join(survey.Blind, ""), "c took no part") ||
		!strings.HasPrefix(forced.stderr.String(), "Surveying every pair of 2 nodes on every rail, in 1 round. That takes") {
		forced.fatal("to pass a and b, and to miss c")
	}
	loadLoopback(t)
	b.await("refuse a survey of busy ports", func() bool { // the last survey may have yet to leave
		refused := b.survey("--nodes", "a,b")
		return refused.wait() == 2 && strings.Contains(refused.stderr.String(), "jobs load 2 ports (a r0, b r0)")
	})
}

// loadLoopback sends datagrams to itself until the test ends.
func loadLoopback(t *testing.T) {
	conn := testkit.Must(net.ListenPacket("udp", "127.0.0.1:0"))
	go func() {
		defer conn.Close()
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			_, _ = conn.WriteTo(make([]byte, 100), conn.LocalAddr()) // a full buffer drops it
		}
	}()
}

func TestAnInterruptedSurveyHasNoVerdictAndFreesItsNodes(t *testing.T) {
	t.Parallel()
	const endlessTransfer = "probes: [{name: t, kind: bandwidth, op: send, bytes: 1000GiB, max_duration: 20s, interval: 1h}]\n"
	a, b := newPair(t, fastRail, endlessTransfer, noBudget)
	asOperators(t, a, b)
	b.run()
	first := a.run().survey("--nodes", "a,b")
	first.awaitLog("Surveying")
	a.survey("--nodes", "a,b").exits(2).prints("it is in a survey from")
	first.signal(syscall.SIGINT).exits(2).prints("Incomplete", "was interrupted")
	a.await("be free for another survey", func() bool {
		next := a.survey("--nodes", "a,b")
		next.await("begin or end", func() bool { return next.stderr.String()+next.stdout.String() != "" })
		_ = next.cmd.Process.Signal(syscall.SIGINT) // it may have ended
		next.wait()
		return strings.Contains(next.stderr.String(), "Surveying")
	})
}

func TestADaemonMeasuresForNoCallerButAnOperator(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, noProbes)
	b.run()
	address := netip.MustParseAddrPort(a.run().control)
	for want, request := range map[string]control.Request{
		"for operators":   {Survey: &struct{}{}},
		"no survey of":    {Measure: &control.Measure{Peer: "b", Instance: "I"}},
		"no survey of th": {Expect: "I"},
	} {
		dialer := control.Dialer{Hello: control.Hello{Node: "a", Instance: want, Guest: true}}
		session, _, err := dialer.Dial(t.Context(), []netip.Addr{address.Addr()}, address.Port())
		testkit.Check(t, err)
		if _, err = session.CallOnce(t.Context(), request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", request, err)
		}
	}
}
