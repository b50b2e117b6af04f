//go:build lab && long

package monitoring

import (
	"context"
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
)

type fixedFleet struct {
	web.Fleet
	snapshot *api.Snapshot
}

func (f fixedFleet) Gather(context.Context, api.Query) (*api.Snapshot, error) { return f.snapshot, nil }

// serveSnapshot serves a daemon's routes for a fleet that never changes.
func serveSnapshot(t *testing.T, snapshot *api.Snapshot) (url string) {
	cfg := testkit.Must(config.Parse("test.yaml", []byte("peers: [{name: gpu0001, address: 127.0.0.1}]")))
	watcher := web.NewWatcher(fixedFleet{snapshot: snapshot}, zap.NewNop())
	t.Cleanup(watcher.Close)
	server := httptest.NewServer(web.Handler(web.Daemon{
		LinkMetrics: prometheus.NewRegistry(), FleetMetrics: watcher, Log: zap.NewNop(),
		NodeStatus: func() api.Status { return api.Status{} },
		Roster:     func() (*config.Config, config.Peer) { return cfg, cfg.Peers[0] },
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// In software, half of the rate is within the tolerance. So this port is one of a simulated NIC.
func TestAPortAtHalfRatePagesAndItsHostileSwitchNameStaysText(t *testing.T) {
	fleet := fleetsim.New(1, fleetsim.Shape{Nodes: 20, Rails: 2, Paths: 1})
	fleet.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 4, Rail: 1, Severity: 2, Age: time.Hour})
	snapshot := fleet.Snapshot()
	snapshot.Nodes[4].Report.Rails[1].NIC.Cables = []api.Cable{{SwitchPort: config.SwitchPort{
		Switch: "a\nb\x1b[2J\xff\"{{ .Value }}$labels", Port: strings.Repeat("p", 100_000),
	}}}
	s := startStack(t, []string{serveSnapshot(t, snapshot), serveSnapshot(t, snapshot), serveSnapshot(t, snapshot)})
	began := time.Now()
	paged := s.awaitPages(`firing RdmaBandwidth: gpu0005 rail1, on switch a b[2J\xff"{{ .Value }}$labels port ` +
		strings.Repeat("p", 253) + "..., is short of bandwidth")
	t.Logf("paged %v after Prometheus started", paged[0].at.Sub(began).Round(time.Second))
}

func TestPrometheusScrapesTheTargetsThatADaemonLists(t *testing.T) {
	daemon := testkit.Must(url.Parse(serveSnapshot(t, nil)))
	s := &stack{T: t, dir: t.TempDir()}
	discovery := fmt.Sprintf("{url: '%s/api/v1/targets?port=%s'}", daemon, daemon.Port())
	s.write("prometheus.yml", fmt.Sprintf(`global: {scrape_interval: 1s}
scrape_configs:
  - {job_name: links, http_sd_configs: [%s, %[1]s]}
`, discovery))
	s.prometheus = testkit.ServePrometheus(t, "prometheus",
		"--config.file="+s.path("prometheus.yml"), "--storage.tsdb.path="+s.path("data"))
	s.awaitSeries(fmt.Sprintf(`rdmaprobe_build_info{instance="gpu0001:%s"}`, daemon.Port()), 1)
}
