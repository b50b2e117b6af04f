package rc

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const listenBacklog = 1024

// listener accepts the rdma_cm connections, to one address, that present a ticket.
type listener struct {
	channel *cm.Channel
	id      *cm.ID
	tickets transport.Tickets[*pairs]
	cleanup transport.Cleanup

	// mu is held while an event is handled, so pairs that have been removed
	// are not touched again.
	mu       sync.Mutex
	accepted map[*cm.ID]bool
	err      error
}

func newListener(address netip.AddrPort) (*listener, error) {
	l := &listener{accepted: map[*cm.ID]bool{}}
	if err := l.listen(address); err != nil {
		advice := ""
		if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EADDRNOTAVAIL) {
			advice = "; stop what `rdma resource show cm_id` shows there, or change control.cm_port"
		}
		return nil, errors.Join(fmt.Errorf("listen for rdma_cm on %v: %w%s", address, err, advice), l.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { l.serve(ctx) })
	l.cleanup.AddFunc(func() {
		cancel()
		serving.Wait()
	})
	return l, nil
}

func (l *listener) listen(address netip.AddrPort) (err error) {
	if l.channel, err = cm.NewChannel(); err != nil {
		return err
	}
	l.cleanup.Add(l.channel.Close)
	if l.id, err = l.channel.NewID(); err != nil {
		return err
	}
	l.cleanup.Add(l.id.Close)
	if err := l.id.Bind(address); err != nil {
		return err
	}
	return l.id.Listen(listenBacklog)
}

func (l *listener) serve(ctx context.Context) {
	for {
		event, err := l.channel.Next(ctx)
		l.mu.Lock()
		if err == nil {
			err = l.handle(event)
		}
		l.err = err
		l.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// handle fails only if the listener itself is lost. What goes wrong with one
// connection is for its initiator to see and report.
func (l *listener) handle(event cm.Event) error {
	switch {
	case event.ID == l.id:
		return unexpected(event)
	case event.Type == cm.ConnectRequest:
		l.answer(event)
	case event.Type == cm.Disconnected && l.accepted[event.ID]:
		_ = event.ID.Disconnect()
	}
	return nil
}

func (l *listener) answer(request cm.Event) {
	p, lane, expected := l.tickets.Redeem(request.PrivateData)
	if !expected {
		_ = request.ID.Reject()
		_ = request.ID.Close()
		return
	}
	p.ids[lane] = request.ID
	l.accepted[request.ID] = true
	if p.accept(lane) != nil {
		_ = request.ID.Reject()
	}
}

// remove makes the listener forget p and its IDs, so that their owner can close them.
func (l *listener) remove(p *pairs) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tickets.Revoke(p.own.Token)
	for _, id := range p.ids {
		delete(l.accepted, id)
	}
}

func (l *listener) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return fmt.Errorf("the rdma_cm listener stopped: %w", l.err)
	}
	return nil
}

func (l *listener) Close() error { return l.cleanup.Close() }
