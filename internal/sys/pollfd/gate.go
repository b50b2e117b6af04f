package pollfd

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Gate waits for a descriptor that is mostly polled by other means. Go's poller
// watches it only during a Wait, since waking the poller for each message would
// add microseconds to a round trip.
type Gate struct {
	*FD
	epoll, watched int
}

// NewGate watches fd, which the caller still owns.
func NewGate(fd int, name string) (*Gate, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	g := &Gate{epoll: epoll, watched: fd}
	if err = g.set(unix.EPOLL_CTL_ADD, 0); err == nil {
		g.FD, err = Watch(epoll, name)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch %s: %w", name, err), unix.Close(epoll))
	}
	return g, nil
}

func (g *Gate) set(operation int, events uint32) error {
	return unix.EpollCtl(g.epoll, operation, g.watched, &unix.EpollEvent{Events: events})
}

// Wait returns once the descriptor is readable, at the deadline (zero is none),
// or on an Interrupt.
func (g *Gate) Wait(deadline time.Time) error {
	if err := g.set(unix.EPOLL_CTL_MOD, unix.EPOLLIN); err != nil {
		return err
	}
	if err := g.FD.Wait(deadline, hasEvent); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return g.set(unix.EPOLL_CTL_MOD, 0)
}

func hasEvent(epoll uintptr) bool {
	var event [1]unix.EpollEvent
	count, err := unix.EpollWait(int(epoll), event[:], 0)
	return count > 0 || err != nil
}

// Close stops watching.
func (g *Gate) Close() error { return errors.Join(g.FD.Close(), unix.Close(g.epoll)) }
