//go:build lab && long

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A pager receives Alertmanager's notifications.
type pager struct {
	url   string
	mu    sync.Mutex
	pages []page
}

// A page has the status and summary of a notification's alerts as one line.
type page struct {
	line, key string
	at        time.Time
}

func (p page) String() string { return p.at.Format(time.TimeOnly) + " " + p.line }

func startPager(t *testing.T) *pager {
	p := &pager{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notification struct {
			GroupKey string
			Alerts   []struct {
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
		p.pages = append(p.pages, page{strings.Join(alerts, "; "), notification.GroupKey, time.Now()})
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *pager) received() []page {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.pages)
}

// awaitPages waits for as many more notifications as are wanted, and fails unless they are all that came
// since the last call. They may come in any order, and are returned in that of want.
func (s *stack) awaitPages(want ...string) (pages []page) {
	s.Helper()
	var got []page
	s.await(func() error {
		if got = s.pager.received()[s.pagesSeen:]; len(got) < len(want) {
			return fmt.Errorf("notifications: got %v, want %q", got, want)
		}
		return nil
	})
	s.pagesSeen += len(got)
	for _, line := range want {
		if i := slices.IndexFunc(got, func(p page) bool { return p.line == line }); i >= 0 {
			pages = append(pages, got[i])
		}
	}
	if len(pages) != len(got) || len(pages) != len(want) {
		s.Fatalf("notifications: got %v, want %q", got, want)
	}
	return pages
}
