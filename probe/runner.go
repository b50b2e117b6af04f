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

// Runner is the one goroutine that posts and polls for a rail, as initiator
// and as responder. Others hand it work and never wait for a timed loop.
type Runner struct {
	endpoint transport.Endpoint
	info     transport.Info
	broken   func(error)
	stopped  chan struct{}

	// Only the goroutine touches these.
	rail  *C.struct_rp_rail
	links map[*C.struct_rp_run]*Link

	mu     sync.Mutex
	inbox  []request // at most a few for each link
	closed bool      // the inbox takes no more
}

// request is a job to start, or else a function to call.
type request struct {
	job  Job
	call func()
}

// Job is one run of a link.
type Job struct {
	Link *Link
	// Done is called once, on the Runner's goroutine, which it must not keep
	// long or wait for. The result is valid until the link's next run.
	Done func(*Result)
}

// pauseWhenBroken keeps a Runner whose endpoint has failed from spinning until it is closed.
const pauseWhenBroken = 10 * time.Millisecond

// NewRunner starts a Runner on an endpoint that outlives it. It calls broken,
// perhaps often, if the endpoint fails.
func NewRunner(endpoint transport.Endpoint, broken func(error)) (*Runner, error) {
	info := endpoint.Info()
	rail := C.rp_rail_new((*C.struct_rp_endpoint)(endpoint.Handle()), C.bool(info.Attended))
	if rail == nil {
		return nil, transport.ErrNoResources.Because("no memory for a rail")
	}
	r := &Runner{endpoint: endpoint, info: info, broken: broken, stopped: make(chan struct{}), rail: rail, links: map[*C.struct_rp_run]*Link{}}
	go r.loop()
	return r, nil
}

// Start begins a batch of runs and returns at once. A link runs one job at a time.
// A closed Runner fails the jobs on the caller's goroutine.
func (r *Runner) Start(jobs ...Job) {
	if len(jobs) == 0 {
		return
	}
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		for _, job := range jobs {
			job.Link.refuse(job.Done)
		}
		return
	}
	defer r.mu.Unlock()
	for _, job := range jobs {
		r.inbox = append(r.inbox, request{job: job})
	}
	r.alert()
}

// call runs f on the Runner's goroutine and waits for it. The loops give way
// within a turn, so the wait is short. It returns false if the Runner is closed.
func (r *Runner) call(f func()) bool {
	done := make(chan struct{})
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return false
	}
	r.inbox = append(r.inbox, request{call: func() { f(); close(done) }})
	r.alert()
	r.mu.Unlock()
	<-done
	return true
}

// alert needs r.mu, which orders it against the inbox being emptied.
func (r *Runner) alert() {
	C.rp_rail_want(r.rail, true)
	r.endpoint.Wake()
}

// Close stops the Runner, whose links must be closed first.
func (r *Runner) Close() {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		r.alert()
	}
	r.mu.Unlock()
	<-r.stopped
}

func (r *Runner) loop() {
	defer close(r.stopped)
	defer func() { C.rp_rail_free(r.rail) }()
	var spare []request
	for {
		var last bool
		if spare, last = r.serve(spare); last {
			return
		}
		pause := time.Duration(C.rp_rail_advance(r.rail))
		r.report()
		if err := r.sleep(pause); err != nil {
			r.broken(err)
			time.Sleep(pauseWhenBroken)
		}
	}
}

// serve swaps the inbox for an empty slice, serves it, and returns it emptied.
func (r *Runner) serve(empty []request) (emptied []request, last bool) {
	r.mu.Lock()
	requests, last := r.inbox, r.closed
	r.inbox = empty
	if len(requests) > 0 {
		C.rp_rail_want(r.rail, false)
	}
	r.mu.Unlock()

	for _, request := range requests {
		if request.call != nil {
			request.call()
		} else {
			request.job.Link.start(request.job.Done)
		}
	}
	clear(requests)
	return requests[:0], last
}

func (r *Runner) report() {
	for r.rail.runs[C.RP_FINISHED].first != nil {
		r.links[C.rp_rail_take_finished(r.rail)].finish()
	}
}

func (r *Runner) sleep(pause time.Duration) error {
	switch {
	case r.rail.error != 0:
		return fmt.Errorf("poll for completions: %w", syscall.Errno(r.rail.error))
	case pause == 0:
		return nil
	case pause < 0:
		return r.endpoint.Wait(time.Time{})
	default:
		return r.endpoint.Wait(time.Now().Add(pause))
	}
}
