package triage_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// rack is a survey of nodes n1, n2 and so on, each with rails r0 and r1 of 100 bytes a second.
type rack struct {
	*api.Snapshot
	readings []api.Reading
}

func surveyed(nodes int) *rack {
	r := &rack{Snapshot: &api.Snapshot{Format: api.Format, Time: now}}
	for i := range nodes {
		node := api.Node{Name: fmt.Sprint("n", i+1), Report: &api.Report{Time: now, Started: now}}
		for _, rail := range []string{"r0", "r1"} {
			node.Report.Rails = append(node.Report.Rails, api.Rail{Name: rail, Up: true, Speed: 100})
			node.Report.Bundles = append(node.Report.Bundles,
				api.Bundle{Rail: rail, Probe: "small", Kind: probe.Latency, Size: 64, Paths: 1},
				api.Bundle{Rail: rail, Probe: "bandwidth", Kind: probe.Bandwidth, Size: 64 << 10, Paths: 1})
		}
		for peer := range nodes {
			for j := 0; peer != i && j < len(node.Report.Bundles); j++ {
				b := node.Report.Bundles[j]
				r.readings = append(r.readings, api.Reading{
					Node: node.Name, Level: map[probe.Kind]float64{probe.Latency: 2e-6, probe.Bandwidth: 95}[b.Kind],
					Subject: api.Subject{Peer: fmt.Sprint("n", peer+1), Rail: b.Rail, PeerRail: b.Rail, Probe: b.Probe},
				})
			}
		}
		r.Nodes = append(r.Nodes, node)
	}
	return r
}

// change alters the readings whose text, as in "n1 r0>n2 r0 small", has any of the parts.
func (r *rack) change(alter func(*api.Reading), parts ...string) *rack {
	for i := range r.readings {
		reading := &r.readings[i]
		text := fmt.Sprintf("%s %s>%s %s %s", reading.Node, reading.Rail, reading.Peer, reading.PeerRail, reading.Probe)
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) }) {
			alter(reading)
		}
	}
	return r
}

func transfersAt(level float64) func(*api.Reading) {
	return func(r *api.Reading) {
		if r.Probe == "bandwidth" {
			r.Level = level
		}
	}
}

func endsAs(reason probe.Reason) func(*api.Reading) {
	return func(r *api.Reading) { r.Level, r.Reason = 0, reason }
}

func (r *rack) inSoftware() *rack {
	for _, node := range r.Nodes {
		for i := range node.Report.Bundles {
			node.Report.Bundles[i].Software = true
		}
	}
	return r
}

// times repeats every reading.
func (r *rack) times(count int) *rack {
	r.readings = slices.Repeat(r.readings, count)
	return r
}

// grades checks the verdict, and what did not pass.
func (r *rack) grades(t *testing.T, want string, phrases ...string) triage.Survey {
	t.Helper()
	survey := triage.GradeSurvey(r.Snapshot, r.readings, 0.8)
	var blamed []string
	for _, port := range survey.Ports {
		if port.Verdict != triage.Pass {
			blamed = append(blamed, fmt.Sprint(port.Node, " ", port.Rail, " ", port.Verdict))
		}
	}
	for _, route := range survey.BadRoutes {
		blamed = append(blamed, route.Src+">"+route.Dst)
	}
	slices.Sort(blamed)
	var text strings.Builder
	testkit.Check(t, view.WriteSurvey(&text, view.Screen{}, survey, false))
	if got := strings.Join(append([]string{string(survey.Verdict)}, blamed...), ", "); got != want {
		t.Errorf("got %q, want %q:\n%s", got, want, &text)
	}
	says(t, text.String(), phrases...)
	return survey
}

func TestASurveyBlamesThePortAndNotItsPartners(t *testing.T) {
	surveyed(4).grades(t, "pass", "Passed: all 8 ports.", "measured: 6 of 6")
	surveyed(4).change(transfersAt(84), "n3 r1>").grades(t, "fail, n3 r1 fail", "Failed: 1 of 8", "to 3 partners", "like ports")
	surveyed(4).change(transfersAt(20), ">n3 r1").grades(t, "fail, n3 r1 fail", "from 3 partners")
	surveyed(4).change(transfersAt(20), "n2 r1", "n3 r1").grades(t, "fail, n2 r1 fail, n3 r1 fail")
	surveyed(4).change(endsAs(probe.RetryExceeded), "n3 r1").grades(t, "fail, n3 r1 fail", "fails (retry_exceeded)")
	surveyed(8).change(endsAs(probe.Timeout), "n3 r1>n1", "n3 r1>n2", "n3 r1>n4").
		grades(t, "fail, n3 r1 fail", "with 3 partners that have no other fault")
	surveyed(4).change(func(r *api.Reading) { r.Level *= 3 }, "n3 r1 small").grades(t, "fail, n3 r1 fail", "probe small")
	surveyed(4).change(func(r *api.Reading) { r.Level *= 3 }, "n3 r0 small", "n3 r1 small").grades(t, "pass")
}

