package rc

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func TestANeighbourThatDidNotResolveStaysOutOfTheQueueUntilItDoes(t *testing.T) {
	n, remote, queued := newNeighbours(), netip.MustParseAddr("192.0.2.2"), 0
	queue := func(move func() error) error { queued++; return move() }
	silent := func() error { return transport.ErrUnreachable }
	answers := func() error { return nil }

	_ = n.connect(remote, queue, silent)
	err := n.connect(remote, queue, func() error {
		if second := n.connect(remote, queue, answers); !errors.Is(second, transport.ErrUnreachable) {
			t.Errorf("a second try at the same time gave %v", second)
		}
		return nil
	})
	if err != nil || queued != 1 {
		t.Errorf("the retry gave %v, and %d calls were queued", err, queued)
	}
	if err := n.connect(remote, queue, answers); err != nil || queued != 2 {
		t.Errorf("once it had answered it gave %v, and %d calls were queued", err, queued)
	}
}
