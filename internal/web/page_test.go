package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // the host may have no zone database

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
		{"/ui/view?since=336h", nil, http.StatusOK, `"window"`},
		{"/ui/view?since=teatime", nil, http.StatusUnprocessableEntity, "teatime"},
		{"/ui/pair?src=x&dst=y&nodes=gpu[1-", nil, http.StatusUnprocessableEntity, "nodes"},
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
	}{
		{4, "/ui/view", 2 * time.Second},
		{500, "/ui/view", 5 * time.Second},
		{4, "/ui/view?since=1h", 30 * time.Second},
	} {
		var got pageView
		err := json.Unmarshal(get(source{nodes: c.nodes}, c.target).Body.Bytes(), &got)
		if err != nil || got.Refresh != c.want.Seconds() || len(got.Rows) > maxParts {
			t.Errorf("%s of %d nodes: every %g s, %d rows (%v), want every %s", c.target, c.nodes, got.Refresh,
				len(got.Rows), err, c.want)
		}
	}
}

func TestAWindowIsReadInTheBrowsersZoneAndGetsBothEnds(t *testing.T) {
	now := time.Date(2026, 3, 30, 8, 0, 0, 5e8, time.UTC) // a day after Berlin's clocks went forward
	for asked, want := range map[string]string{
		"since=03:08&until=03:11&zone=Asia/Kolkata":             "2026-03-30T03:08:00+05:30 2026-03-30T03:11:00+05:30",
		"since=2026-03-28T03:08&zone=Europe/Berlin&offset=7200": "2026-03-28T03:08:00+01:00 2026-03-30T10:00:00+02:00",
		"since=03:08&zone=No/Such&offset=-10800":                "2026-03-30T03:08:00-03:00 2026-03-30T05:00:00-03:00",
		"since=07:00&until=09:00":                               "2026-03-30T07:00:00Z 2026-03-30T08:00:00Z",
		"since=15m&offset=999999":                               "2026-03-30T07:45:00Z 2026-03-30T08:00:00Z",
	} {
		values, _ := url.ParseQuery(asked)
		query, err := parseQuestion(values, now)
		got := query.Window.Since.Format(time.RFC3339Nano) + " " + query.Window.Until.Format(time.RFC3339Nano)
		if err != nil || got != want {
			t.Errorf("%s is %s (%v), want %s", asked, got, err, want)
		}
	}
}

func TestGapsAreThePartsOfAWindowThatWereNotWatched(t *testing.T) {
	span := func(since, until int64) api.Window {
		return api.Window{Since: time.Unix(since, 0), Until: time.Unix(until, 0)}
	}
	type spans = []api.Window
	for name, c := range map[string]struct{ watched, want spans }{
		"nothing":           {nil, spans{span(100, 200)}},
		"more than all":     {spans{span(0, 300)}, nil},
		"all but a second":  {spans{span(101, 199)}, nil},
		"without an end":    {spans{{Since: time.Unix(150, 0)}}, spans{span(100, 150)}},
		"the middle":        {spans{span(120, 150)}, spans{span(100, 120), span(150, 200)}},
		"overlapping parts": {spans{span(160, 200), span(100, 150), span(110, 120)}, spans{span(150, 160)}},
		"only later":        {spans{span(250, 260), span(270, 280)}, spans{span(100, 200)}},
	} {
		if got := gaps(&api.Pair{Window: span(100, 200), Watched: c.watched}); !slices.Equal(got, c.want) {
			t.Errorf("%s watched: the gaps are %v, want %v", name, got, c.want)
		}
	}
}
