package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// watchedFleet is a daemon's routes on a fleet whose snapshot a test sets.
type watchedFleet struct {
	Fleet
	*testing.T
	routes http.Handler
	cfg    *config.Config
	self   int

	mu         sync.Mutex
	snapshot   *api.Snapshot // without one, a gathering fails
	cpuEach    time.Duration
	gatherings int
}

const gatheringTime = time.Second

func watch(t *testing.T, test func(*watchedFleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &watchedFleet{T: t, snapshot: simulated()}
		f.configure(`peers: ["gpu[0001-0020]"]`)
		watcher := NewWatcher(f, zap.NewNop())
		defer watcher.Close()
		watcher.cpuUsed = func() time.Duration { return time.Duration(f.count()) * f.cpuEach }
		f.routes = Handler(Daemon{
			LinkMetrics: prometheus.NewRegistry(), FleetMetrics: watcher, Log: zap.NewNop(),
			Roster: func() (*config.Config, config.Peer) { return f.cfg, f.cfg.Peers[f.self] },
		})
		test(f)
	})
}

func simulated(faults ...fleetsim.Fault) *api.Snapshot {
	fleet := fleetsim.New(1, fleetsim.Shape{Nodes: 20, Rails: 2, Paths: 1})
	for _, fault := range faults {
		fleet.Break(fault)
	}
	return fleet.Snapshot()
}

var (
	deadPort = fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 4, Rail: 1, Age: time.Minute}
	halfRate = fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 4, Rail: 1, Severity: 2, Age: 5 * time.Minute,
	}
)

func (f *watchedFleet) configure(text string) {
	f.cfg = testkit.Must(config.Parse("test.yaml", []byte(text)))
}

func (f *watchedFleet) Gather(context.Context, api.Query) (*api.Snapshot, error) {
	time.Sleep(gatheringTime)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gatherings++
	if f.snapshot == nil {
		return nil, errors.New("busy")
	}
	return f.snapshot, nil
}

func (f *watchedFleet) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.gatherings
}

func (f *watchedFleet) get(target string) (code int, body string) {
	response := httptest.NewRecorder()
	f.routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response.Code, response.Body.String()
}

// scrapeFor sets the snapshot, scrapes every 10 s, and returns the last scrape.
func (f *watchedFleet) scrapeFor(d time.Duration, snapshot *api.Snapshot) string {
	f.mu.Lock()
	f.snapshot = snapshot
	f.mu.Unlock()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
		f.get("/metrics/fleet")
	}
	_, body := f.get("/metrics/fleet")
	return body
}

func (f *watchedFleet) expect(scrape string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		text, unwanted := strings.CutPrefix(part, "not ")
		if strings.Contains(scrape, text) == unwanted {
			f.Errorf("want %s in:\n%s", part, scrape)
		}
	}
}

func TestFleetMetricsGiveEachFindingAndHowMuchWasSeen(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		snapshot := simulated(deadPort, fleetsim.Fault{
			Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: 9, Rail: fleetsim.EveryRail, Age: time.Minute,
		})
		snapshot.Nodes[9].Maintenance = true
		snapshot.Nodes[4].Report.Rails[1].NIC.Cables = []api.Cable{{SwitchPort: config.SwitchPort{Switch: "leaf2", Port: "swp7"}}}
		scrape := f.scrapeFor(10*time.Second, snapshot)
		testkit.Golden(f.T, "testdata/fleet.prom", scrape)
		if problems, err := promlint.New(strings.NewReader(scrape)).Lint(); err != nil || len(problems) > 0 {
			f.Error(problems, err)
		}
		f.expect(f.scrapeFor(10*time.Second, simulated(halfRate)), `symptom="bandwidth"`, `not symptom="down"`)
		f.expect(f.scrapeFor(10*time.Second, simulated()), "not rdmaprobe_finding", "conclusive 1", "settled 1")
	})
}

func TestTheFleetIsGatheredOnlyWhileItIsScrapedAndNoScrapeWaits(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		time.Sleep(time.Hour)
		began := time.Now()
		if _, body := f.get("/metrics/fleet"); body != "" || time.Since(began) > 0 || f.count() > 0 {
			f.Errorf("the first scrape took %v, after %d gatherings: %s", time.Since(began), f.count(), body)
		}
		time.Sleep(time.Hour)
		if got, want := f.count(), int(watchAfterScrape/watchInterval); got != want {
			f.Errorf("one scrape led to %d gatherings, not %d", got, want)
		}
		f.expect(f.scrapeFor(0, simulated()), "not rdmaprobe_")
		f.expect(f.scrapeFor(10*time.Second, simulated()), "conclusive 1")
	})
}

