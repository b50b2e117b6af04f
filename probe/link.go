package probe

// #include "loop.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Link is one end of a latency or bandwidth probe's persistent connection.
// After a failed or interrupted run it can only be closed.
type Link struct {
	runner *Runner
	conn   transport.Conn
	spec   Spec
	role   Role
	closed sync.Once

	// Only the Runner's goroutine touches these.
	run    *C.struct_rp_run
	done   func(*Result)
	judge  judge
	result Result
}

// Open makes one end of a link. A responder answers from then on.
func (r *Runner) Open(ctx context.Context, spec Spec, role Role, route transport.Route) (*Link, error) {
	if spec.Wait == WaitEvent && r.info.Polled {
		return nil, transport.ErrUnsupported.Because("this rail has no event to wait for, so wait: event would time its polling; use auto or poll")
	}
	conn, err := r.endpoint.NewConn(ctx, spec.connection(role, route, r.info))
	if err != nil {
		return nil, err
	}
	l := &Link{runner: r, conn: conn, spec: spec, role: role, judge: newJudge(spec)}
	plan := spec.plan(role, conn.Granted(), r.info)
	err = errRunnerClosed
	r.call(func() { err = l.attach(&plan) })
	if err != nil {
		_ = l.Close() // the first error is the one to report
		return nil, err
	}
	return l, nil
}

var errRunnerClosed = errors.New("the rail was closed")

func (l *Link) attach(plan *C.struct_rp_plan) error {
	if l.run = C.rp_run_attach(l.runner.rail, (*C.struct_rp_conn)(l.conn.Handle()), plan); l.run == nil {
		return transport.ErrNoResources.Because("no memory for %d samples", l.spec.Samples)
	}
	l.runner.links[l.run] = l
	if l.run.spent {
		return fmt.Errorf("post receives: %w", syscall.Errno(l.run.error))
	}
	return nil
}

// Address is what the other end's Connect needs.
func (l *Link) Address() []byte { return l.conn.Address() }

// Connect joins the link to its other end. The responder calls it first.
func (l *Link) Connect(ctx context.Context, peer []byte) error { return l.conn.Connect(ctx, peer) }

// Granted is what the transport made of the link's settings.
func (l *Link) Granted() transport.Granted { return l.conn.Granted() }

// Begin starts a run and returns a function that waits for its result. If ctx
// ends first, the result is what was measured until then.
//
// The run has started when Begin returns, so a responder that begins before it
// admits a transfer cannot miss the opener. Do not call it from a Done.
func (l *Link) Begin() func(ctx context.Context) *Result {
	results := make(chan *Result, 1)
	done := func(result *Result) { results <- result }
	if !l.runner.call(func() { l.start(done) }) {
		l.refuse(done)
	}
	return func(ctx context.Context) *Result {
		select {
		case result := <-results:
			return result
		case <-ctx.Done():
			l.runner.call(l.stop)
			return <-results
		}
	}
}

// Attend keeps the rail polling for a transfer, where its transport needs that,
// until it is called with false or the transfer is overdue.
func (l *Link) Attend(begins bool) {
	if !l.runner.info.Attended {
		return
	}
	var duration time.Duration
	if begins {
		duration = l.spec.MaxDuration + l.spec.Timeout
	}
	l.runner.call(func() { C.rp_rail_attend(l.runner.rail, C.uint64_t(duration)) })
}

// Progress is how many samples or messages of the current run are done. It
// must not be called beside Close.
func (l *Link) Progress() int64 { return int64(C.rp_run_progress(l.run)) }

// Close ends any run, whose Done is called, and frees the connection. It
// blocks, and must not be called from a Done. A second call does nothing.
func (l *Link) Close() (err error) {
	l.closed.Do(func() {
		l.runner.call(l.detach)
		err = l.conn.Close()
	})
	return err
}

func (l *Link) detach() {
	if l.run != nil {
		l.stop()
		delete(l.runner.links, l.run)
		C.rp_run_detach(l.runner.rail, l.run)
		l.run = nil
	}
}

func (l *Link) refuse(done func(*Result)) {
	result := Failed(l.spec, Disconnected, "the link was closed")
	done(&result)
}

func (l *Link) start(done func(*Result)) {
	if l.run == nil {
		l.refuse(done)
		return
	}
	l.done = done
	C.rp_run_start(l.runner.rail, l.run, C.uint64_t(l.judge.patience()))
}

func (l *Link) stop() {
	if l.run != nil {
		C.rp_run_stop(l.runner.rail, l.run)
		l.runner.report()
	}
}

var statusReasons = map[C.enum_rp_status]Reason{
	C.RP_RETRY_EXCEEDED:     RetryExceeded,
	C.RP_RNR_RETRY_EXCEEDED: RNRRetryExceeded,
	C.RP_REMOTE_ACCESS:      RemoteAccess,
	C.RP_REMOTE_ERROR:       RemoteError,
	C.RP_LOCAL_ERROR:        LocalError,
	C.RP_DISCONNECTED:       Disconnected,
	C.RP_TIMEOUT:            Timeout,
	C.RP_NO_REPLY:           NoReply,
	C.RP_CORRUPT:            Corrupt,
}

func (l *Link) finish() {
	run, result := l.run, &l.result
	*result = Result{Samples: result.Samples[:0], HostDelays: result.HostDelays[:0], Withheld: result.Withheld[:0]}
	if l.spec.Kind == Latency {
		l.judge.samples(result, durations(run.samples, run.done), durations(run.unwatched, run.done))
	} else {
		judgeTransfer(result, int64(run.done)*int64(l.spec.Size), time.Duration(run.duration), time.Duration(run.starved))
	}

	if run.failed {
		detail := C.GoString(run.detail)
		if run.error != 0 {
			detail += ": " + syscall.Errno(run.error).Error()
		}
		result.fail(l.spec, statusReasons[run.status], detail)
	}
	l.done(result)
}

func durations(first *C.int64_t, count C.uint64_t) []time.Duration {
	return unsafe.Slice((*time.Duration)(unsafe.Pointer(first)), count)
}
