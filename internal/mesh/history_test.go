package mesh

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/historysim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	renamedRail  = "rails: [{name: fast0, transport: tcp}]\n"
	renamedProbe = "probes: [{name: tiny, kind: latency, op: send}]\n"
)

// startWithDisks starts four nodes that share a state directory.
func startWithDisks(t *testing.T) []*testNode {
	shared, nodes := t.TempDir(), newNodes(t, "a", "b", "c", "d")
	for _, n := range nodes {
		n.disk = &historysim.Disk{Disk: store.Directory(shared, n.name)}
		n.start(oneRail, everySecond)
		time.Sleep(700 * time.Millisecond)
	}
	for _, n := range nodes {
		n.awaitUp(3)
	}
	time.Sleep(time.Minute)
	return nodes
}

// during returns the time that something takes, with ten seconds before and after it.
func during(happen func()) api.Window {
	since := time.Now()
	time.Sleep(10 * time.Second)
	happen()
	time.Sleep(10 * time.Second)
	return api.Window{Since: since, Until: time.Now()}
}

func (n *testNode) cutOffFor(d time.Duration) {
	n.host.blackHole.Store(true)
	n.host.deaf.Store(true)
	time.Sleep(d)
	n.host.blackHole.Store(false)
	n.host.deaf.Store(false)
}

func (n *testNode) deadFor(d time.Duration) {
	n.crash()
	time.Sleep(d)
	n.start(oneRail, everySecond)
}

func (n *testNode) diagnose(window api.Window, want ...string) triage.Diagnosis {
	n.t.Helper()
	d := triage.Diagnose(n.gather(window))
	var got []string
	for _, f := range d.Findings {
		got = append(got, f.Summary)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		n.t.Fatalf("got %q, want %q: %+v", got, want, d)
	}
	return d
}

func expectLength(t *testing.T, f triage.Finding, want time.Duration) {
	t.Helper()
	if got := f.Ended.Sub(f.Began); (got - want).Abs() > 3*time.Second {
		t.Errorf("%s for %v, want %v", f.Summary, got, want)
	}
}

func expectSame(t *testing.T, got, want triage.Finding) {
	t.Helper()
	if got.ID != want.ID || !slices.Equal(got.Evidence, want.Evidence) || got.Began.Sub(want.Began).Abs() > time.Second || got.Ended.Sub(want.Ended).Abs() > time.Second {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestAnOutageReadsTheSameAfterEveryDaemonWasKilled(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() { nodes[2].cutOffFor(12 * time.Second) })
		before := nodes[0].diagnose(window, "c r0 was down").Findings[0]
		expectLength(t, before, 12*time.Second)
		synctest.Wait()
		for _, n := range nodes {
			n.crash()
		}
		time.Sleep(6 * time.Hour)
		for _, n := range nodes {
			n.start(oneRail, everySecond)
		}
		after := nodes[0].diagnose(window, before.Summary)
		expectSame(t, after.Findings[0], before)
	})
}

func TestAnOutageReadsTheSameAfterItsProbeAndRailWereRenamed(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() { nodes[2].cutOffFor(12 * time.Second) })
		before := nodes[0].diagnose(window, "c r0 was down").Findings[0]
		for _, n := range nodes {
			n.reload(renamedRail, renamedProbe)
			time.Sleep(3 * time.Second)
		}
		time.Sleep(5 * time.Minute)
		expectSame(t, nodes[0].diagnose(window, before.Summary).Findings[0], before)
		upToNow := nodes[0].diagnose(api.Window{Since: window.Since, Until: time.Now()}, before.Summary)
		expectSame(t, upToNow.Findings[0], before)
		if d := nodes[0].diagnose(api.Window{Since: window.Until, Until: time.Now()}); !d.Conclusive {
			t.Errorf("a rename that lost no probe leaves no all-clear: %q", d.Blind)
		}
	})
}

func TestATimeInWhichADaemonWasStoppedIsUnknown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		healthy := during(func() {})
		stopped := during(func() {
			nodes[1].stop()
			time.Sleep(8 * time.Second)
			nodes[1].start(oneRail, everySecond)
		})
		d := nodes[0].diagnose(stopped)
		if want := "b: no record of a part of that time (8s from "; d.Conclusive || !strings.HasPrefix(d.Blind[0], want) {
			t.Errorf("conclusive: %v; not seen: %q", d.Conclusive, d.Blind)
		}
		if d := nodes[0].diagnose(healthy); !d.Conclusive || len(d.Blind) > 0 {
			t.Errorf("the time before it is not an all-clear: %q", d.Blind)
		}
	})
}