func TestACostlyDiagnosisIsRepeatedLessOften(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		f.cpuEach = 4 * time.Second
		f.scrapeFor(10*time.Minute, simulated())
		if share := float64(f.count()) * f.cpuEach.Minutes() / 10; share < 0.15 || share > 0.18 {
			f.Errorf("%d gatherings took %.2f of a core", f.count(), share)
		}
	})
}

func TestADiagnosisThatCannotBeRenewedAgesAndThenSaysNothing(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		f.scrapeFor(10*time.Second, simulated(deadPort))
		f.expect(f.scrapeFor(time.Minute, nil), "age_seconds 65\n", "rdmaprobe_finding{")
		f.expect(f.scrapeFor(staleAfter, nil), "age_seconds 365\n", "not rdmaprobe_finding", "not settled", "not conclusive")
	})
}

func silence(snapshot *api.Snapshot, nodes ...int) *api.Snapshot {
	for _, i := range nodes {
		snapshot.Nodes[i].Report, snapshot.Nodes[i].Silence = nil, &api.Silence{Reason: probe.PeerDown}
	}
	return snapshot
}

func TestAnEstablishedFindingOutlastsItsNodesSilence(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		const slow = `symptom="bandwidth"`
		f.scrapeFor(10*time.Second, simulated(halfRate))
		f.expect(f.scrapeFor(10*time.Second, silence(simulated(), 4)), "not "+slow)
		f.scrapeFor(time.Minute, simulated(halfRate))
		f.expect(f.scrapeFor(10*time.Minute, silence(simulated(), 4)), slow)
		listed := silence(simulated(), 4)
		listed.Nodes[4].Maintenance = true
		f.expect(f.scrapeFor(10*time.Second, listed), slow, `not maintenance=""`)
		f.expect(f.scrapeFor(10*time.Second, simulated()), "not "+slow)
	})
}

func TestAFindingKeepsItsPlaceWhenFewerWitnessesCannotTellItFromAnother(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		fleet := fleetsim.New(1, fleetsim.Shape{Nodes: 4, Rails: 2, Paths: 1})
		fleet.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 1, Rail: 1, Age: time.Minute})
		const port = `place="gpu0002 rail1"`
		f.expect(f.scrapeFor(time.Minute, fleet.Snapshot()), port)
		for _, node := range []int{2, 3} {
			fleet.Break(fleetsim.Fault{
				Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: node, Rail: fleetsim.EveryRail, Age: 2 * time.Minute,
			})
		}
		f.expect(f.scrapeFor(time.Minute, fleet.Snapshot()), port, `not scope="fabric"`, `not scope="pair"`)
	})
}

func TestAPortThatIsNotUpYetAfterItsNodesStartIsExportedOnlyIfItStaysDown(t *testing.T) {
	const port = `place="gpu0005 rail1"`
	downSinceStart := func(age time.Duration) *api.Snapshot {
		fault := deadPort
		fault.Age = age
		snapshot := simulated(fault)
		snapshot.Nodes[fault.Node].Report.Started = snapshot.Time.Add(-age)
		return snapshot
	}
	watch(t, func(f *watchedFleet) {
		f.expect(f.scrapeFor(10*time.Second, downSinceStart(time.Minute)), "not "+port)
		f.expect(f.scrapeFor(10*time.Second, downSinceStart(startingFor)), port)
		f.expect(f.scrapeFor(10*time.Second, downSinceStart(time.Minute)), port)
	})
}

func TestANodeThatWasShutDownIsToldFromOneThatCrashed(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		crashed := fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: 4, Rail: fleetsim.EveryRail, Age: time.Minute}
		f.expect(f.scrapeFor(10*time.Second, simulated(crashed)), `scope="node"`, `not cause="shutdown"`)
		stopped := simulated(crashed)
		for _, n := range stopped.Nodes {
			for i := 0; n.Report != nil && i < len(n.Report.Episodes); i++ {
				if e := &n.Report.Episodes[i]; e.Peer == fleetsim.Name(4) {
					e.Reason = probe.PeerStopped
					if e.State == api.Down {
						e.State = api.Unclear
					}
				}
			}
		}
		f.expect(f.scrapeFor(10*time.Second, stopped), `cause="shutdown"`)
	})
}

