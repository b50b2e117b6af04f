//go:build rdma

// These tests need RDMA_ADDRESS to be an IP address of an InfiniBand or RoCE
// interface of this host. Soft-RoCE will do.

package cm_test

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/cm"
)

func Example_onADevice() {
	Example()
	// Output:
	// the server got "hello"
	// the client got "welcome"
}

func localPort(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(must(netip.ParseAddr(os.Getenv("RDMA_ADDRESS"))), port)
}

// newID returns an ID on a channel of its own.
func newID(t *testing.T) (*cm.Channel, *cm.ID) {
	channel := must(cm.NewChannel())
	id := must(channel.NewID())
	t.Cleanup(func() { check(errors.Join(id.Close(), channel.Close())) })
	return channel, id
}

// request asks for a connection for a queue pair that does not exist.
func request(t *testing.T, to netip.AddrPort) *cm.Channel {
	channel, id := newID(t)
	check(id.ResolveAddress(to.Addr(), to, 5*time.Second))
	await(channel, cm.AddressResolved)
	check(id.ResolveRoute(5 * time.Second))
	await(channel, cm.RouteResolved)
	check(id.Connect(cm.Params{QueuePair: 1000}))
	return channel
}

func TestARejectionSaysWhetherAnythingListens(t *testing.T) {
	address := localPort(7472)
	if got := await(request(t, address), cm.Rejected).String(); got != "REJECTED (nothing listens on that port)" {
		t.Errorf("without a listener, got %s", got)
	}

	serverEvents, listener := newID(t)
	check(listener.Bind(address))
	check(listener.Listen(1))
	clientEvents := request(t, address)
	server := await(serverEvents, cm.ConnectRequest).ID
	defer server.Close()
	check(server.Reject())
	if got := await(clientEvents, cm.Rejected).String(); got != "REJECTED (the listener refused it)" {
		t.Errorf("with a listener, got %s", got)
	}
}

func TestAnAddressInUseGivesItsErrno(t *testing.T) {
	_, first := newID(t)
	_, second := newID(t)
	check(first.Bind(localPort(7473)))
	if err := second.Bind(localPort(7473)); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
}

func TestNextEndsWithItsContext(t *testing.T) {
	channel, _ := newID(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := channel.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAChannelStaysOpenWhileItHasAnID(t *testing.T) {
	channel, id := newID(t)
	if err := channel.Close(); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("got %v", err)
	}
	check(id.Bind(localPort(0)))
}

func TestClosingFromTwoGoroutinesEndsAWaitAndLaterCallsFail(t *testing.T) {
	channel, id := newID(t)
	var all sync.WaitGroup
	var waited error
	all.Go(func() { _, waited = channel.Next(t.Context()) })
	for range 2 {
		all.Go(func() { check(errors.Join(id.Close(), channel.Close())) })
	}
	all.Wait()
	_, made := channel.NewID()
	for call, err := range map[string]error{"Next": waited, "NewID": made, "Listen": id.Listen(1)} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s gave %v", call, err)
		}
	}
}
