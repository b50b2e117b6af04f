//go:build lab

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// An emulated guest on a busy host cannot answer a scrape each second. So when
// the rules are sped up, a relay scrapes the daemons at their own pace, and
// hands Prometheus the last answers unchanged.
type relay struct {
	nodes node.Nodes
	// accept is the format that Prometheus last asked for.
	accept  atomic.Pointer[string]
	answers atomic.Pointer[[]answer]
}

type answer struct {
	contentType string
	body        []byte
	err         error
}

// startRelay returns a URL for each node.
func (s *stack) startRelay() (urls []string) {
	r := &relay{nodes: s.nodes}
	for i := range s.nodes {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			r.accept.Store(new(request.Header.Get("Accept")))
			answers := r.answers.Load()
			if answers == nil || (*answers)[i].err != nil {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			w.Header().Set("Content-Type", (*answers)[i].contentType)
			_, _ = w.Write((*answers)[i].body) // Prometheus reports a scrape that is cut short
		}))
		s.Cleanup(server.Close)
		urls = append(urls, server.URL)
	}
	var running sync.WaitGroup
	running.Go(func() { r.run(s.Context()) })
	s.Cleanup(running.Wait)
	return urls
}

func (r *relay) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		accept := r.accept.Load()
		if accept == nil {
			continue
		}
		answers := make([]answer, len(r.nodes))
		var round sync.WaitGroup
		for i, n := range r.nodes {
			round.Go(func() { answers[i] = scrape(ctx, n.URL(), *accept) })
		}
		round.Wait()
		r.answers.Store(&answers)
	}
}

func scrape(ctx context.Context, url, accept string) answer {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/metrics", nil)
	if err != nil {
		return answer{err: err}
	}
	request.Header.Set("Accept", accept)
	request.Header.Set("Accept-Encoding", "identity") // compressing is slow under emulation
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer{err: fmt.Errorf("%s: %s", url, response.Status)}
	}
	body, err := io.ReadAll(response.Body)
	return answer{response.Header.Get("Content-Type"), body, err}
}
