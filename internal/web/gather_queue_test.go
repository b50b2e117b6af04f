package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	nodeDelay   = 10 * time.Millisecond
	nodeTimeout = 5 * time.Second
)

// The ways in which a node times out, as the mesh words them.
var (
	errFrozen   = probe.Errorf(probe.NoControl, "it %w", control.ErrSilent)
	errHostDown = probe.Errorf(probe.NoControl, "dial: %w", os.ErrDeadlineExceeded)
	errNoReply  = probe.Errorf(probe.NoControl, "the peer's daemon did not answer over control")
)

// timedFleet takes time to answer. A report repeats the request, so that one for another request shows.
type timedFleet struct {
	cfg *config.Config
	// timesOut returns the error that a node ends with after nodeTimeout, or nil.
	timesOut func(name string, window api.Window) error

	mu           sync.Mutex
	asked        map[string]int
	asking, most int
}

func newTimedFleet(nodes int, timeout error, silent ...string) *timedFleet {
	cfg := testkit.Must(config.Parse("test.yaml", fmt.Appendf(nil, "peers: ['n[1-%d]']", nodes)))
	return &timedFleet{cfg: cfg, asked: map[string]int{}, timesOut: func(name string, _ api.Window) error {
		if slices.Contains(silent, name) {
			return timeout
		}
		return nil
	}}
}

func (f *timedFleet) AddressesOf(config.Peer) []netip.Addr { return nil }

func (f *timedFleet) Roster() (*config.Config, config.Peer) { return f.cfg, f.cfg.Peers[0] }

func (f *timedFleet) Ask(ctx context.Context, node config.Peer, request control.Request) (control.Reply, error) {
	f.mu.Lock()
	f.asked[node.Name]++
	f.asking++
	f.most = max(f.most, f.asking)
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		f.asking--
		f.mu.Unlock()
	}()
	window := request.Report.Window(time.Now())
	delay, err := nodeDelay, f.timesOut(node.Name, window)
	if err != nil {
		delay = nodeTimeout
	}
	until := "now"
	if request.Report.Until > 0 {
		until = window.Until.Round(time.Millisecond).String()
	}
	echo := fmt.Sprint(window.Since.Round(time.Millisecond), until, request.Report.Most)
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		err = errFrozen // as a handshake ends that is cut off
	}
	if err != nil {
		return control.Reply{}, err
	}
	return control.Reply{Report: &api.Report{Time: time.Now(), Problems: []string{echo}}}, nil
}

func (f *timedFleet) handler() http.Handler {
	fleet := NewGatherer(f)
	return Handler(Daemon{
		LinkMetrics: newDaemon(config.Metrics{}), Fleet: fleet, FleetMetrics: NewWatcher(fleet, zap.NewNop()), Log: zap.NewNop(),
	})
}

// exchange is one client's question and its answer.
type exchange struct {
	query    string
	sent     time.Time
	took     time.Duration
	snapshot api.Snapshot
}

// askAtIntervals sends the queries to the matrix route, and fails unless each is answered.
func askAtIntervals(t *testing.T, handler http.Handler, interval time.Duration, queries []string) []exchange {
	t.Helper()
	exchanges := make([]exchange, len(queries))
	var clients sync.WaitGroup
	for i, query := range queries {
		clients.Go(func() {
			e := &exchanges[i]
			e.query, e.sent = query, time.Now()
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, api.MatrixPath+"?"+query, nil))
			e.took = time.Since(e.sent)
			if err := json.Unmarshal(response.Body.Bytes(), &e.snapshot); err != nil {
				t.Errorf("%s got %d after %v: %.100s", query, response.Code, e.took, response.Body)
			}
		})
		time.Sleep(interval)
	}
	clients.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return exchanges
}

func slowest(exchanges []exchange) time.Duration {
	return slices.MaxFunc(exchanges, func(a, b exchange) int { return int(a.took - b.took) }).took
}

// differentQuestions are about one node each: now, up to now, or in a window of its own.
func differentQuestions(count, nodes int) (queries []string) {
	for i := range count {
		since := time.Now().Add(-time.Hour - time.Duration(i)*17*time.Second).Unix()
		open := fmt.Sprintf("&since=@%d", since)
		window := []string{"", open, fmt.Sprintf("%s&until=@%d", open, since+95)}
		queries = append(queries, fmt.Sprintf("nodes=n%d%s", 1+i%nodes, window[i%len(window)]))
	}
	return queries
}

func TestWithOneNodeSilent200DifferentQuestionsAreAllAnswered(t *testing.T) {
	for name, test := range map[string]struct {
		nodes    int
		timeout  error
		interval time.Duration
		within   time.Duration
	}{
		"a frozen daemon":            {32, errFrozen, time.Millisecond, 13 * time.Second},
		"a dead host":                {32, errHostDown, time.Millisecond, 13 * time.Second},
		"a daemon that only greets":  {32, errNoReply, time.Millisecond, 23 * time.Second},
		"a large fleet":              {600, errFrozen, time.Millisecond, 15 * time.Second},
		"questions that keep coming": {32, errFrozen, 400 * time.Millisecond, 11 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newTimedFleet(test.nodes, test.timeout, "n4")
				queries := differentQuestions(201, test.nodes)[1:] // the first is about the past
				exchanges := askAtIntervals(t, f.handler(), test.interval, queries)
				t.Logf("the slowest took %v; n4 was asked %d times", slowest(exchanges), f.asked["n4"])
				if slowest(exchanges) > test.within || f.most > maxAskedAtOnce {
					t.Errorf("the slowest took %v, and %d nodes were asked at once", slowest(exchanges), f.most)
				}
			})
		})
	}
}

