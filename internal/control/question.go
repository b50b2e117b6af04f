package control

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// ReportQuestion asks for a node's report. Its window is in seconds before now,
// so that the two clocks need not agree; without one it is for the present.
type ReportQuestion struct {
	Since float64 `json:"since,omitempty"`
	Until float64 `json:"until,omitempty"`
	// Most is how many episodes the asker has room for; 0 leaves that to the node.
	Most int `json:"most,omitempty"`
}

// AskReport makes the question for a window.
func AskReport(window api.Window, now time.Time, most int) Request {
	if window.IsZero() {
		return Request{Report: &ReportQuestion{Most: most}}
	}
	since := max(now.Sub(window.Since).Seconds(), 1)
	return Request{Report: &ReportQuestion{Since: since, Until: now.Sub(window.Until).Seconds(), Most: most}}
}

// Window is the question's, by the clock of the node that is asked.
func (q ReportQuestion) Window(now time.Time) api.Window {
	if q.Since <= 0 {
		return api.Window{}
	}
	before := func(seconds float64) time.Time {
		return now.Round(0).Add(-time.Duration(min(max(seconds, 0), 2*api.Kept.Seconds()) * float64(time.Second)))
	}
	return api.Window{Since: before(q.Since), Until: before(q.Until)}
}

// PairQuestion asks for a node's links to one peer.
type PairQuestion struct {
	Peer string `json:"peer"`
}

// Recheck says that a link on the responder's rail has changed or stalls. It asks for the
// other links of that kind on that rail to run soon, or for latency links to run a burst.
type Recheck struct {
	Rail string     `json:"rail"`
	Kind probe.Kind `json:"kind"`
}

// CallOnce serves a session for one call, whose reply may be a large one, and closes it.
func (s *Session) CallOnce(ctx context.Context, request Request) (Reply, error) {
	s.readLimit = maxAnswer
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = s.Serve(ctx, func(context.Context, Request) Reply { return Unhandled() }) // Call reports how it ended
	}()
	defer func() {
		s.Close()
		<-served
	}()
	return s.Call(ctx, request)
}
