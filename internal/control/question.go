package control

import (
	"cmp"
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Ago is a window in seconds before now, so that two clocks need not agree. The zero Ago is the present.
type Ago struct {
	Since float64 `json:"since,omitempty"`
	Until float64 `json:"until,omitempty"`
}

func agoOf(window api.Window, now time.Time) Ago {
	if window.IsZero() {
		return Ago{}
	}
	return Ago{Since: max(now.Sub(window.Since).Seconds(), 1), Until: now.Sub(cmp.Or(window.Until, now)).Seconds()}
}

// longestAgo, in seconds, keeps a duration from overflowing.
const longestAgo = 100 * 365 * 24 * 60 * 60

// Window is the question's, by the clock of the node that is asked.
func (a Ago) Window(now time.Time) api.Window {
	if a.Since <= 0 {
		return api.Window{}
	}
	before := func(seconds float64) time.Time {
		return now.Round(0).Add(-time.Duration(min(max(seconds, 0), longestAgo) * float64(time.Second)))
	}
	return api.Window{Since: before(a.Since), Until: before(a.Until)}
}

// ReportQuestion asks for a node's report.
type ReportQuestion struct {
	Ago
	// Most is how many episodes the asker has room for; 0 leaves that to the node.
	Most int `json:"most,omitempty"`
}

// AskReport makes the question for a window.
func AskReport(window api.Window, now time.Time, most int) Request {
	return Request{Report: &ReportQuestion{Ago: agoOf(window, now), Most: most}}
}

// PairQuestion asks for a node's links to one peer.
type PairQuestion struct {
	Ago
	Peer string `json:"peer"`
}

// AskPair makes the question for a window.
func AskPair(peer string, window api.Window, now time.Time) Request {
	return Request{Pair: &PairQuestion{Ago: agoOf(window, now), Peer: peer}}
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
