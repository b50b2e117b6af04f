package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// A page is an alert that fires from one time until another, or to the end if that is 0.
type page struct {
	alert, labels string
	from, until   time.Duration
}

// A scenario gives every alert that ever fires on its series. So each also tests all others quiet.
type scenario struct {
	name  string
	input []inputSeries
	want  []page
}

// length ends a minute after the last page does, since promtool takes its time.
func (s scenario) length() (length time.Duration) {
	for _, p := range s.want {
		length = max(length, cmp.Or(p.until, end*minute)+minute)
	}
	return min(cmp.Or(length, lastMinute*minute), lastMinute*minute)
}

const (
	end    = lastMinute + 1
	minute = time.Minute
)

// diagnosing is a scraped daemon whose diagnosis is fresh, conclusive and settled.
func diagnosing(from, until int, target string) []inputSeries {
	return slices.Concat(unsettled(from, until, target), during(from, until, 1, "rdmaprobe_diagnosis_settled{"+target+"}"))
}

func unsettled(from, until int, target string) []inputSeries {
	return slices.Concat(
		during(from, until, 3, "rdmaprobe_diagnosis_age_seconds{"+target+"}"),
		during(from, until, 1, "rdmaprobe_diagnosis_conclusive{"+target+"}"))
}

func finding(from, until int, target, labels string) []inputSeries {
	return during(from, until, 1, "rdmaprobe_finding{"+target+", "+labels+"}")
}

// briefly is a finding that one scrape shows, at each of some minutes.
func briefly(labels string, minutes ...int) []inputSeries {
	values := slices.Repeat([]string{"_"}, end*perMinute)
	for _, m := range minutes {
		values[m*perMinute], values[m*perMinute+1] = "1", "stale"
	}
	return []inputSeries{{"rdmaprobe_finding{" + first + ", " + labels + "}", strings.Join(values, " ")}}
}

const (
	first, second = `job="any", instance="a"`, `job="any", instance="b"`
	east, west    = first + `, cluster="east"`, first + `, cluster="west"`
	port          = `id="1", scope="rail", node="n2", rail="r1", `
	dead          = port + `symptom="down"`
	one           = `id="1"`
)

func join(input ...[]inputSeries) []inputSeries { return slices.Concat(input...) }

// healthy adds a daemon that diagnoses throughout.
func healthy(input ...[]inputSeries) []inputSeries {
	return append(join(input...), diagnosing(0, end, first)...)
}