func TestATimeInWhichNothingWasProbedIsUnknown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() {
			for _, probes := range []string{noProbes, everySecond} {
				for _, n := range nodes {
					n.reload(oneRail, probes)
				}
				time.Sleep(30 * time.Second)
			}
		})
		if d := nodes[0].diagnose(window); d.Conclusive || !strings.Contains(d.Blind[0], "no latency probe measured it") {
			t.Errorf("conclusive: %v; not seen: %q", d.Conclusive, d.Blind)
		}
	})
}

func TestSeparateOutagesAreCounted(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() {
			nodes[1].deadFor(22 * time.Second)
			time.Sleep(26 * time.Second)
			nodes[1].deadFor(12 * time.Second)
		})
		f := nodes[0].diagnose(window, "the daemon on b was down").Findings[0]
		if began := f.Began.Sub(window.Since); f.Outages != 2 || (began-10*time.Second).Abs() > time.Second {
			t.Errorf("%d outages from %v into the window", f.Outages, began)
		}
		time.Sleep(5 * time.Minute)
		window = during(func() {
			for range 5 {
				nodes[2].cutOffFor(6 * time.Second)
				time.Sleep(20 * time.Second)
			}
		})
		time.Sleep(time.Minute)
		if f := nodes[0].diagnose(window, "c r0 was down").Findings[0]; f.Outages != 5 {
			t.Errorf("%d outages: %+v", f.Outages, f)
		}
	})
}

func TestOneDaemonsAbsenceDoesNotLengthenAnothers(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() {
			nodes[1].deadFor(6 * time.Second)
			time.Sleep(30 * time.Second)
		})
		snapshot := nodes[0].gather(window)
		frozen := snapshot.Nodes[slices.IndexFunc(snapshot.Nodes, func(n api.Node) bool { return n.Name == "c" })]
		for i := range frozen.Report.Episodes { // a frozen daemon notices the return late
			if e := &frozen.Report.Episodes[i]; e.State == api.Absent && e.Began.After(window.Since) {
				e.Ended = e.Began.Add(28 * time.Second)
			}
		}
		d := triage.Diagnose(snapshot)
		i := slices.IndexFunc(d.Findings, func(f triage.Finding) bool { return f.Summary == "the daemon on b was down" })
		if i < 0 {
			t.Fatalf("got %+v", d)
		}
		expectLength(t, d.Findings[i], 6*time.Second)
	})
}

func TestAnOrdinaryStartOfAFleetIsNoFinding(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		since := time.Now().Add(-time.Minute)
		nodes := startWithDisks(t)
		nodes[0].diagnose(api.Window{Since: since, Until: time.Now()})
		for _, n := range nodes {
			n.stop()
		}
		for _, n := range nodes {
			time.Sleep(3 * time.Second)
			n.start(oneRail, everySecond)
		}
		time.Sleep(time.Minute)
		nodes[0].diagnose(api.Window{Since: since, Until: time.Now()})
	})
}

func TestASlowdownStaysAFindingThroughARestartAndARename(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		healthy := api.Window{Since: time.Now().Add(-time.Minute), Until: time.Now()}
		time.Sleep(2 * time.Minute)
		for _, n := range nodes { // no like port is left to compare with
			n.host.delay.Store(int64(20 * time.Millisecond))
		}
		time.Sleep(time.Minute)
		nodes[0].diagnose(api.Window{}, "the fabric is slow")
		for _, n := range nodes {
			n.deadFor(time.Second)
		}
		time.Sleep(2 * time.Minute)
		nodes[0].diagnose(api.Window{}, "the fabric is slow")
		for _, n := range nodes {
			n.reload(renamedRail, renamedProbe)
		}
		time.Sleep(2 * time.Minute)
		nodes[0].diagnose(api.Window{}, "the fabric is slow")

		ranking := triage.Judge(nodes[0].gather(api.Window{})).Rank(new(triage.Judge(nodes[0].gather(healthy))))
		if worst := ranking.Ports[0]; worst.Latency < 3000 || !ranking.Against.Equal(healthy.Until) {
			t.Errorf("against %v the worst port is %+v", ranking.Against, worst)
		}
	})
}

