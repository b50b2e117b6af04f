package mesh

import (
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

func TestAnExcludedPortIsNoRailAndAReloadChangesThat(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.host.install("p0", "p1", "p2")
		b.host.install("p0", "p1", "p2")
		b.start(onlyPing)
		a.start(onlyPing, "discovery: {exclude: p2}\n")
		a.awaitUp(2)
		b.awaitUp(2)

		a.reload(onlyPing, "discovery: {exclude: ['net-p[0-1]']}\n")
		a.awaitUp(1, "p2")
		b.awaitUp(1, "p2")
		a.await("the excluded ports to be closed", func() bool { return a.host.openPorts.Load() == 1 })
		report := a.prober.answerReport(&control.ReportQuestion{}).Report
		if len(report.Rails) != 1 || !slices.Equal(report.Excused, []string{"p0", "p1"}) {
			t.Errorf("the report has the rails %+v, and excuses %q", report.Rails, report.Excused)
		}
		neverFailed(a, b)
	})
}

func TestExcludingEveryPortIsAProblem(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.host.install("p0")
		a.start(onlyPing, "discovery: {exclude: 'p*'}\n")
		if problems := a.Status().Problems; !slices.Equal(problems, []string{errAllExcluded.Error()}) {
			t.Errorf("the problems are %q", problems)
		}
	})
}

func TestExcludingAVanishedDeviceDropsItsRail(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.host.install("p0", "p1")
		a.start(onlyPing)
		a.awaitUp(2)
		a.host.mu.Lock()
		a.host.installed = []string{"p0"}
		a.host.mu.Unlock()
		a.host.fail("p1", errUnplugged)

		a.reload(onlyPing, "discovery: {exclude: p1}\n")
		if rails := a.Status().Rails; len(rails) != 1 {
			t.Errorf("the rails are %+v", rails)
		}
	})
}