func TestRestartsAndSilenceOfManyNodesUnsettleTheDiagnosis(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		restarted := func(nodes int) *api.Snapshot {
			snapshot := simulated()
			for i := range nodes {
				snapshot.Nodes[i].Report.Started = snapshot.Time.Add(-time.Minute)
			}
			return snapshot
		}
		f.expect(f.scrapeFor(10*time.Second, restarted(1)), `"starting"} 1`, "settled 1")
		f.expect(f.scrapeFor(10*time.Second, restarted(2)), `"starting"} 2`, "settled 0")
		f.expect(f.scrapeFor(10*time.Second, silence(simulated(), 1, 2, 3)), `"silent"} 3`, "settled 1")
		f.expect(f.scrapeFor(10*time.Second, silence(simulated(), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)), "settled 0")
	})
}

func TestFindingsAreBoundedAndNewPairsDisplaceNoEarlierOne(t *testing.T) {
	numbered := func(count int, place triage.Place) (findings []triage.Finding) {
		for i := range count {
			findings = append(findings, triage.Finding{ID: fmt.Sprint(place.Scope, i), Place: place})
		}
		return findings
	}
	pairs := numbered(100, triage.Place{Scope: triage.ScopePair, Src: "a", Dst: "b"})
	var first, second fleetState
	first.keep(pairs[90:], nil)
	second.keep(slices.Concat(pairs, numbered(2*maxFindings, triage.Place{Scope: triage.ScopeRail})), first.findings)
	if len(second.findings) != maxFindings || second.omitted != 100+maxFindings {
		t.Fatalf("%d findings are kept, and %d omitted", len(second.findings), second.omitted)
	}
	if got := second.findings[maxPairFindings-1 : maxPairFindings+1]; got[0].ID != "pair99" || got[1].ID != "rail0" {
		t.Errorf("the last pair and the first port are %s and %s", got[0].ID, got[1].ID)
	}
}

func TestAHostileSwitchNameIsOneShortLineOfText(t *testing.T) {
	for name, want := range map[string]string{
		"a\nrdmaprobe_up 1\r":     "a rdmaprobe_up 1 ",
		"\x1b[2J\u202e\u2028\x00": "[2J ",
		"caf\xe9 café":            `caf\\xe9 café`,
		`{{ .Labels }}"} $x`:      `{{ .Labels }}\"} $x`,
		strings.Repeat("é", 1e5):  strings.Repeat("é", maxNameBytes/2) + "...",
	} {
		watch(t, func(f *watchedFleet) {
			snapshot := simulated(deadPort)
			snapshot.Nodes[4].Report.Rails[1].NIC.Cables = []api.Cable{{SwitchPort: config.SwitchPort{Switch: name, Port: name}}}
			f.expect(f.scrapeFor(10*time.Second, snapshot), `,switch="`+want+`"`, `,port="`+want+`"`)
		})
		cable := triage.Place{Scope: triage.ScopeCable, Switch: name, FarSwitch: "spine"}
		if labels := findingLabels(triage.Finding{Place: cable}); !slices.Contains(labels, "cable "+strings.TrimSpace(printable(name))+" <-> spine") {
			t.Errorf("a cable has the labels %.300q", labels)
		}
	}
}

func TestOnlyAsManyNodesDiagnoseAsAScrapeAsksFor(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		f.scrapeFor(10*time.Second, simulated())
		diagnosing := func() (names []string) {
			for f.self = range f.cfg.Peers {
				if code, body := f.get("/metrics/fleet?among=3"); code != http.StatusOK || body != "" {
					names = append(names, f.cfg.Peers[f.self].Name)
				}
			}
			return names
		}
		before := diagnosing()
		f.cfg.Maintenance = before[:1]
		if after := diagnosing(); len(before) != 3 || len(after) != 3 || slices.Contains(after, before[0]) {
			f.Errorf("%q diagnose, and %q with the first in maintenance", before, after)
		}
	})
}

func TestThePeersAreOfferedAsScrapeTargets(t *testing.T) {
	watch(t, func(f *watchedFleet) {
		f.configure(`peers: [gpu1, {name: io1, address: "2001:db8::1", group: storage}]`)
		_, body := f.get("/api/v1/targets")
		f.expect(body, `"targets":["gpu1:14791"]`, `{"targets":["[2001:db8::1]:14791"],"labels":{`+
			`"__meta_rdmaprobed_group":"storage","__meta_rdmaprobed_node":"io1","instance":"io1:14791"}}`)
		_, body = f.get("/api/v1/targets?port=9100")
		f.expect(body, `"gpu1:9100"`, "not 14791")
		for _, target := range []string{"/api/v1/targets?port=", "/api/v1/targets?port=65536", "/metrics/fleet?among=0"} {
			if code, body := f.get(target); code != http.StatusUnprocessableEntity || !strings.Contains(body, "from 1 to") {
				f.Errorf("%s: %d %s", target, code, body)
			}
		}
	})
}
