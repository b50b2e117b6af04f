// Package web has the daemon's HTTP routes: the metrics, the JSON API and the
// page. To answer questions about the fleet, it gathers reports from the peers.
package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// stuckAfter is how long probing may stand still before /-/healthy fails. It matches the unit's WatchdogSec.
const stuckAfter = 30 * time.Second

// Daemon is what the routes show. Requests call its functions concurrently.
type Daemon struct {
	LinkMetrics prometheus.Collector
	Status      func() api.Status
	NodeStatus  func() api.Status // may leave out the links
	// Ticking reports whether probing has moved within the limit.
	Ticking func(limit time.Duration) bool
	Fleet   Fleet
	Checker *HealthChecker
	// FleetMetrics is a [Watcher] of the fleet.
	FleetMetrics prometheus.Collector
	Roster       func() (*config.Config, config.Peer)
	Log          *zap.Logger
}

// Handler serves every route of a daemon.
func Handler(d Daemon) http.Handler {
	mux := http.NewServeMux() // GET covers HEAD
	page := Page(d.Fleet)
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /ui/static/", page)
	mux.Handle("GET /ui/", limitRequests(page, maxWaitForFleet))
	mux.Handle("GET /metrics", d.metricsHandler(
		d.LinkMetrics,
		api.StatusCollector(d.NodeStatus),
		versioncollector.NewCollector("rdmaprobe"),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	))
	mux.Handle("GET /metrics/fleet", d.onlyAmong(d.metricsHandler(d.FleetMetrics)))
	mux.Handle("GET /api/v1/targets", apiHandler(d.targets, maxWaitForNode))
	mux.Handle("GET /api/v1/status", apiHandler(d.status, maxWaitForNode))
	mux.Handle("GET /api/v1/matrix", apiHandler(d.matrix, maxWaitForFleet))
	mux.Handle("GET /api/v1/diagnosis", apiHandler(d.diagnosis, maxWaitForFleet))
	mux.Handle("GET /api/v1/pair", apiHandler(pairOf(d.Fleet), maxWaitForFleet))
	mux.Handle("GET "+api.HealthcheckPath, apiHandler(d.healthcheck, witnessTimeout))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) {
		if d.Ticking(stuckAfter) {
			fmt.Fprintln(w, "rdmaprobed is healthy.")
		} else {
			http.Error(w, "rdmaprobed has stopped probing; restart it.", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "rdmaprobed is ready.")
	})
	return mux
}

func (d Daemon) metricsHandler(sources ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(sources...)
	warnings, _ := zap.NewStdLogAt(d.Log, zap.WarnLevel) // fails only for an unknown level
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, // one bad series must not hide the rest
		ErrorLog:      warnings,
	})
	return limitRequests(handler, maxWaitForNode)
}

func (d Daemon) status(*http.Request) (api.Status, error) {
	s := d.Status()
	s.Problems = emptyIfNil(s.Problems)
	s.Rails = emptyIfNil(s.Rails)
	s.Peers = emptyIfNil(s.Peers)
	s.Links = emptyIfNil(s.Links)
	return s, nil
}

// emptyIfNil makes a slice encode as [], which scripts can range over, and not as null.
func emptyIfNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func (d Daemon) matrix(r *http.Request) (*api.Snapshot, error) {
	query, err := api.ParseQuery(r.URL.Query(), arrivalOf(r.Context()))
	if err != nil {
		return nil, statusError{err, http.StatusUnprocessableEntity}
	}
	return d.Fleet.Gather(r.Context(), query)
}

func (d Daemon) diagnosis(r *http.Request) (triage.Diagnosis, error) {
	snapshot, err := d.matrix(r)
	if err != nil {
		return triage.Diagnosis{}, err
	}
	return triage.Diagnose(snapshot), nil
}

func pairOf(fleet Fleet) func(*http.Request) (*api.Pair, error) {
	return func(r *http.Request) (*api.Pair, error) {
		query, err := api.ParseQuery(r.URL.Query(), arrivalOf(r.Context()))
		if err != nil {
			return nil, statusError{err, http.StatusUnprocessableEntity}
		}
		src, dst := r.FormValue("src"), r.FormValue("dst")
		if src == "" || dst == "" {
			return nil, statusError{errors.New("a pair has two nodes; give src and dst"), http.StatusUnprocessableEntity}
		}
		return fleet.Pair(r.Context(), src, dst, query.Window)
	}
}

// statusError is an error with the HTTP status that reports it.
type statusError struct {
	error
	status int
}

func apiHandler[T any](answer func(*http.Request) (T, error), maxWait time.Duration) http.Handler {
	return limitRequests(jsonHandler(answer, http.StatusUnprocessableEntity), maxWait)
}

// jsonHandler sends an answer as JSON, and an error as text.
func jsonHandler[T any](answer func(*http.Request) (T, error), unknownNodeStatus int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r)
		var body []byte
		if err == nil {
			body, err = json.Marshal(value)
		}
		var withStatus statusError
		switch {
		case errors.As(err, &withStatus):
			http.Error(w, err.Error(), withStatus.status)
		case errors.Is(err, api.ErrUnknownNode):
			http.Error(w, err.Error(), unknownNodeStatus)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(append(body, '\n')) // fails only if the client has gone
		}
	}
}
