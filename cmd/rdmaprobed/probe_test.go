package main

import (
	"errors"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var statistics = []string{"min_seconds", "median_seconds", "mean_seconds", "p99_seconds", "max_seconds"}

type object = map[string]any

func (p *process) results() []object {
	p.t.Helper()
	p.wait()
	var report map[string][]object
	p.decode(&report)
	return report["results"]
}

// hasFigures also accepts a result whose every attempt was delayed by the host.
func (p *process) hasFigures(result object, keys ...string) {
	p.t.Helper()
	if delayed, counted := result["host_delayed"]; counted && delayed == result["attempts"] {
		return
	}
	for _, key := range keys {
		if figure, _ := result[key].(float64); figure <= 0 {
			p.fatal("to give %s", key)
		}
	}
}

// measured runs a probe that must not fail. A loaded host may delay every attempt,
// and then the command rightly withholds its figure, says so, and exits with 2.
func (n *node) measured(args ...string) *process {
	n.t.Helper()
	p := n.probe(args...)
	p.wait()
	withheld := regexp.MustCompile(`"host_delayed": [1-9]|Left out, because a host`).MatchString(p.stdout.String())
	if withheld && p.wait() == 2 && p.stderr.String() == "" {
		return p
	}
	return p.exits(0)
}

func TestProbeNeedsNoLocalDaemonAndGivesItsFixedKeys(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, twoRails, noProbes, noLimits)
	b.run()

	latency := a.measured("b", "--json", "--samples=50", "--size=1k")
	if len(latency.results()) != 2 {
		latency.fatal("to measure each rail")
	}
	for i, result := range latency.results() {
		rail := []string{"r0", "r1"}[i]
		fixed := object{
			"src_rail": rail, "dst_rail": rail, "size_bytes": 1024.0, "attempts": 50.0, "failures": 0.0, "reason": "",
		}
		for key, want := range fixed {
			if result[key] != want {
				latency.fatal("to give %s as %v", key, want)
			}
		}
		latency.hasFigures(result, statistics...)
	}

	both := a.measured("b", "--json", "--rail=r0", "--dst-rail=r1", "--kind=bandwidth", "--bytes=256KiB",
		"--max-duration=30s", "--qps=2", "--bidirectional", "--verify")
	results := both.results()
	if len(results) != 1 || results[0]["dst_rail"] != "r1" || results[0]["bytes"] != float64(2*256<<10) {
		both.fatal("to move 256 KiB each way, with r1 only")
	}
	both.hasFigures(both.results()[0], "bytes_per_second", "messages_per_second")

	setups := a.measured("b", "--json", "--rail=r1", "--kind=cm", "--connections=3")
	setups.hasFigures(setups.results()[0], statistics...)
	for _, name := range []string{"connect", "establish", "destroy"} {
		step, _ := setups.results()[0]["steps"].(object)[name].(object)
		setups.hasFigures(step, append(statistics, "total_seconds")...)
	}
	b.awaitQueuePairs(0)
}

func TestProbePrintsTablesAndLeavesBothDaemonsAlone(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, onlyPing, noLimits)
	b.run()
	a.run().awaitLinks(1, probe.Up)
	b.awaitLinks(1, probe.Up)

	latency := a.measured("b").prints("send latency to b, full round trip", "MEDIAN", "P99", "r0", "64 B", "ok")
	if strings.ContainsAny(latency.stdout.String()+latency.stderr.String(), "#\r\x1b") {
		latency.fatal("to give a pipe no progress bar and no histogram")
	}
	a.measured("b", "--kind=bandwidth", "--bytes=1MiB").prints("send bandwidth to b", "MESSAGES/s", "ok")
	a.measured("b", "--kind=cm").prints("connection setup to b", "TOTAL", "establish", "(setup)")

	for _, n := range []*node{a, b} {
		n.awaitQueuePairs(2)
		if links := n.fetchStatus().Links; len(links) != 1 || links[0].Connects != 1 || links[0].Failures != 0 {
			t.Errorf("the daemon's links are now %+v", links)
		}
	}
}

func TestASweepCoversEveryPowerOfTwo(t *testing.T) {
	t.Parallel()
	sweep := newNode(t, oneRail, noProbes).run().probe("a", "--sweep", "--samples=2", "--json")
	results := sweep.results()
	if len(results) != 23 {
		sweep.fatal("to go from 2 B to 8 MiB")
	}
	for i, result := range results {
		if result["size_bytes"] != float64(int(2)<<i) || result["attempts"] != 2.0 || result["failures"] != 0.0 {
			t.Errorf("result %d is %v", i, result)
		}
	}
}

