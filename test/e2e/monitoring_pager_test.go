//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A pager receives Alertmanager's notifications, and keeps each as a line.
type pager struct {
	url   string
	mu    sync.Mutex
	pages []string
}

func startPager(t *testing.T) *pager {
	p := &pager{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notification struct {
			Alerts []struct {
				Status              string
				Labels, Annotations map[string]string
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&notification); err != nil {
			t.Errorf("notification: %v", err)
		}
		var alerts []string
		for _, a := range notification.Alerts {
			alerts = append(alerts, fmt.Sprintf("%s %s: %s", a.Status, a.Labels["alertname"], a.Annotations["summary"]))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pages = append(p.pages, strings.Join(alerts, "; "))
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *pager) received() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.pages)
}

// awaitPages waits for as many notifications as are wanted, and fails unless they are all that ever came.
func (s *stack) awaitPages(want ...string) {
	s.Helper()
	s.await(func() error {
		if got := s.pager.received(); len(got) < len(want) {
			return fmt.Errorf("notifications: got %q, want %q", got, want)
		}
		return nil
	})
	if got := s.pager.received(); !slices.Equal(got, want) {
		s.Fatalf("notifications: got %q, want %q", got, want)
	}
}
