package lab

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

const (
	// answerTimeout bounds every wait on the agent except that for a job's end.
	answerTimeout = 2 * time.Minute
	maxJobOutput  = 16 << 20 // bytes
)

var (
	errGuestStopped = errors.New("the guest has stopped")
	errNoAnswer     = fmt.Errorf("no answer from the guest in %v", answerTimeout)
)

// agentClient is the host's side of the conversation with one guest's agent.
type agentClient struct {
	port     io.ReadWriteCloser
	requests chan wire.Request
	ready    chan struct{} // closed when the guest has booted
	broken   chan struct{} // closed when no more events will come
	loops    sync.WaitGroup

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]*call
}

// call is a request and what has come back so far.
type call struct {
	id      uint64
	output  tailBuffer
	started chan struct{}
	pid     int // valid after started
	done    chan struct{}
	result  wire.Event // valid after done
}

// newAgentClient takes ownership of port.
func newAgentClient(port io.ReadWriteCloser) *agentClient {
	a := &agentClient{
		port:     port,
		requests: make(chan wire.Request),
		ready:    make(chan struct{}),
		broken:   make(chan struct{}),
		pending:  map[uint64]*call{},
	}
	a.loops.Go(a.readEvents)
	a.loops.Go(a.writeRequests)
	return a
}

func (a *agentClient) close() {
	a.port.Close()
	a.loops.Wait()
}

// writeRequests does the writing so that callers can give up on a stuck guest.
func (a *agentClient) writeRequests() {
	encoder := gob.NewEncoder(a.port)
	for {
		select {
		case <-a.broken:
			return
		case request := <-a.requests:
			if encoder.Encode(request) != nil {
				a.port.Close() // ends readEvents, which tells the callers
				return
			}
		}
	}
}

func (a *agentClient) readEvents() {
	defer close(a.broken)
	decoder := gob.NewDecoder(a.port)
	for {
		var event wire.Event
		if decoder.Decode(&event) != nil {
			return
		}
		a.deliver(event)
	}
}

func (a *agentClient) deliver(event wire.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.pending[event.ID]
	switch event.Kind {
	case wire.Ready:
		close(a.ready)
	case wire.Started:
		c.pid = event.PID
		close(c.started)
	case wire.Output:
		_, _ = c.output.Write(event.Data)
	case wire.Done:
		delete(a.pending, event.ID)
		c.result = event
		close(c.done)
	}
}

// send queues a request. If it fails, the guest never sees the request.
func (a *agentClient) send(ctx context.Context, request wire.Request) (*call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c := &call{output: tailBuffer{limit: maxJobOutput}, started: make(chan struct{}), done: make(chan struct{})}
	a.mu.Lock()
	a.lastID++
	c.id, request.ID = a.lastID, a.lastID
	a.pending[c.id] = c
	a.mu.Unlock()

	var err error
	select {
	case a.requests <- request:
		return c, nil
	case <-a.broken:
		err = errGuestStopped
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	a.mu.Lock()
	delete(a.pending, c.id)
	a.mu.Unlock()
	return nil, err
}

// wait returns nil once c is done and the agent could carry it out.
func (a *agentClient) wait(ctx context.Context, c *call) error {
	select {
	case <-c.done:
	case <-a.broken:
	case <-ctx.Done():
	}
	switch {
	case !isClosed(c.done) && ctx.Err() != nil:
		return context.Cause(ctx)
	case !isClosed(c.done):
		return errGuestStopped
	case c.result.JobGone:
		return os.ErrProcessDone
	case c.result.Error != "":
		return errors.New(c.result.Error)
	}
	return nil
}

// do carries out a request that starts no job.
func (a *agentClient) do(ctx context.Context, request wire.Request) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errNoAnswer)
	defer cancel()
	c, err := a.send(ctx, request)
	if err != nil {
		return err
	}
	return a.wait(ctx, c)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
