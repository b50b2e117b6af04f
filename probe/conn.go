package probe

// #include "loop.h"
import "C"

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// conn is one end of a link: the transport's connection, and the state of the
// timed loop that drives it.
type conn struct {
	port      *Port
	transport transport.Conn
	spec      Spec
	role      role
	warmUps   int // the loop takes them as samples, and the result leaves them out

	// mu keeps Close from freeing the loop's state and the buffers while they are read.
	mu     sync.Mutex
	closed bool
	// sendsDue counts the messages that the other end has reported as sent, on a link that verifies sends.
	sendsDue uint64

	// Only the runner's goroutine changes these.
	state      *C.struct_rp_link
	done       func(*Result) // nil between runs
	classifier classifier
	result     Result
}

var errLinkClosed = Errorf(Disconnected, "the link was closed")

// newConn makes one end of a link. A responder's end answers from then on.
func (p *Port) newConn(ctx context.Context, spec Spec, role role, route transport.Route) (*conn, error) {
	info := p.runner.info
	if spec.Wait == WaitEvent && info.Polled {
		return nil, Errorf(Unsupported,
			"this rail has no event to wait for, so wait: event would time its polling; use auto or poll")
	}
	made, err := p.endpoint.NewConn(ctx, spec.connection(role, route, info))
	if err != nil {
		return nil, err
	}
	c := &conn{port: p, transport: made, spec: spec, role: role}
	c.classifier.spec = &c.spec
	if role == initiator {
		c.warmUps = spec.warmUps(info)
		spec.Samples += c.warmUps
	}
	p.owned.Store(c, nil)
	plan := spec.plan(role, made.Granted(), info)
	p.runner.call(func() { err = c.attach(&plan) })
	if err != nil {
		_ = c.Close() // the first error is the one to report
		return nil, err
	}
	return c, nil
}

func (c *conn) attach(plan *C.struct_rp_plan) error {
	runner := c.port.runner
	c.state = C.rp_link_attach(runner.scheduler, (*C.struct_rp_conn)(c.transport.Handle()), plan)
	if c.state == nil {
		return Errorf(NoResources, "no memory for %d samples", c.spec.Samples)
	}
	runner.conns[c.state] = c
	if c.state.unusable {
		return fmt.Errorf("post receives: %w", syscall.Errno(c.state.error))
	}
	return nil
}

// begin starts a run and returns a function that waits for its result. If that
// function's context ends first, the result is what was measured until then.
//
// The run has started when begin returns, so a responder that begins before it
// admits a transfer cannot miss the initiator's first message.
func (c *conn) begin() func(context.Context) Result {
	results := make(chan Result, 1)
	done := func(result *Result) { results <- result.clone() }
	if !c.port.runner.call(func() { c.start(done) }) {
		c.refuse(done, errLinkClosed)
	}
	return func(ctx context.Context) Result {
		select {
		case result := <-results:
			return result
		case <-ctx.Done():
			c.port.runner.call(c.stop)
			return <-results
		}
	}
}

// keepPolling keeps the port from sleeping during a transfer, where software
// moves the messages. It lasts until a call with false, or until the transfer is overdue.
func (c *conn) keepPolling(on bool) {
	runner := c.port.runner
	if !runner.info.NeedsPolling {
		return
	}
	var duration time.Duration
	if on {
		duration = c.spec.MaxDuration + c.spec.Timeout
	}
	runner.call(func() { C.rp_scheduler_keep_polling(runner.scheduler, C.uint64_t(duration)) })
}

// Progress is how many samples or messages of the current run are done.
func (l *Link) Progress() int64 {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0
	}
	return max(0, int64(C.rp_link_progress(c.state))-int64(c.warmUps))
}

// Close ends any run and frees the connection.
func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	defer c.port.owned.Delete(c)
	c.port.runner.call(c.detach)
	return c.transport.Close()
}

// The methods below run on the runner's goroutine.

func (c *conn) detach() {
	if c.state == nil {
		return
	}
	c.stop()
	delete(c.port.runner.conns, c.state)
	C.rp_link_detach(c.port.runner.scheduler, c.state)
	c.state = nil
}

func (c *conn) refuse(done func(*Result), cause error) {
	result := Failed(c.spec, cause)
	done(&result)
}

func (c *conn) start(done func(*Result)) {
	switch {
	case c.state == nil:
		c.refuse(done, errLinkClosed)
	case c.done != nil:
		c.refuse(done, Errorf(Busy, "the link is already running"))
	default:
		c.done = done
		C.rp_link_start(c.port.runner.scheduler, c.state, C.uint64_t(c.classifier.slowAfter()))
	}
}

func (c *conn) stop() {
	if c.state != nil {
		C.rp_link_stop(c.port.runner.scheduler, c.state)
		c.port.runner.report()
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

// finish turns the loop's raw figures into a Result. It reuses the last result's slices.
func (c *conn) finish() {
	run, result := c.state, &c.result
	*result = Result{Samples: result.Samples[:0], HostDelays: result.HostDelays[:0], Withheld: result.Withheld[:0]}
	if c.spec.Kind == Latency {
		first := min(c.warmUps, int(run.done))
		roundTrips, notPolling := durations(run.samples, run.done), durations(run.not_polling, run.done)
		c.classifier.addSamples(result, roundTrips[first:], notPolling[first:])
	} else {
		bytes := int64(run.done) * int64(c.spec.Size)
		atLineRate := wireTime(bytes, c.port.runner.info)
		addTransfer(result, bytes, time.Duration(run.duration), time.Duration(run.starved), atLineRate)
	}
	if run.failed {
		detail := C.GoString(run.detail)
		if run.error != 0 {
			detail += ": " + syscall.Errno(run.error).Error()
		}
		result.fail(c.spec, Errorf(statusReasons[run.status], "%s", detail))
	}
	done := c.done
	c.done = nil
	done(result)
}

func durations(first *C.int64_t, count C.uint64_t) []time.Duration {
	return unsafe.Slice((*time.Duration)(unsafe.Pointer(first)), count)
}
