package exporter

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

func statusHandler(snapshot func() api.Status) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s := snapshot()
		s.Problems, s.Rails, s.Peers, s.Links = list(s.Problems), list(s.Rails), list(s.Peers), list(s.Links)
		answer(w, s, nil)
	}
}

// list makes an empty slice encode as [], which scripts can range over, and not as null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// fleetHandler answers with a view of what the request's query gathers.
func fleetHandler[T any](source api.Source, view func(*api.Snapshot) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query, err := api.ParseQuery(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		var viewed T
		snapshot, err := source.Gather(r.Context(), query)
		if err == nil {
			viewed = view(snapshot)
		}
		answer(w, viewed, err)
	}
}

func matrixHandler(source api.Source) http.HandlerFunc {
	return fleetHandler(source, func(snapshot *api.Snapshot) *api.Snapshot { return snapshot })
}

func diagnosisHandler(source api.Source) http.HandlerFunc {
	return fleetHandler(source, triage.Diagnose)
}

func pairHandler(source api.Source) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		pair, err := source.Pair(r.Context(), r.FormValue("src"), r.FormValue("dst"))
		answer(w, pair, err)
	}
}

func answer[T any](w http.ResponseWriter, value T, err error) {
	var body []byte
	if err == nil {
		body, err = json.Marshal(value)
	}
	switch {
	case errors.Is(err, api.ErrUnknownNode):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(body, '\n')) // fails only if the client has gone
	}
}