func TestASurveyHoldsPortsAgainstTheirRateEvenIfAllAreAlike(t *testing.T) {
	surveyed(2).change(transfersAt(70), "r1").times(3).grades(t, "fail, n1 r1 fail, n2 r1 fail", "70% of its rate", "may be theirs")
	surveyed(4).inSoftware().change(transfersAt(7), "").grades(t, "pass")
	surveyed(2).inSoftware().grades(t, "unknown, n1 r0 unknown, n1 r1 unknown, n2 r0 unknown, n2 r1 unknown", "no pass mark")

	negotiatedDown := surveyed(4).change(transfersAt(24), "n3 r1")
	negotiatedDown.Nodes[2].Report.Rails[1].Speed = 25
	negotiatedDown.grades(t, "fail, n3 r1 fail")
}

func TestASurveyInSoftwareTakesNoSlowHostForABadPort(t *testing.T) {
	throttled := surveyed(4).inSoftware().change(transfersAt(30), "n3 r1")
	throttled.grades(t, "unknown, n3 r1 unknown", "too few readings")
	throttled.times(2).grades(t, "fail, n3 r1 fail")
	surveyed(4).inSoftware().change(transfersAt(30), "n3").times(2).grades(t, "unknown, n3 r0 unknown, n3 r1 unknown", "slow host")
}

func TestASurveyRechecksASlowRouteAndForgetsNoFailure(t *testing.T) {
	slow := surveyed(4).change(transfersAt(40), "n1 r0>n2")
	if survey := slow.grades(t, "unknown", "too seldom"); !slices.Equal(survey.Recheck, [][2]string{{"n1", "n2"}}) {
		t.Errorf("it rechecks %v", survey.Recheck)
	}
	slow.times(3).grades(t, "fail, n1>n2", "1 route between ports")
	slow.readings = append(slow.readings, surveyed(2).readings...)
	slow.grades(t, "pass")

	failed := surveyed(4).change(endsAs(probe.RetryExceeded), "n1 r0>n2 r0 small")
	failed.readings = append(failed.readings, surveyed(2).readings...)
	failed.grades(t, "fail, n1>n2")
}

func TestASurveyPassesNothingThatItDidNotMeasure(t *testing.T) {
	surveyed(4).change(endsAs(probe.Busy), "n1 r0>n2 r0 band").grades(t, "unknown", "1 link gave no figure")
	surveyed(4).change(endsAs(probe.Busy), ">n2 r0 band").grades(t, "unknown, n2 r0 unknown")
	surveyed(4).change(func(r *api.Reading) { r.Rail, r.Level, r.Reason = "", 0, probe.NoControl }, "n1 r0>n2", "n1 r1>n2").
		grades(t, "unknown", "1 pair gave no figure")

	silent := surveyed(4)
	silent.Nodes = append(silent.Nodes, api.Node{Name: "n5", Silence: &api.Silence{Detail: "no daemon"}})
	silent.grades(t, "unknown", "n5 took no part: no daemon")

	down := surveyed(2).change(endsAs(probe.RailDown), "n2 r1>").change(endsAs(probe.PeerRailDown), ">n2 r1")
	down.Nodes[1].Report.Rails[1] = api.Rail{Name: "r1", Detail: "no cable"}
	down.grades(t, "fail, n1 r1 unknown, n2 r1 fail", "it is down: no cable")

	lacking := surveyed(4)
	report := lacking.Nodes[2].Report
	report.Rails, report.Bundles = report.Rails[:1], report.Bundles[:2]
	lacking.grades(t, "fail, n3 r1 fail", "it is missing")
	report.Excused = []string{"r1"}
	lacking.grades(t, "pass")
}

func TestASurveysJSONIsALevelToRankAgainstAndNoAllClear(t *testing.T) {
	saved := testkit.Must(api.Read(bytes.NewReader(testkit.Must(json.Marshal(surveyed(4).grades(t, "pass"))))))
	accepted := triage.Judge(saved)
	later := surveyed(4).change(transfersAt(47.5), "n3 r1>").grades(t, "fail, n3 r1 fail")
	worst := triage.Judge(later.Snapshot).Rank(&accepted).Ports[0]
	if worst.Node != "n3" || worst.Rail != "r1" || worst.Bandwidth != 0.5 || accepted.Conclusive {
		t.Errorf("the worst is %+v, and the survey's diagnosis %+v", worst, accepted.Diagnosis)
	}
}
