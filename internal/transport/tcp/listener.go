package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/accept"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// ticketTimeout is how long a new connection may take to present its ticket.
const ticketTimeout = 10 * time.Second

// listener hands each connection that presents a ticket to the link that expects it.
type listener struct {
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

func newListener(address netip.AddrPort, tickets *transport.Tickets[*conn]) (*listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	socket, err := config.Listen(context.Background(), "tcp", net.TCPAddrFromAddrPort(address).String())
	if err != nil {
		return nil, fmt.Errorf("%w; stop what `ss -ltnp` shows there, or change control.cm_port", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &listener{cancel: cancel}
	l.serving.Go(func() {
		accept.Serve(ctx, socket, ticketTimeout, func(_ context.Context, accepted net.Conn) {
			// The initiator sees any failure here as a refusal, and reports it.
			_ = errors.Join(admit(accepted.(*net.TCPConn), tickets), accepted.Close())
		})
	})
	return l, nil
}

func admit(socket *net.TCPConn, tickets *transport.Tickets[*conn]) error {
	ticket := make([]byte, transport.TicketSize)
	if _, err := io.ReadFull(socket, ticket); err != nil {
		return err
	}
	c, lane, expected := tickets.Redeem(ticket)
	if !expected {
		return transport.ErrRejected
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = setDSCP(raw, c.spec)
	}
	if err == nil {
		err = c.adopt(lane, socket)
	}
	if err == nil {
		_, err = socket.Write([]byte{0})
	}
	return err
}

func (l *listener) Close() error {
	l.cancel()
	l.serving.Wait()
	return nil
}
