package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// dialer connects the lanes of one connection. After the TCP handshake it
// presents a ticket, and the listener answers with one byte.
type dialer struct {
	spec    transport.Spec
	peer    address
	sockets []*net.TCPConn
}

func newDialer(spec transport.Spec, encoded []byte) (*dialer, error) {
	peer, err := transport.DecodeAddress[address](encoded)
	return &dialer{spec: spec, peer: peer, sockets: make([]*net.TCPConn, spec.Lanes)}, err
}

// dialBatch is how many lanes connect before any presents its ticket. The
// listener drops connections if too many are waiting without a ticket.
const dialBatch = 64

// dial connects every lane. On an error it returns the steps that every lane completed.
func (d *dialer) dial(ctx context.Context) (transport.Timing, error) {
	var whole transport.Timing
	for first := 0; first < len(d.sockets); first += dialBatch {
		count := min(dialBatch, len(d.sockets)-first)
		batch, err := transport.RunStages(ctx, count, []transport.Stage{
			{Name: "connect", Start: func(i int) error { return d.connect(ctx, first+i) }},
			{Name: "establish", Start: func(i int) error { return d.presentTicket(ctx, first+i) }},
		})
		for i := range min(len(whole), len(batch)) {
			batch[i].Total += whole[i].Total
			batch[i].Each = slices.Concat(whole[i].Each, batch[i].Each)
		}
		whole = batch
		if err != nil {
			if first+count < len(d.sockets) {
				whole = nil
			}
			return whole, err
		}
	}
	return whole, nil
}

func (d *dialer) connect(ctx context.Context, lane int) error {
	network := net.Dialer{
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(d.spec.Local, 0)),
		KeepAlive: -1, // the probes are the traffic
		Control:   func(_, _ string, raw syscall.RawConn) error { return setDSCP(raw, d.spec) },
	}
	socket, err := network.DialContext(ctx, "tcp", netip.AddrPortFrom(d.spec.Remote, d.peer.Port).String())
	switch {
	case err == nil:
		d.sockets[lane] = socket.(*net.TCPConn)
		return nil
	case errors.Is(err, syscall.ECONNREFUSED):
		return transport.ErrRejected.Because("%w", err)
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return transport.ErrUnreachable.Because("%w", err)
	case errors.Is(err, syscall.ETIMEDOUT): // the kernel gave up before the deadline
		return fmt.Errorf("%w: %w", os.ErrDeadlineExceeded, err)
	default:
		return err
	}
}

// presentTicket leaves the socket open, so that a deadline just after the answer fails nothing.
func (d *dialer) presentTicket(ctx context.Context, lane int) error {
	socket := d.sockets[lane]
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	_, err := socket.Write(d.peer.Token.Ticket(lane))
	if err == nil {
		_, err = io.ReadFull(socket, make([]byte, 1))
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("no answer: %w", ctx.Err())
	case errors.Is(err, syscall.ETIMEDOUT):
		return fmt.Errorf("no answer: %w: %w", os.ErrDeadlineExceeded, err)
	default:
		return transport.ErrRejected.Because("%w", err)
	}
}

func (d *dialer) close() {
	for _, socket := range d.sockets {
		if socket != nil {
			_ = socket.Close() // nothing is left to deliver
		}
	}
}

// setDSCP sets the DSCP of what a socket sends.
func setDSCP(raw syscall.RawConn, spec transport.Spec) (err error) {
	if spec.DSCP == 0 {
		return nil
	}
	level, option := unix.IPPROTO_IP, unix.IP_TOS
	if spec.Local.Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_TCLASS
	}
	closed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, spec.DSCP<<2) })
	return errors.Join(closed, err)
}

func (e *endpoint) AcceptSetups(spec transport.Spec) (transport.Acceptor, error) {
	c, err := e.newConn(spec)
	if err != nil {
		return nil, err
	}
	c.expect()
	return c, nil
}

func (e *endpoint) TimeSetups(ctx context.Context, spec transport.Spec, encoded []byte) (transport.Timing, error) {
	d, err := newDialer(spec, encoded)
	if err != nil {
		return nil, err
	}
	defer d.close()
	timing, err := d.dial(ctx)
	if err != nil {
		return timing, err
	}
	destroy := transport.Stage{
		Name: "destroy", Teardown: true,
		Start: func(lane int) error { return d.sockets[lane].Close() },
	}
	teardown, err := transport.RunStages(ctx, spec.Lanes, []transport.Stage{destroy})
	return append(timing, teardown...), err
}