func TestAProbeThatCannotBeTriedIsOneLine(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, noProbes)
	a.probe("b", "--kind=cm", "--size=64").complains(2, "--size", "cm")
	a.probe("b", "--op=read", "--inline=64").complains(2, "--inline", "read")
	a.probe("b", "--op=fetch_add", "--sweep").complains(2, "--sweep")
	a.probe("b", "--size=64", "--sweep").complains(2, "leave out --size")
	a.probe("b", "--size=2GiB").complains(2, "--size", "1GiB")
	a.probe("b", "--path=300").complains(2, "--path", "0 to 255")
	a.probe("nobody").complains(2, `"nobody" is not a peer`, a.file)
	a.probe("b").complains(2, "no daemon listens", "start rdmaprobed there")

	b.run()
	a.probe("b", "--size=512MiB").complains(2, "no_resources", "limits.memory_per_rail")
	a.probe("b", "--op=read").complains(2, "unsupported", "use op send")
	a.probe("b", "--rail=r9").complains(2, `--rail: this node has no rail "r9"`, `["r0"]`)
	a.probe("b", "--dst-rail=r9").complains(2, `--dst-rail: b has no rail "r9"`, `["r0"]`)
}

func TestAPeerThatNeverAnswersIsGivenUpAtTheTimeout(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail)
	mute, err := net.Listen("tcp", b.control)
	testkit.Check(t, err)
	defer mute.Close()
	a.probe("b", "--timeout=200ms").complains(2, "cannot reach the daemon on b")
}

func TestOnlyAnOperatorForcesOrPassesTheBudget(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, noProbes, "limits: {bandwidth_share: 0}\n").run()
	transfer := []string{"a", "--kind=bandwidth", "--bytes=1MiB"}
	host, _, _ := strings.Cut(n.web, ":")
	listener, err := net.Listen("tcp", host+":1023")
	if errors.Is(err, syscall.EACCES) {
		n.probe(transfer...).complains(2, "budget", "operator (root)")
		n.probe(append(transfer, "--force")...).complains(2, "--force is for operators")
		return
	}
	if err == nil {
		listener.Close()
	}
	n.measured(transfer...).prints("ok")
	n.measured(append(transfer, "--force")...).prints("ok")
}

// endless takes long enough to be interrupted.
var endless = []string{"a", "--samples=1000000", "--size=4", "--wait=event"}

func TestATerminalGetsAProgressBarAndAHistogram(t *testing.T) {
	t.Parallel()
	probe := newNode(t, oneRail, noProbes).run().prepareProbe("a")
	probe.onTerminal()()
	probe.exits(0)
	for _, want := range []string{`r0 64 B \[[#.]{30}\] +\d+%`, `\r\x1b\[Ksend latency`, `<= +\S+ \S+ +#+ +\d+`} {
		if !regexp.MustCompile(want).MatchString(probe.stdout.String()) {
			probe.fatal("to show %s", want)
		}
	}
}

func TestCtrlCPrintsWhatWasMeasuredAndFreesBothEnds(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, noProbes).run()
	probe := n.prepareProbe(endless...)
	finish := probe.onTerminal()
	probe.await("some progress", func() bool {
		return regexp.MustCompile(`[1-9]\d*%`).MatchString(probe.stdout.String())
	})
	n.awaitQueuePairs(1)
	probe.signal(syscall.SIGINT)
	finish()
	if !regexp.MustCompile(`r0 +4 B +[1-9]\d{0,5} .* ok`).MatchString(probe.exits(0).stdout.String()) {
		probe.fatal("to show the samples that it took")
	}
	n.awaitQueuePairs(0)
}

func TestAPeerThatIsStoppedInMidProbeIsNoFailureButOneThatCrashesIs(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, noProbes)
	for signal, want := range map[syscall.Signal]struct {
		status int
		text   string
	}{syscall.SIGTERM: {2, "was stopped during the measurement"}, syscall.SIGKILL: {1, "failed: disconnected"}} {
		probe := n.run().prepareProbe(endless...)
		finish := probe.onTerminal()
		probe.await("measuring", func() bool { return strings.Contains(probe.stdout.String(), "%") })
		n.signal(signal).wait()
		finish()
		probe.exits(want.status)
		if !strings.Contains(probe.stdout.String()+probe.stderr.String(), want.text) {
			probe.fatal("to say %q", want.text)
		}
	}
}

func TestProbeGivesTheLocalDaemonsBaselineForTheSameMeasurement(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, onlyPing, noLimits)
	a.run()
	b.run()
	same := []string{"b", "--json", "--op=send", "--wait=event", "--samples=20"}
	a.await("have a baseline", func() bool { return a.probe(same...).results()[0]["baseline"] != nil })
	if other := a.probe(append(same, "--size=1k")...).results()[0]; other["baseline"] != nil || other["resent"] == nil {
		t.Errorf("another size gives %v", other)
	}
}