func scenarios() []scenario {
	alone := func(alert, labels string) scenario {
		return scenario{labels, healthy(finding(1, 3, first, labels)), []page{{alert, one, minute + confirm, 5 * minute}}}
	}
	silent := func(labels string) scenario {
		return scenario{labels, healthy(finding(1, 8, first, labels)), []page{{"RdmaProberSilent", one, 6 * minute, 10 * minute}}}
	}
	outages := func(from, until int, count float64) []inputSeries {
		return during(from, until, count, sprintf(`rdmaprobe_finding_outages{%s, id="1", since="%d"}`, first, from))
	}
	reloadFails := func(name string) []inputSeries {
		target := sprintf(`job="x", instance=%q, node="set by the site"`, name)
		return join(during(1, 8, 0, "rdmaprobe_config_last_reload_successful{"+target+"}"),
			during(0, end, 0, sprintf(`rdmaprobe_maintenance{%s, src=%q, exported_node=%[2]q}`, target, name)),
			during(0, end, 1, sprintf(`rdmaprobe_maintenance{%s, src=%q, exported_node="peer"}`, target, name)))
	}
	return []scenario{
		alone("RdmaDown", dead),
		alone("RdmaDown", `id="1", scope="cable", switch="s", symptom="down"`),
		alone("RdmaDown", port+`symptom="config", cause="no_route"`),
		alone("RdmaNodeDown", `id="1", scope="node", symptom="down"`),
		alone("RdmaPartlyDown", port+`symptom="large_only"`),
		alone("RdmaPartlyDown", port+`symptom="config", cause="mtu"`),
		alone("RdmaLoss", port+`symptom="loss"`),
		alone("RdmaLatency", port+`symptom="latency"`),
		alone("RdmaBandwidth", port+`symptom="bandwidth"`),
		alone("RdmaCMSetup", port+`symptom="cm"`),
		silent(`id="1", scope="daemon", symptom="down"`),
		silent(`id="1", scope="daemon", symptom="config", cause="control_refused"`),
		silent(`id="1", scope="node", symptom="down", cause="shutdown"`),
		{"a restart, a reboot, a busy host and maintenance page nobody", healthy(
			finding(1, 5, first, `id="1", scope="daemon", symptom="down"`),
			finding(1, 5, first, `id="2", scope="node", symptom="down", cause="shutdown"`),
			finding(1, end, first, `id="3", scope="host", symptom="cpu"`),
			finding(1, end, first, `id="4", scope="node", symptom="down", maintenance="true"`),
		), nil},
		{"a burst of flaps", healthy(finding(1, 2, first, dead), outages(1, 2, 3)),
			[]page{{"RdmaFlapping", one, minute + confirm, 4 * minute}}},
		{"brief outages that are minutes apart", healthy(briefly(dead, 1, 3, 5, 7)),
			[]page{{"RdmaFlapping", one, 5*minute + confirm, 15*minute + evaluation}}},
		{"a node that is briefly down again and again", healthy(briefly(`id="1", scope="node", symptom="down"`, 1, 3, 5)),
			[]page{{"RdmaFlapping", one, 5*minute + confirm, 13*minute + evaluation}}},
		{"brief outages that are few, or in maintenance", healthy(
			briefly(dead, 1, 3, 14), briefly(`id="2", scope="rail", symptom="down", maintenance="true"`, 1, 3, 5),
		), nil},
		{"a port that dies at its third outage", healthy(briefly(dead, 1, 3), finding(5, 6, second, dead)),
			[]page{{"RdmaDown", one, 5*minute + confirm, 8 * minute}}},
		{"a port that has paged and then flaps", healthy(finding(1, 5, first, dead), outages(1, 2, 1), outages(2, 5, 3)),
			[]page{{"RdmaDown", one, minute + confirm, 7 * minute}}},
		{"daemons that differ in detail, and carry a site's node label, give one alert", healthy(
			finding(1, 6, first+`, node="a"`, `id="1", scope="rail", symptom="loss"`),
			finding(1, 9, second+`, node="b"`, `id="1", scope="rail", symptom="loss", cause="cable_errors"`),
		), []page{{"RdmaLoss", one, minute + confirm, 11 * minute}}},
		{"maintenance resolves nothing", healthy(finding(1, 3, first, dead), finding(3, 9, first, dead+`, maintenance="true"`)),
			[]page{{"RdmaDown", one, minute + confirm, 11 * minute}}},
		{"a finding that restarts erase stays until the diagnosis settles", join(
			diagnosing(0, 3, first), finding(1, 3, first, dead), unsettled(3, 9, second), diagnosing(9, end, first+`, run="2"`),
		), []page{{"RdmaDown", one, minute + confirm, 11 * minute}}},
		{"losing one scraped daemon changes nothing", healthy(
			diagnosing(0, 3, second), finding(1, 3, second, dead), finding(1, end, first, dead),
		), []page{{"RdmaDown", one, minute + confirm, 0}}},
		{"losing all pages once and resolves nothing", join(diagnosing(0, 3, east), finding(1, 3, east, dead)),
			[]page{{"RdmaDown", one + `, cluster="east"`, minute + confirm, 0}, {monitoringDown, `cluster="east"`, 5 * minute, 0}}},
		{"nothing is scraped", during(0, 1, 1, "up"), []page{{monitoringDown, "", 2 * minute, 0}}},
		{"one cluster lacks the job", join(diagnosing(0, end, east), during(0, end, 1, "rdmaprobe_build_info{"+west+"}")),
			[]page{{monitoringDown, `cluster="west"`, 2 * minute, 0}}},
		{"a stale diagnosis", join(during(0, 5, 300, "rdmaprobe_diagnosis_age_seconds{"+second+"}"), diagnosing(5, end, first)),
			[]page{{monitoringDown, "", 2 * minute, 7 * minute}}},
		{"clusters are kept apart", join(
			diagnosing(0, end, east), diagnosing(0, end, west), finding(1, 3, east, dead), finding(2, 9, west, dead),
		), []page{{"RdmaDown", one + `, cluster="east"`, minute + confirm, 5 * minute}, {"RdmaDown", one + `, cluster="west"`, 2*minute + confirm, 11 * minute}}},
		{"one daemon that sees too little", healthy(during(0, end, 0, "rdmaprobe_diagnosis_conclusive{"+second+"}")), nil},
		{"no daemon sees enough", join(
			during(0, end, 3, "rdmaprobe_diagnosis_age_seconds{"+second+"}"),
			during(0, 12, 0, "rdmaprobe_diagnosis_conclusive{"+second+"}"), diagnosing(12, end, first),
		), []page{{"RdmaMonitoringIncomplete", "", 10 * minute, 14 * minute}}},
		{"the whole cluster is in maintenance", join(
			during(0, end, 3, "rdmaprobe_diagnosis_age_seconds{"+first+"}"),
			during(0, end, 0, "rdmaprobe_diagnosis_conclusive{"+first+"}"),
			during(0, end, 0, "rdmaprobe_diagnosis_nodes{"+first+`, state="steady"}`),
			during(0, end, 8, "rdmaprobe_diagnosis_nodes{"+first+`, state="maintenance"}`),
		), nil},
		{"a diagnosis that was incomplete is lost", join(
			during(0, 12, 3, "rdmaprobe_diagnosis_age_seconds{"+first+"}"),
			during(0, 12, 0, "rdmaprobe_diagnosis_conclusive{"+first+"}"),
		), []page{{"RdmaMonitoringIncomplete", "", 10 * minute, 0}, {monitoringDown, "", 14 * minute, 0}}},
		{"findings are left out", healthy(during(0, end, 5, "rdmaprobe_diagnosis_omitted_findings{"+first+"}")),
			[]page{{"RdmaMonitoringIncomplete", "", 10 * minute, 0}}},
		{"a failed reload pages outside maintenance", healthy(
			reloadFails("n1"), reloadFails("n2"), during(0, end, 1, `rdmaprobe_diagnosis_maintenance{name="n2"}`),
		), []page{{"RdmaReloadFailed", "", 6 * minute, 10 * minute}}},
	}
}

