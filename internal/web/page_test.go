package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
)

// The page itself is tested in a browser, by tools/browser.

type source struct {
	nodes int
	err   error
}

func (s source) Gather(_ context.Context, query api.Query) (*api.Snapshot, error) {
	snapshot := fleetsim.New(1, fleetsim.Shape{Nodes: s.nodes, Rails: 1, Paths: 1}).Snapshot()
	snapshot.Window = query.Window
	return snapshot, s.err
}

func (s source) Pair(context.Context, string, string, api.Window) (*api.Pair, error) {
	return nil, s.err
}

func get(s source, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	Page(s).ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response
}

func TestEveryAnswerHasThePolicyAndAnErrorItsCause(t *testing.T) {
	for _, c := range []struct {
		target string
		err    error
		code   int
		text   string
	}{
		{"/", nil, http.StatusOK, "<!doctype html>"},
		{"/ui/static/main.js", nil, http.StatusOK, "@ts-check"},
		{"/ui/static/none.js", nil, http.StatusNotFound, "not found"},
		{"/ui/view?past=48h", nil, http.StatusBadRequest, "up to 24h"},
		{"/ui/view", errors.New("too busy"), http.StatusServiceUnavailable, "too busy"},
		{"/ui/pair?src=x&dst=y", api.ErrUnknownNode, http.StatusNotFound, "no such node"},
	} {
		got := get(source{4, c.err}, c.target)
		if got.Code != c.code || !strings.Contains(got.Body.String(), c.text) ||
			!strings.HasPrefix(got.Header().Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("%s: %d %v %.200s", c.target, got.Code, got.Header(), got.Body)
		}
	}
}

func TestALargerFleetOrThePastIsAskedLessOften(t *testing.T) {
	for _, c := range []struct {
		nodes  int
		target string
		want   time.Duration
	}{{4, "/ui/view", 2 * time.Second}, {500, "/ui/view", 5 * time.Second}, {4, "/ui/view?past=1h", 30 * time.Second}} {
		var got pageView
		err := json.Unmarshal(get(source{nodes: c.nodes}, c.target).Body.Bytes(), &got)
		if err != nil || got.Refresh != c.want.Seconds() || len(got.Rows) > maxParts {
			t.Errorf("%s of %d nodes: every %g s, %d rows (%v), want every %s", c.target, c.nodes, got.Refresh,
				len(got.Rows), err, c.want)
		}
	}
}
