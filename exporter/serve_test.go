package exporter

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func listen(configFile string, addresses ...string) (*Listener, error) {
	return Listen(&web.FlagConfig{WebListenAddresses: &addresses, WebConfigFile: &configFile}, slog.New(slog.DiscardHandler))
}

// serve runs the node's server on loopback until stop is called or the test ends.
func (n *node) serve(t *testing.T, configFile string) (address string, stop func()) {
	t.Helper()
	listener, err := listen(configFile, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- n.Serve(ctx, listener, n.snapshot, n.ticking, nil) }()
	stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-served:
			if err != nil {
				t.Errorf("Serve: %v", err)
			}
		case <-time.After(readTimeout / 2):
			t.Error("Serve has not returned")
		}
	})
	t.Cleanup(stop)
	return listener.sockets[0].Addr().String(), stop
}

func request(t *testing.T, method, url string) (code int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func TestRoutesAreReadOnlyAndNeedNoPeerOrRail(t *testing.T) {
	address, _ := newNode(config.Metrics{}).serve(t, "")
	for path, want := range map[string]string{
		"/":              `href="metrics"`,
		"/metrics":       "rdmaprobe_build_info",
		"/-/healthy":     "healthy",
		"/-/ready":       "ready",
		"/api/v1/status": `"problems":[],"rails":[],"peers":[],"links":[]`,
	} {
		url := "http://" + address + path
		code, body := request(t, http.MethodGet, url)
		if code != http.StatusOK || !strings.Contains(body, want) || strings.Contains(body, "debug/pprof") {
			t.Errorf("GET %s: %d, want 200 with %s and no profiles:\n%s", path, code, want, body)
		}
		for method, want := range map[string]int{http.MethodHead: http.StatusOK, http.MethodPost: http.StatusMethodNotAllowed} {
			if code, _ := request(t, method, url); code != want {
				t.Errorf("%s %s: %d, want %d", method, path, code, want)
			}
		}
	}
	if code, _ := request(t, http.MethodGet, "http://"+address+"/debug/pprof/"); code != http.StatusNotFound {
		t.Errorf("GET /debug/pprof/: %d, want 404", code)
	}
}

func TestStatusRouteServesTheSnapshot(t *testing.T) {
	n := eventfulNode(config.Metrics{})
	n.state.Problems = []string{"no RDMA device"}
	address, _ := n.serve(t, "")
	_, body := request(t, http.MethodGet, "http://"+address+"/api/v1/status")
	var got api.Status
	if err := json.Unmarshal([]byte(body), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(n.state, got); diff != "" {
		t.Errorf("status differs (-want +got):\n%s", diff)
	}
}

func TestServeStopsPromptlyDespiteAStalledClient(t *testing.T) {
	address, stop := newNode(config.Metrics{}).serve(t, "")
	stalled, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer stalled.Close()
	fmt.Fprint(stalled, "GET /metrics HTTP/1.1\r\n")
	request(t, http.MethodGet, "http://"+address+"/-/ready") // accepted after the stalled one

	start := time.Now()
	stop()
	if took := time.Since(start); took > time.Second {
		t.Errorf("stopping took %v", took)
	}
	again, err := listen("", address)
	if err != nil {
		t.Fatalf("the port is still held: %v", err)
	}
	again.Close()
}

func TestScrapesRunAlongsideRecordingAndTheScopeSwitch(t *testing.T) {
	n := newNode(config.Metrics{})
	address, _ := n.serve(t, "")
	var recording sync.WaitGroup
	defer recording.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	recording.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			link := n.Link(linkTo(fmt.Sprint("n", i), probe.CM, 0))
			link.Record(noon, success(probe.CM))
			if i%2 == 0 || n.railScope.Load() {
				link.Close()
			}
		}
	})
	for switched := false; !switched; {
		switched = n.railScope.Load()
		if code, body := request(t, http.MethodGet, "http://"+address+"/metrics"); code != http.StatusOK {
			t.Fatalf("status %d: %s", code, body)
		}
	}
}

func TestRequestsBeyondTheLimitWaitAndThenGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entered, refused atomic.Int32
		finish := make(chan struct{})
		defer close(finish)
		handler := takeTurns(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			entered.Add(1)
			<-finish
		}))
		for range maxRequestsAtOnce + 2 {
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
				t.Errorf("%d entered and %d refused, want %d and %d", entered.Load(), refused.Load(), wantEntered, wantRefused)
			}
		}
		want(maxRequestsAtOnce, 0)
		finish <- struct{}{}
		want(maxRequestsAtOnce+1, 0)
		time.Sleep(maxWaitForTurn)
		want(maxRequestsAtOnce+1, 1)
	})
}

func TestAnEmptyParameterIsRefused(t *testing.T) {
	address, _ := newNode(config.Metrics{}).serve(t, "")
	for _, target := range []string{"matrix?since=&until=", "diagnosis?since=5m&until=", "diagnosis?nodes="} {
		code, body := request(t, http.MethodGet, "http://"+address+"/api/v1/"+target)
		if code != http.StatusUnprocessableEntity || !strings.Contains(body, "is empty") {
			t.Errorf("%s: %d %s", target, code, body)
		}
	}
}

func TestHealthFailsWhileProbingIsStuck(t *testing.T) {
	n := newNode(config.Metrics{})
	n.stuck = true
	address, _ := n.serve(t, "")
	if code, body := request(t, http.MethodGet, "http://"+address+"/-/healthy"); code != http.StatusServiceUnavailable {
		t.Errorf("%d %s", code, body)
	}
}