func TestEachAlertFiresOnceAndForAsLongAsItShould(t *testing.T) {
	const all = `ALERTS{alertstate="firing"}`
	var tested []string
	for _, s := range scenarios() {
		// One series for each page shows that no label changed, and its count of samples that it never lapsed.
		by := func(how, expr string) queryTest {
			return queryTest{Expr: sprintf("%s by (alertname, cluster, id) (%s)", how, expr), Time: promDuration(s.length())}
		}
		series := by("count", "count_over_time("+all+"[1h])")
		began := by("min", "min_over_time(timestamp("+all+")[1h:10s])")
		samples := by("sum", "count_over_time("+all+"[1h])")
		for _, p := range s.want {
			tested = append(tested, p.alert)
			labels, until := sprintf("{alertname=%q, %s}", p.alert, p.labels), cmp.Or(p.until, s.length()+evaluation)
			series.Samples = append(series.Samples, sample{labels, 1})
			began.Samples = append(began.Samples, sample{labels, p.from.Seconds()})
			samples.Samples = append(samples.Samples, sample{labels, float64((until - p.from) / evaluation)})
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			promtool(t, "alerts.yml", s.input, series, began, samples)
		})
	}
	for _, a := range alerts() {
		if !slices.Contains(tested, a.name) {
			t.Errorf("no scenario fires %s", a.name)
		}
	}
}

// Such are the alerts of a cluster that was renamed or retired, once RdmaMonitoringDown has forgotten it.
func TestAnAlertOfAClusterThatIsNoLongerKnownResolves(t *testing.T) {
	input := healthy(
		during(0, 1, 1, `ALERTS{alertname="RdmaDown", alertstate="firing", cluster="retired", id="1"}`),
		during(0, 11, 1, `ALERTS{alertname="RdmaMonitoringIncomplete", alertstate="firing", cluster="retired"}`))
	promtool(t, "alerts.yml", input, queryTest{"ALERTS", "14m", nil})
}

func TestDaemonsThatKeepRestartingPageAndASlowRollingRestartDoesNot(t *testing.T) {
	const last = 62
	restarting := func(until int, target string) []inputSeries {
		return join(unsettled(0, until, target), during(0, until, 0, "rdmaprobe_diagnosis_settled{"+target+"}"))
	}
	input := join(restarting(last, east), restarting(35, west), diagnosing(35, last, west+`, run="2"`),
		restarting(20, first+`, cluster="lost"`))
	paged := `group by (alertname, cluster) (count_over_time(ALERTS{alertstate="firing"}[2h]))`
	promtool(t, "alerts.yml", input, queryTest{paged, "61m", []sample{
		{`{alertname="RdmaMonitoringIncomplete", cluster="east"}`, 1}, {`{alertname="RdmaMonitoringDown", cluster="lost"}`, 1},
	}})
}