func TestADaemonsAbsenceIsWholeThoughItsPeersRestartedMeanwhile(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() {
			nodes[3].crash()
			time.Sleep(2 * time.Minute)
			for _, n := range nodes[:3] {
				n.stop()
			}
			for _, n := range nodes[:3] {
				n.start(oneRail, everySecond)
			}
			time.Sleep(5 * time.Minute)
			nodes[3].start(oneRail, everySecond)
		})
		f := nodes[0].diagnose(window, "the daemon on d was down").Findings[0]
		if expectLength(t, f, 7*time.Minute); f.Outages > 1 {
			t.Errorf("got %+v", f)
		}
	})
}

func TestAMissingRailAndASmallMTUAreFoundInThePast(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "n1", "n2", "n3", "n4")
		for i, n := range nodes {
			n.host.mtu.Store([]int32{4096, 1024, 4096, 4096}[i])
			n.start([]string{twoRails, twoRails, oneRail, twoRails}[i], everySecond)
		}
		time.Sleep(time.Minute)
		window := during(func() {})
		time.Sleep(store.AddInterval / 2) // or the window's last record could hold half of these reloads
		nodes[1].host.mtu.Store(4096)
		for _, rails := range []string{renamedRail, twoRails} {
			nodes[1].reload(rails, everySecond)
		}
		nodes[2].reload(twoRails, everySecond)
		time.Sleep(5 * time.Minute)
		small := []string{"n2 r0 had a smaller MTU than its peers", "n2 r1 had a smaller MTU than its peers"}
		nodes[0].diagnose(window, append(small, "n3 r1 was missing")...)
		nodes[0].diagnose(api.Window{Since: window.Since, Until: time.Now()}, small...)
	})
}

func TestAPortThatWasSlowFromItsStartIsFoundInThePastOrLeavesNoAllClear(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		shared, nodes := t.TempDir(), newNodes(t, "a", "b", "c", "d", "e", "f")
		nodes[2].host.delay.Store(int64(20 * time.Millisecond))
		for _, n := range nodes {
			n.disk = &historysim.Disk{Disk: store.Directory(shared, n.name)}
			n.start(oneRail, everySecond)
		}
		time.Sleep(3 * time.Minute)
		window := during(func() {})
		time.Sleep(3 * time.Minute)
		nodes[2].host.delay.Store(0)
		time.Sleep(5 * time.Minute)
		nodes[0].diagnose(window, "c r0 was slow")
		nodes[0].diagnose(api.Window{Since: window.Since, Until: time.Now()}, "c r0 was slow")

		healthy := during(func() {})
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		for _, path := range testkit.Must(filepath.Glob(filepath.Join(shared, "b", "*levels*"))) {
			testkit.Check(t, os.Remove(path))
		}
		if d := nodes[0].diagnose(healthy); d.Conclusive || !strings.HasPrefix(d.Blind[0], "b: no levels") {
			t.Errorf("conclusive: %v; not seen: %q", d.Conclusive, d.Blind)
		}
	})
}

func TestAPairOfThePastHasItsOutageAndItsLevels(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startWithDisks(t)
		window := during(func() {
			time.Sleep(3 * time.Minute)
			nodes[2].cutOffFor(12 * time.Second)
		})
		time.Sleep(5 * time.Minute)
		a := nodes[0]
		a.deadFor(time.Second) // so only the disk has the past
		_, self := a.Roster()
		pair := testkit.Must(a.Ask(t.Context(), self, control.AskPair("c", window, time.Now()))).Pair
		link := pair.Links[0]
		failed := slices.ContainsFunc(link.History, func(p api.Point) bool { return p.Level == 0 })
		if link.State != probe.Down || len(link.Episodes) != 1 || link.Failures == 0 || !failed {
			t.Errorf("the outage is missing: %+v", link)
		}
		if link.History[0].Level != 1e-5 || link.Usual != 1e-5 || len(pair.Watched) != 1 {
			t.Errorf("the levels are missing: %+v", pair)
		}
	})
}

