package web

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// slowFailure is how long a failure must take to be worth sharing. A quicker one is tried again.
const slowFailure = 500 * time.Millisecond

// nodeAnswer is a node's report, or why it gave none.
type nodeAnswer struct {
	asked   time.Time
	report  *api.Report
	silence *api.Silence
	// silentToAll is set if the node would have timed out on any other question too.
	silentToAll bool
}

func askForReport(ctx context.Context, node Node, peer config.Peer, window api.Window, episodes int) nodeAnswer {
	asked := time.Now()
	reply, err := node.Ask(ctx, peer, control.AskReport(window, asked, episodes))
	answer := nodeAnswer{asked: asked}
	damage := reply.Report.Check()
	switch {
	case damage != nil:
		answer.silence = &api.Silence{Reason: probe.Unsupported, Detail: "its report is damaged: " + damage.Error()}
	case reply.Report != nil:
		reply.Report.Trim(episodes)
		reply.Report.Align(asked.Round(0), time.Now().Round(0))
		answer.report = reply.Report
	case hasEnded(ctx):
		const detail = "the gathering ran out of time; narrow it with --nodes"
		answer.silence = &api.Silence{Reason: probe.Busy, Detail: detail}
	case err != nil:
		accepted := errors.Is(err, control.ErrSilent)
		answer.silence = &api.Silence{Reason: probe.ReasonOf(err), Detail: err.Error(), Accepted: accepted}
		answer.silence.Blocked = errors.Is(err, control.ErrBlocked)
		if answer.silence.Reason == probe.NoControl && time.Since(asked) >= slowFailure {
			// A node that took the question may only be slow to read that window.
			answer.silentToAll = window.IsZero() || failedToConnect(err) ||
				askForReport(ctx, node, peer, api.Window{}, 1).silentToAll
		}
	default:
		answer.silence = &api.Silence{Reason: probe.Unsupported, Detail: "its answer held no report"}
	}
	return answer
}

// failedToConnect reports whether an error came before the question was sent.
func failedToConnect(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofNetwork || errors.Is(err, control.ErrSilent)
}

// hasEnded looks at the clock too, since a socket may time out just before its context does.
func hasEnded(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && !time.Now().Before(deadline)
}
