package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// runningTimeout is what a node that has just lost power adds to a question.
const runningTimeout = 500 * time.Millisecond

// daemonSessions are those of other nodes' daemons, by node.
func (r *responder) daemonSessions() map[string]*control.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	sessions := map[string]*control.Session{}
	for _, c := range r.clients {
		if c.session != nil && !c.oneOff && !c.misnamed && c.peer != r.name {
			sessions[c.peer] = c.session
		}
	}
	return sessions
}

// steadyCallers names the nodes whose daemons are seen to run, since they keep a connection to this one.
func (r *responder) steadyCallers() (names []string) {
	for name, session := range r.daemonSessions() {
		if session.IsSteady() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// answersSince reports whether a node's daemon answers now, on a connection that it had made by a time.
func (r *responder) answersSince(ctx context.Context, node string, connected time.Time) bool {
	session := r.daemonSessions()[node]
	if session == nil || session.Began().After(connected) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, runningTimeout)
	defer cancel()
	_, err := session.Call(ctx, control.Request{Running: &struct{}{}})
	return err == nil || probe.ReasonOf(err) == probe.Unsupported // the first release does not know the request
}
