package exporter

import (
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/web/page"
)

// A request for metrics or status holds megabytes on a large mesh, so each of
// those routes serves only a few at once and has the rest wait.
const (
	maxRequestsAtOnce = 4
	maxWaitForTurn    = 5 * time.Second
)

func (e *Exporter) routes(snapshot func() api.Status, ticking func(time.Duration) bool, source api.Source, logger *slog.Logger) http.Handler {
	metrics := promhttp.HandlerFor(e.registry(snapshot), promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, // one bad series must not hide the rest
		ErrorLog:      slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	})

	mux := http.NewServeMux() // GET covers HEAD
	forPeople := page.Handler(source)
	mux.Handle("GET /{$}", forPeople)
	mux.Handle("GET /ui/static/", forPeople)
	mux.Handle("GET /ui/", takeTurns(forPeople))
	mux.Handle("GET /metrics", takeTurns(metrics))
	mux.Handle("GET /api/v1/status", takeTurns(statusHandler(snapshot)))
	mux.Handle("GET /api/v1/matrix", takeTurns(matrixHandler(source)))
	mux.Handle("GET /api/v1/diagnosis", takeTurns(diagnosisHandler(source)))
	mux.Handle("GET /api/v1/pair", takeTurns(pairHandler(source)))
	mux.Handle("GET /-/healthy", healthHandler(ticking))
	mux.Handle("GET /-/ready", textHandler("rdmaprobed is ready.\n"))
	return mux
}

func (e *Exporter) registry(snapshot func() api.Status) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	e.families.register(registry)
	registry.MustRegister(
		snapshotCollector{exporter: e, snapshot: snapshot},
		versioncollector.NewCollector("rdmaprobe"),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

func takeTurns(next http.Handler) http.HandlerFunc {
	turns := make(chan struct{}, maxRequestsAtOnce)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			next.ServeHTTP(w, r)
			return
		case <-time.After(maxWaitForTurn):
		case <-r.Context().Done():
		}
		http.Error(w, "too many requests at once; try again", http.StatusServiceUnavailable)
	}
}

func textHandler(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, text) // fails only if the client has gone
	}
}

// stuckAfter is how long probing may stand still before /-/healthy fails. It matches the unit's WatchdogSec.
const stuckAfter = 30 * time.Second

func healthHandler(ticking func(limit time.Duration) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !ticking(stuckAfter) {
			http.Error(w, "rdmaprobed has stopped probing; restart it.", http.StatusServiceUnavailable)
			return
		}
		textHandler("rdmaprobed is healthy.\n")(w, r)
	}
}
