package web

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// fakeDaemon stands in for the mesh.
type fakeDaemon struct {
	*exporter.Exporter
	status api.Status
	stuck  bool
	fleet  source
}

func newDaemon(cfg config.Metrics) *fakeDaemon {
	return &fakeDaemon{
		Exporter: exporter.New(plan.ExporterOptions(cfg, "a", "r1")),
		status:   api.Status{Node: "a", Group: "r1", Time: noon, Refusals: api.Refusals(), History: &api.HistoryStatus{}},
		fleet:    source{nodes: 4},
	}
}

func (d *fakeDaemon) handler() http.Handler {
	status := func() api.Status { return d.status }
	return Handler(Daemon{
		LinkMetrics: d.Exporter, Status: status, NodeStatus: status, Fleet: d.fleet, Log: zap.NewNop(),
		Ticking: func(time.Duration) bool { return !d.stuck }, FleetMetrics: prometheus.NewRegistry(),
	})
}

func (d *fakeDaemon) request(method, target string) (code int, body string) {
	response := httptest.NewRecorder()
	d.handler().ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response.Code, response.Body.String()
}

func (d *fakeDaemon) want(t *testing.T, method, target string, wantCode int, wantText string) {
	t.Helper()
	if code, body := d.request(method, target); code != wantCode || !strings.Contains(body, wantText) {
		t.Errorf("%s %s: %d, want %d with %q:\n%.300s", method, target, code, wantCode, wantText, body)
	}
}

func TestRoutesAreReadOnlyAndNeedNoPeerOrRail(t *testing.T) {
	d := newDaemon(config.Metrics{})
	for path, want := range map[string]string{
		"/":                 `href="metrics"`,
		"/metrics":          "rdmaprobe_build_info",
		"/-/healthy":        "healthy",
		"/-/ready":          "ready",
		"/api/v1/status":    `"problems":[],"rails":[],"peers":[],"links":[]`,
		"/api/v1/matrix":    `"format":1`,
		"/api/v1/diagnosis": `"findings":[]`,
	} {
		d.want(t, http.MethodGet, path, http.StatusOK, want)
		d.want(t, http.MethodHead, path, http.StatusOK, "")
		d.want(t, http.MethodPost, path, http.StatusMethodNotAllowed, "")
	}
	d.want(t, http.MethodGet, "/debug/pprof/", http.StatusNotFound, "")
}

func TestStatusRouteServesTheStatus(t *testing.T) {
	d := eventfulDaemon(config.Metrics{})
	d.status.Problems = []string{"no RDMA device"}
	d.status.Links = []probe.LinkStatus{{LinkID: linkTo("b", probe.Latency, 0), State: probe.Up, Since: noon}}
	_, body := d.request(http.MethodGet, "/api/v1/status")
	var got api.Status
	testkit.Check(t, json.Unmarshal([]byte(body), &got))
	if diff := cmp.Diff(d.status, got); diff != "" {
		t.Errorf("status differs (-want +got):\n%s", diff)
	}
}

func TestAQuestionThatCannotBeAnsweredIsUnprocessable(t *testing.T) {
	d := newDaemon(config.Metrics{})
	d.fleet.err = api.ErrUnknownNode
	for target, want := range map[string]string{
		"matrix?since=&until=":      "since is empty",
		"diagnosis?since=5m&until=": "until is empty",
		"diagnosis?nodes=":          "nodes is empty",
		"matrix?since=soon":         "no time",
		"diagnosis?nodes=x":         "no such node",
		"pair?src=x&dst=y":          "no such node",
		"pair?dst=y":                "give src and dst",
	} {
		d.want(t, http.MethodGet, "/api/v1/"+target, http.StatusUnprocessableEntity, want)
	}
}

func TestHealthFailsOnlyWhileProbingIsStuck(t *testing.T) {
	d := eventfulDaemon(config.Metrics{}) // it has a link and a rail that are down
	d.want(t, http.MethodGet, "/-/healthy", http.StatusOK, "healthy")
	d.stuck = true
	d.want(t, http.MethodGet, "/-/healthy", http.StatusServiceUnavailable, "stopped probing")
	d.want(t, http.MethodGet, "/-/ready", http.StatusOK, "ready")
}

func TestRequestsBeyondTheLimitWaitInABoundedQueueAndThenGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entered, refused atomic.Int32
		finish := make(chan struct{})
		defer close(finish)
		handler := limitRequests(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			entered.Add(1)
			<-finish
		}), maxWaitForNode)
		for range maxRequestsAtOnce + maxWaiting + 1 {
			go func() {
				response := httptest.NewRecorder()
				handler(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
				if response.Code == http.StatusServiceUnavailable {
					refused.Add(1)
				}
			}()
		}
		want := func(wantEntered, wantRefused int32) {
			t.Helper()
			synctest.Wait()
			if entered.Load() != wantEntered || refused.Load() != wantRefused {
				t.Errorf("%d entered and %d refused, want %d and %d", entered.Load(), refused.Load(), wantEntered,
					wantRefused)
			}
		}
		want(maxRequestsAtOnce, 1)
		finish <- struct{}{}
		want(maxRequestsAtOnce+1, 1)
		time.Sleep(maxWaitForNode)
		want(maxRequestsAtOnce+1, maxWaiting)
	})
}
