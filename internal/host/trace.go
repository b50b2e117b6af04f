package host

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	rocePort = 4791
	// closedPort is traceroute's first, on which nothing listens.
	closedPort = 33434
	// answerTimeout is how long a switch's CPU gets to answer.
	answerTimeout = 500 * time.Millisecond
	// MaxHops is more routers than a path of any data centre has.
	MaxHops = 9

	icmpUnreachable, icmpTimeExceeded = 3, 11
)

// Errors of a trace.
var (
	ErrHostSilent   = errors.New("the far host sent no ICMP, as behind a firewall")
	ErrSwitchSilent = errors.New("a switch answered no trace")
)

// Trace lists the routers that the RoCE v2 packets of an IPv4 route pass, by sending UDP packets with
// the same addresses, ports and DSCP. After an error it returns those that it found. It needs no privilege.
func Trace(ctx context.Context, route probe.Route, dscp int) (hops []netip.Addr, err error) {
	if !route.From.Is4() || !route.To.Is4() || route.FlowLabel == 0 {
		return nil, errors.New("only IPv4 routes with a flow label are traced")
	}
	// The distance comes first, so that no packet reaches the far NIC, which would count it as an error.
	from := netip.AddrPortFrom(route.From, sourcePort(route.FlowLabel))
	end, err := send(ctx, netip.AddrPortFrom(route.From, 0), netip.AddrPortFrom(route.To, closedPort), MaxHops+1, dscp)
	if err != nil {
		return nil, err
	}
	if end.kind != icmpUnreachable || end.from != route.To || routersPassed(end.ttl) > MaxHops {
		return nil, ErrHostSilent
	}
	for ttl := 1; ttl <= routersPassed(end.ttl); ttl++ {
		hop, err := send(ctx, from, netip.AddrPortFrom(route.To, rocePort), ttl, dscp)
		if err != nil {
			return hops, err
		}
		if hop.kind != icmpTimeExceeded {
			return hops, ErrSwitchSilent
		}
		hops = append(hops, hop.from)
	}
	return hops, nil
}

// sourcePort is the kernel's rdma_flow_label_to_udp_sport.
func sourcePort(flowLabel uint32) uint16 {
	return uint16(0xc000 | (flowLabel^flowLabel>>14&0x3f)&0x3fff)
}

// routersPassed takes a packet to have started with one of the usual TTLs.
func routersPassed(ttl int) int {
	for _, initial := range [...]int{64, 128} {
		if ttl <= initial {
			return initial - ttl
		}
	}
	return 255 - ttl
}

// answer is an ICMP error, or zero if none came.
type answer struct {
	kind byte
	from netip.Addr
	ttl  int // with which it arrived
}

// send sends one packet from a socket of its own, and waits for the ICMP error that it causes.
func send(ctx context.Context, from, to netip.AddrPort, ttl, dscp int) (answer, error) {
	dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(from), Control: func(_, _ string, raw syscall.RawConn) error {
		var errs []error
		err := raw.Control(func(fd uintptr) {
			options := map[int]int{unix.IP_TTL: ttl, unix.IP_TOS: dscp << 2, unix.IP_RECVERR: 1, unix.IP_RECVTTL: 1}
			for option, value := range options {
				errs = append(errs, unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, option, value))
			}
		})
		return errors.Join(append(errs, err)...)
	}}
	conn, err := dialer.DialContext(ctx, "udp4", to.String())
	if err != nil {
		return answer{}, fmt.Errorf("trace: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	raw, err := conn.(*net.UDPConn).SyscallConn()
	if err == nil {
		_, err = conn.Write(nil)
	}
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(answerTimeout))); err != nil {
		return answer{}, fmt.Errorf("trace: %w", err)
	}
	var got answer
	// An error in the queue wakes a reader, but Go's poller may fail the wait, so the queue is read again after it.
	_ = raw.Read(func(fd uintptr) bool { got = readError(int(fd)); return got.kind != 0 })
	if got.kind == 0 {
		_ = raw.Control(func(fd uintptr) { got = readError(int(fd)) })
	}
	return got, ctx.Err()
}

// readError takes the first ICMP error from a socket's error queue.
func readError(fd int) (got answer) {
	// A sock_extended_err is followed by the sender's sockaddr_in.
	const originAt, typeAt, senderAt, size = 4, 5, 16 + 4, 16 + 16
	var control [128]byte
	_, length, _, _, err := unix.Recvmsg(fd, nil, control[:], unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
	if err != nil {
		return answer{}
	}
	messages, _ := unix.ParseSocketControlMessage(control[:length]) // the kernel wrote them
	for _, m := range messages {
		switch {
		case m.Header.Type == unix.IP_TTL && len(m.Data) >= 4:
			got.ttl = int(binary.NativeEndian.Uint32(m.Data))
		case m.Header.Type == unix.IP_RECVERR && len(m.Data) >= size && m.Data[originAt] == unix.SO_EE_ORIGIN_ICMP:
			got.kind, got.from = m.Data[typeAt], netip.AddrFrom4([4]byte(m.Data[senderAt:]))
		}
	}
	return got
}