func TestAnAnswerInAQueueIsTheSameAsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTimedFleet(600, errFrozen, "n4")
		queries := append(differentQuestions(12, 600), "", "nodes=n[1-300]", "nodes=n9,login1")
		for i, query := range differentQuestions(6, 600) { // the same windows, for other nodes
			queries = append(queries, fmt.Sprintf("nodes=n%d%s", 100+i, query[len("nodes=n1"):]))
		}
		for _, queued := range askAtIntervals(t, f.handler(), time.Millisecond, queries) {
			alone := askAtIntervals(t, f.handler(), 0, []string{queued.query})[0]
			if queued.snapshot.Window.Until.Equal(queued.snapshot.Time) {
				queued.snapshot.Window.Until = alone.snapshot.Time
			}
			exceptTimes := cmp.Options{
				cmpopts.IgnoreFields(api.Snapshot{}, "Time"), cmpopts.IgnoreFields(api.Report{}, "Time"),
			}
			if diff := cmp.Diff(alone.snapshot, queued.snapshot, exceptTimes); diff != "" {
				t.Fatalf("%s (-alone +queued):\n%.2000s", queued.query, diff)
			}
		}
	})
}

func TestTheEpilogsOfOneJobShareTheirReportsAndKeepTheirOwnWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTimedFleet(32, errFrozen, "n4")
		for _, e := range askAtIntervals(t, f.handler(), time.Millisecond, slices.Repeat([]string{"since=5m"}, 200)) {
			if want := e.sent.Add(-5 * time.Minute); !e.snapshot.Window.Since.Equal(want) {
				t.Fatalf("a window starts at %v, want %v", e.snapshot.Window.Since, want)
			}
		}
		if f.asked["n3"] != 2 || f.asked["n4"] != 2 { // for the first, and for those that came meanwhile
			t.Errorf("n3 was asked %d times, and n4 %d", f.asked["n3"], f.asked["n4"])
		}
	})
}

func TestNoAnswerIsOlderThanItsQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTimedFleet(8, nil)
		recovers := time.Now().Add(8 * time.Second)
		f.timesOut = func(name string, _ api.Window) error {
			if name == "n4" && time.Now().Before(recovers) {
				return errFrozen
			}
			return nil
		}
		queries := slices.Repeat([]string{"", "since=1h", "since=1h&until=now"}, 20)
		for i, e := range askAtIntervals(t, f.handler(), 300*time.Millisecond, queries) {
			earliest := e.sent.Add(-cacheTime(8))
			if i%3 != 0 { // its window must be covered to its end
				earliest = e.sent
			}
			if e.snapshot.Time.Before(earliest) || e.snapshot.Nodes[3].Silence != nil && earliest.After(recovers) {
				t.Errorf("%q at %v: answered at %v, with %+v", e.query, e.sent, e.snapshot.Time, e.snapshot.Nodes[3])
			}
		}
	})
}

func TestAClientThatGivesUpMakesNoNodeLookSilentToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTimedFleet(8, nil)
		g := NewGatherer(f)
		impatient, cancel := context.WithTimeout(t.Context(), nodeDelay/2)
		defer cancel()
		if _, err := g.Gather(impatient, api.Query{}); err == nil {
			t.Error("the client that gave up got an answer")
		}
		for _, node := range testkit.Must(g.Gather(t.Context(), api.Query{})).Nodes {
			if node.Report == nil {
				t.Errorf("%s has %+v", node.Name, node.Silence)
			}
		}
	})
}

func TestANodeThatIsSlowToReadOneWindowIsNotSilentForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTimedFleet(8, nil)
		f.timesOut = func(name string, window api.Window) error {
			if name == "n4" && window.Until.Sub(window.Since) > 24*time.Hour {
				return errNoReply
			}
			return nil
		}
		for i, e := range askAtIntervals(t, f.handler(), time.Millisecond, []string{"since=14d", "since=5m", ""}) {
			if silence := e.snapshot.Nodes[3].Silence; (silence != nil) != (i == 0) {
				t.Errorf("%q: n4's silence is %+v", e.query, silence)
			}
		}
	})
}

func TestTheNodesOfADeadRackAreNotWaitedForOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rack, queries []string
		for i := range 60 {
			rack = append(rack, fmt.Sprint("n", 101+i))
			queries = append(queries, "nodes="+rack[i])
		}
		f := newTimedFleet(2000, errHostDown, rack...)
		if took := slowest(askAtIntervals(t, f.handler(), time.Millisecond, queries)); took > 25*time.Second {
			t.Errorf("the slowest took %v", took)
		}
	})
}

func TestTheCacheIsBoundedAndEmptiesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGatherer(newTimedFleet(100, nil))
		cachedBytes := func() (bytes int) {
			g.turn <- struct{}{}
			defer func() { <-g.turn }()
			for _, r := range g.cache.rounds {
				bytes += r.bytes()
			}
			return bytes
		}
		for hours := range 50 {
			since := time.Now().Add(-time.Duration(hours) * time.Hour)
			testkit.Must(g.Gather(t.Context(), api.Query{Window: api.Window{Since: since}}))
		}
		if bytes := cachedBytes(); bytes == 0 || bytes > maxCacheBytes {
			t.Errorf("it holds %d bytes", bytes)
		}
		time.Sleep(5 * time.Second)
		if bytes := cachedBytes(); bytes > 0 {
			t.Errorf("it still holds %d bytes", bytes)
		}
	})
}
