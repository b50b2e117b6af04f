package probe

/*
#cgo CFLAGS: -I${SRCDIR}/../internal/transport
#include "loop.h"
*/
import "C"

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// runner is the one goroutine that posts and polls for a port, as initiator
// and as responder. Others hand it work and never wait for a timed loop.
type runner struct {
	endpoint transport.Endpoint
	info     transport.Info
	broken   func(error)
	stopped  chan struct{}

	// Only the goroutine touches these.
	scheduler *C.struct_rp_scheduler
	conns     map[*C.struct_rp_link]*conn
	taken     []request // swapped with the inbox, so that neither is allocated again

	mu     sync.Mutex
	inbox  []request // at most a few for each link
	closed bool      // the inbox takes no more
}

// request is a job to start, or else a function to call.
type request struct {
	job  Job
	call func()
}

// pauseWhenBroken keeps a runner whose endpoint has failed from spinning until it is closed.
const pauseWhenBroken = 10 * time.Millisecond

// newRunner starts a runner on an endpoint that outlives it. It calls broken,
// perhaps often, if the endpoint fails.
func newRunner(endpoint transport.Endpoint, broken func(error)) (*runner, error) {
	info := endpoint.Info()
	scheduler := C.rp_scheduler_new((*C.struct_rp_endpoint)(endpoint.Handle()), C.bool(info.NeedsPolling))
	if scheduler == nil {
		return nil, transport.ErrNoResources.Because("no memory for a rail")
	}
	r := &runner{
		endpoint: endpoint, info: info, broken: broken, stopped: make(chan struct{}),
		scheduler: scheduler, conns: map[*C.struct_rp_link]*conn{},
	}
	go r.loop()
	return r, nil
}

// Start begins a run of each of the jobs, whose links must be this port's, and
// returns at once. It wakes the port once, and a run that succeeds allocates nothing.
// A closed port fails the jobs on the caller's goroutine.
func (p *Port) Start(jobs ...Job) {
	r := p.runner
	for _, job := range jobs {
		if job.Link == nil || job.Done == nil { // on the runner's goroutine nobody could recover
			panic("probe: a Job needs both Link and Done")
		}
	}
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		for _, job := range jobs {
			job.Link.conn.refuse(job.Done, errLinkClosed)
		}
		return
	}
	defer r.mu.Unlock()
	for _, job := range jobs {
		r.inbox = append(r.inbox, request{job: job})
	}
	r.wake()
}

// call runs f on the runner's goroutine and waits for it. The loops return to Go
// within a millisecond. It returns false if the runner is closed.
func (r *runner) call(f func()) bool {
	done := make(chan struct{})
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return false
	}
	r.inbox = append(r.inbox, request{call: func() { f(); close(done) }})
	r.wake()
	r.mu.Unlock()
	<-done
	return true
}

// wake needs r.mu, which orders it against the inbox being emptied.
func (r *runner) wake() {
	C.rp_scheduler_interrupt(r.scheduler, true)
	r.endpoint.Wake()
}

// close stops the runner, whose links must be closed first.
func (r *runner) close() {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		r.wake()
	}
	r.mu.Unlock()
	<-r.stopped
}

func (r *runner) loop() {
	defer close(r.stopped)
	defer func() { C.rp_scheduler_free(r.scheduler) }()
	for r.serve() {
		pause := time.Duration(C.rp_scheduler_advance(r.scheduler))
		r.report()
		if err := r.sleep(pause); err != nil {
			r.broken(err)
			time.Sleep(pauseWhenBroken)
		}
	}
}

// serve serves the inbox, and reports whether more can come.
func (r *runner) serve() bool {
	r.mu.Lock()
	open := !r.closed
	r.inbox, r.taken = r.taken[:0], r.inbox
	if len(r.taken) > 0 {
		C.rp_scheduler_interrupt(r.scheduler, false)
	}
	r.mu.Unlock()

	for _, request := range r.taken {
		if request.call != nil {
			request.call()
		} else {
			r.startJob(request.job)
		}
	}
	clear(r.taken)
	return open
}

func (r *runner) startJob(job Job) {
	switch c := job.Link.conn; {
	case c.port.runner != r:
		c.refuse(job.Done, Errorf(Unsupported, "the link belongs to another port; call Start on that one"))
	case c.spec.Kind != Latency:
		c.refuse(job.Done, errNotLatency)
	default:
		c.start(job.Done)
	}
}

// report hands over the results of the runs that have finished.
func (r *runner) report() {
	for r.scheduler.links[C.RP_FINISHED].first != nil {
		r.conns[C.rp_scheduler_take_finished(r.scheduler)].finish()
	}
}

func (r *runner) sleep(pause time.Duration) error {
	switch {
	case r.scheduler.error != 0:
		return fmt.Errorf("poll for completions: %w", syscall.Errno(r.scheduler.error))
	case pause == 0:
		return nil
	case pause < 0:
		return r.endpoint.Wait(time.Time{})
	default:
		return r.endpoint.Wait(time.Now().Add(pause))
	}
}