func TestNotificationsSayWhatIsBrokenAndKeepNamesAsText(t *testing.T) {
	run(t, "promtool", "test", "rules", filepath.Join(shippedDir, "prometheus/tests/alerts.yml"))
}

func TestSummariesKeepClustersApart(t *testing.T) {
	var input []inputSeries
	for cluster, failing := range map[string]int{"east": 1, "west": 5} {
		link := sprintf(`{cluster=%q, src="n1", src_group="g", src_rail="r", kind="latency"}`, cluster)
		input = append(input, inputSeries{attempts + link, "0+10x60"}, inputSeries{failures + link, sprintf("0+%dx60", failing)})
	}
	for file, series := range map[string]string{"links.yml": nodeFailures, "fleet.yml": groupFailures} {
		promtool(t, file, input, queryTest{
			sprintf("round(100 * sum by (cluster) (%s))", series), "8m",
			[]sample{{`{cluster="east"}`, 10}, {`{cluster="west"}`, 50}},
		})
	}
}

func TestAGraphOfTheWorstHasTenLinesWhileTheWorstChange(t *testing.T) {
	var input []inputSeries
	for node := range 20 {
		values := sprintf("0x%d %d 0x%d", node, node+1, 20-node)
		input = append(input, inputSeries{sprintf(`%s{src="n%d"}`, nodeFailures, node), values})
	}
	// Within a subquery, end() is still the end of the whole query.
	graph := strings.ReplaceAll(tenOf("topk", nodeFailures, ""), "$__range", "1h")
	promtool(t, "links.yml", input, queryTest{sprintf("count(count_over_time((%s)[4m:10s]))", graph), "4m", []sample{{"{}", 10}}})
}

func TestTheFleetDashboardCountsNoFindingsOnlyFromAConclusiveDiagnosis(t *testing.T) {
	built, err := fleetDashboard("").Build()
	must(t, err)
	count := strings.ReplaceAll(built.Panels[0].Panel.Targets[0].(prometheus.Dataquery).Expr, "$cluster", ".*")
	input := join(diagnosing(1, 3, first), finding(2, 3, first, dead), finding(2, 3, second, dead),
		during(3, 4, 0, "rdmaprobe_diagnosis_conclusive{"+second+"}"))
	promtool(t, "links.yml", input,
		queryTest{count, "30s", nil}, queryTest{count, "90s", []sample{{"{}", 0}}},
		queryTest{count, "150s", []sample{{"{}", 1}}}, queryTest{count, "210s", nil})
}

func TestTheFleetDashboardShowsNoAllClearWhileOneClusterLacksADiagnosis(t *testing.T) {
	built, err := fleetDashboard("").Build()
	must(t, err)
	input := join(diagnosing(0, 3, east), diagnosing(0, 1, west))
	for i, allClear := range []float64{0, 1} {
		expr := built.Panels[i].Panel.Targets[0].(prometheus.Dataquery).Expr
		ofAll, ofEast := strings.ReplaceAll(expr, "$cluster", ".*"), strings.ReplaceAll(expr, "$cluster", "east")
		promtool(t, "links.yml", input, queryTest{ofAll, "30s", []sample{{"{}", allClear}}},
			queryTest{ofAll, "2m", nil}, queryTest{ofEast, "2m", []sample{{"{}", allClear}}})
	}
}

func TestPortErrorsShowWhenNodeExporterIsScrapedOnceAMinute(t *testing.T) {
	input := append(during(0, 6, 1, `rdmaprobe_rail_info{instance="n1:14791", src="n1", device="d", port="1"}`),
		inputSeries{`node_infiniband_link_downed_total{instance="n1:9100", device="d", port="1"}`, strings.Repeat("0 _x5 ", 6)})
	// Grafana takes its window from the data source's interval of 15 s.
	expr := strings.NewReplacer("$cluster", ".*", rateWindow, "1m").Replace(portCounters(`src="n1"`))
	promtool(t, "links.yml", input, queryTest{expr, "5m30s", []sample{{`{src="n1", counter="link_downed"}`, 0}}})
}
