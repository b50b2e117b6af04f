package tcp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// The data path is tested through the timed loops, in package probe.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	oneLane  = transport.Spec{Route: transport.Route{Local: loopback, Remote: loopback}, Lanes: 1, Size: 1}
)

// occupy listens on a free port, and never accepts.
func occupy(t *testing.T) (net.Listener, transport.Settings) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket, transport.Settings{ControlHost: loopback, CMPort: uint16(socket.Addr().(*net.TCPAddr).Port)}
}

func open(t *testing.T, driver *Driver, settings transport.Settings) transport.Endpoint {
	endpoint, err := driver.Open(settings)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, endpoint.Close()) })
	return endpoint
}

func listening(t *testing.T) transport.Endpoint {
	socket, settings := occupy(t)
	testkit.Check(t, socket.Close())
	return open(t, new(Driver), settings)
}

func TestOnlyAFreshTicketIsAdmitted(t *testing.T) {
	rail := listening(t)
	issue := func() *conn {
		acceptor, err := rail.AcceptSetups(oneLane)
		testkit.Check(t, err)
		return acceptor.(*conn)
	}
	used, revoked := issue(), issue()
	_, err := rail.TimeSetups(t.Context(), oneLane, used.Address())
	testkit.Check(t, err)
	testkit.Check(t, revoked.Close())
	for name, peer := range map[string][]byte{
		"used": used.Address(), "revoked": revoked.Address(), "malformed": []byte("{"),
		"wrong": transport.EncodeAddress(address{used.own.Port, transport.NewToken()}),
	} {
		if _, err := rail.TimeSetups(t.Context(), oneLane, peer); !errors.Is(err, transport.ErrRejected) {
			t.Errorf("a %s ticket gave %v, want a rejection", name, err)
		}
	}
}

func TestSilentListenerIsATimeout(t *testing.T) {
	_, silent := occupy(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	peer := transport.EncodeAddress(address{Port: silent.CMPort})
	_, err := open(t, new(Driver), transport.Settings{}).TimeSetups(ctx, oneLane, peer)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestADeadlineAtAnyMomentOfADialIsATimeout(t *testing.T) {
	rail := listening(t)
	for limit := time.Duration(0); limit < time.Millisecond; limit += time.Microsecond {
		acceptor, err := rail.AcceptSetups(oneLane)
		testkit.Check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		_, err = rail.TimeSetups(ctx, oneLane, acceptor.Address())
		cancel()
		testkit.Check(t, acceptor.Close())
		if err != nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a deadline of %v gave %v, want a timeout or success", limit, err)
		}
	}
}

func TestPortInUseNamesTheRemedy(t *testing.T) {
	_, settings := occupy(t)
	_, err := new(Driver).Open(settings)
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), "control.cm_port") {
		t.Errorf("got %v", err)
	}
}

func TestRailsShareAListenerUntilTheLastCloses(t *testing.T) {
	socket, settings := occupy(t)
	testkit.Check(t, socket.Close())
	var driver Driver
	first, second := open(t, &driver, settings), open(t, &driver, settings)
	testkit.Check(t, first.Close())
	acceptor, err := second.AcceptSetups(oneLane)
	testkit.Check(t, err)
	_, err = second.TimeSetups(t.Context(), oneLane, acceptor.Address())
	testkit.Check(t, err)
	testkit.Check(t, second.Close())
	open(t, new(Driver), settings) // the port is free again
}

func TestOneSidedOperationsAreUnsupported(t *testing.T) {
	spec := oneLane
	spec.Posts = transport.Write
	if _, err := listening(t).NewConn(t.Context(), spec); !errors.Is(err, transport.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestBothEndsMarkTheirDSCP(t *testing.T) {
	rail, spec := listening(t), oneLane
	spec.DSCP = 26
	responder, err := rail.NewConn(t.Context(), spec)
	testkit.Check(t, err)
	defer responder.Close()
	spec.Initiator = true
	initiator, err := rail.NewConn(t.Context(), spec)
	testkit.Check(t, err)
	defer initiator.Close()
	testkit.Check(t, responder.Connect(t.Context(), initiator.Address()))
	testkit.Check(t, initiator.Connect(t.Context(), responder.Address()))

	// C holds the sockets, so they are sought among this process's descriptors.
	marked := map[int]bool{} // by local port
	for fd := range 1024 {
		class, _ := unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS)
		name, _ := unix.Getsockname(fd)
		if local, ok := name.(*unix.SockaddrInet4); ok && class == 26<<2 {
			marked[local.Port] = true
		}
	}
	if len(marked) != 2 {
		t.Errorf("the sockets on ports %v are marked; want both ends", marked)
	}
}