func TestABadDiskCostsNoProbeAndIsReported(t *testing.T) {
	failWith := func(err error) func(*historysim.Disk) func() {
		return func(d *historysim.Disk) func() {
			d.Fail(err)
			return func() { d.Fail(nil) }
		}
	}
	for says, breakDisk := range map[string]func(*historysim.Disk) (mend func()){
		"no space left on device": failWith(syscall.ENOSPC),
		"read-only file system":   failWith(syscall.EROFS),
		"has not answered":        (*historysim.Disk).Hang,
	} {
		t.Run(says, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := startWithDisks(t)
				a := nodes[0]
				mend := breakDisk(a.disk.(*historysim.Disk))
				before := a.total(attempts, "b")
				window := during(func() {
					nodes[2].cutOffFor(12 * time.Second)
					time.Sleep(28 * time.Second)
				})
				a.expect("attempts", attempts, before+60*5, "b")
				if h := a.Status().History; h.OnDisk || !strings.Contains(h.Problem, says) {
					t.Errorf("the status has %+v", h)
				}
				a.diagnose(window, "c r0 was down")

				mend()
				a.await("the disk", func() bool { return a.Status().History.OnDisk })
				time.Sleep(10 * time.Second)
				a.deadFor(time.Second)
				if d := a.diagnose(window, "c r0 was down"); len(d.Blind) > 0 {
					t.Errorf("the backlog was lost: %q", d.Blind)
				}
			})
		})
	}
}

func TestADiskThatHangsDelaysNeitherTheStartNorAnAnswerNorTheStop(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		disk := &historysim.Disk{Disk: store.Directory(t.TempDir(), "a")}
		defer synctest.Wait() // for the writes that the disk then lets through, before the directory is removed
		defer disk.Hang()()
		began := time.Now()
		a.disk = disk
		a.start(oneRail, everySecond)
		b.start(oneRail, everySecond)
		a.awaitUp(1)
		d := b.diagnose(api.Window{Since: began, Until: time.Now()})
		if d.Conclusive || !strings.HasPrefix(d.Blind[0], "a: its history could not be read") {
			t.Errorf("conclusive: %v; not seen: %q", d.Conclusive, d.Blind)
		}
		a.stop()
		if took := time.Since(began); took > readTimeout+closeTimeout+3*time.Second {
			t.Errorf("it all took %v", took)
		}
	})
}

func TestAQuestionAboutThePastHoldsUpNeitherEndOfAProbe(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		disk := &historysim.Disk{Disk: store.Directory(t.TempDir(), "a")}
		a.disk = disk
		a.start(oneRail, everySecond)
		b.start(oneRail, everySecond)
		a.awaitUp(1)
		time.Sleep(5 * time.Minute)
		defer synctest.Wait()
		defer disk.Hang()() // the answer now takes as long as it may

		began := time.Now()
		answered := make(chan time.Duration, 1)
		go func() {
			a.prober.answer(control.AskReport(api.Window{Since: began.Add(-24 * time.Hour)}, began, 0))
			answered <- time.Since(began)
		}()
		a.awaitMore(successes, 2)
		b.awaitMore(successes, 1)
		measured, ticking := time.Since(began), a.Ticking(time.Second)
		if took := <-answered; measured >= took || !ticking {
			t.Errorf("the answer took %v, and the next probes %v; ticking: %t", took, measured, ticking)
		}
	})
}

// Stored baselines are found by these. A change of either would lose them all at an upgrade.
func TestTheIDsOfAPortAndOfSettingsAreThoseOfFormat1(t *testing.T) {
	info := probe.PortInfo{Interface: "lo", Addresses: []netip.Prefix{netip.MustParsePrefix("198.51.100.1/24")}}
	cfg := testkit.Must(config.Parse("test.yaml", []byte("peers: [a]\n"+oneRail+
		"probes: [{name: ping, op: send, wait: event, timeout: 1s}]\n")))
	port, settings := portID(probe.TransportTCP, info), settingsID(cfg.Probes[0].SpecOn(cfg.Rails[0]))
	if port != "d0c660674a" || settings != "cd716742db" {
		t.Errorf("got %s and %s", port, settings)
	}
}
