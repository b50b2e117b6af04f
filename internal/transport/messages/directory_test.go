package messages

import (
	"errors"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func TestAnEndpointIsConnectedOnceAndNeverTakenForItsSuccessor(t *testing.T) {
	d, connects := newDirectory(), uint64(0)
	connect := func() (uint64, error) { connects++; return connects, nil }
	old := Identity{[]byte("a"), transport.NewToken()}
	for range 2 {
		if peer, err := d.Acquire(t.Context(), &Conn{}, old, connect); peer != 1 || err != nil || d.outdated() != nil {
			t.Fatalf("got %d, %v, %v", peer, err, d.outdated())
		}
	}
	_, err := d.Acquire(t.Context(), &Conn{}, Identity{old.Name, transport.NewToken()}, connect)
	if !errors.Is(err, errNameReused) || !errors.Is(d.outdated(), transport.ErrOutdated) {
		t.Errorf("got %v, %v", err, d.outdated())
	}
}

func TestOnlyEndpointsWithoutLinksCountTowardsOpeningARailAgain(t *testing.T) {
	d, links := newDirectory(), make([]Conn, maxUnusedPeers)
	for i := range links {
		connect := func() (uint64, error) { return 0, nil }
		testkit.Must(d.Acquire(t.Context(), &links[i], Identity{Name: []byte{byte(i)}}, connect))
	}
	for i := range links {
		if err := errors.Join(d.outdated(), links[i].Resources.Close()); err != nil {
			t.Fatalf("after %d have gone: %v", i, err)
		}
	}
	if !errors.Is(d.outdated(), transport.ErrOutdated) {
		t.Error("it goes on")
	}
}
