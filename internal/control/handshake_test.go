package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// listen serves one connection, which is closed when the test ends.
func listen(t *testing.T, handle func(net.Conn)) ([]netip.Addr, uint16) {
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			handle(conn)
		}
	}()
	address := addrPort(listener.Addr())
	return []netip.Addr{address.Addr()}, address.Port()
}

func mayBindPrivilegedPorts() bool {
	listener, err := net.Listen("tcp", "127.0.0.4:1023")
	if err == nil {
		listener.Close()
	}
	return !errors.Is(err, syscall.EACCES)
}

func TestTheHandshakeTellsEachEndWhoTheOtherIs(t *testing.T) {
	for _, operator := range []bool{false, true} {
		callers := make(chan *Caller, 1)
		addresses, port := listen(t, func(conn net.Conn) {
			if caller, err := Accept(conn, nil); err == nil {
				caller.Welcome(func() (Welcome, error) { return Welcome{Node: "b"}, nil })
				callers <- caller
			}
		})
		source := netip.MustParseAddr("127.0.0.3")
		session, welcome, err := Dialer{Hello: Hello{Node: "a"}, Source: source, Operator: operator}.Dial(t.Context(), addresses, port)
		if err != nil {
			t.Fatal(err)
		}
		caller := <-callers
		if welcome.Node != "b" || welcome.Version != Version || caller.Hello.Node != "a" || caller.Remote().Addr() != source {
			t.Errorf("%+v from %v was answered with %+v", caller.Hello, caller.Remote(), welcome)
		}
		if want := operator && mayBindPrivilegedPorts(); caller.Privileged() != want || session.Privileged() != want {
			t.Errorf("from %v, privileged is not %v at both ends", caller.Remote(), want)
		}
		caller.Close() // first, so that the privileged port is free at once
		_, _ = readFrame(session.conn, maxFrame)
		session.Close()
	}
}

func TestTheListenerAgreesOnAVersionOrSaysWhoIsToUpgrade(t *testing.T) {
	for _, test := range []struct{ least, most, want int }{{1, 1, 1}, {1, Version + 5, Version}, {Version + 1, Version + 2, 0}, {0, 0, 0}} {
		near, far := net.Pipe()
		go func() {
			if caller, err := Accept(far, nil); err == nil {
				caller.Welcome(func() (Welcome, error) { return Welcome{}, nil })
			}
		}()
		mustWrite(t, near, fmt.Sprintf(`{"id":1,"request":{"hello":{"version":%d,"min_version":%d}}}`, test.most, test.least))
		reply := mustRead(t, near).Reply
		agreed := reply.Welcome != nil && reply.Welcome.Version == test.want
		refused := reply.Refusal != nil && reply.Refusal.Reason == probe.Unsupported && strings.Contains(reply.Refusal.Detail, "upgrade")
		if agreed != (test.want > 0) || refused == agreed {
			t.Errorf("%+v got %+v, %+v", test, reply.Welcome, reply.Refusal)
		}
	}
}

func TestAStrangerIsDroppedUnlessItSaysAShortHello(t *testing.T) {
	for name, first := range map[string][]byte{
		"HTTP":            []byte("GET / HTTP/1.1\r\n\r\n"),
		"another request": framed(`{"id":1,"request":{"ping":{}}}`),
		"a reply":         framed(`{"id":1,"reply":{}}`),
		"a long hello":    framed(`{"id":1,"request":{"hello":{"version":1,"node":"` + strings.Repeat("x", maxHello) + `"}}}`),
	} {
		near, far := net.Pipe()
		go func() { _, _ = near.Write(first) }()
		if _, err := Accept(far, nil); err == nil {
			t.Errorf("%s was heard", name)
		} else if _, err := near.Read(make([]byte, 1)); err == nil {
			t.Errorf("%s was answered", name)
		}
	}
}

func TestDialSaysWhatAnsweredInstead(t *testing.T) {
	for want, answer := range map[string][]byte{
		"is it rdmaprobed's control port?":  []byte("SSH-2.0-OpenSSH\r\n"),
		"did not answer as rdmaprobed does": framed(`{}`),
		"chose control version 99":          framed(`{"id":1,"reply":{"welcome":{"version":99}}}`),
		"the peer says: go away":            framed(`{"id":1,"reply":{"refusal":{"reason":"not_listed","detail":"go away"}}}`),
	} {
		addresses, port := listen(t, func(conn net.Conn) { _, _ = conn.Write(answer) })
		if _, _, err := (Dialer{}).Dial(t.Context(), addresses, port); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDialGivesUpOnAListenerThatSaysNothing(t *testing.T) {
	ctx, giveUp := context.WithTimeout(t.Context(), time.Minute)
	defer giveUp()
	addresses, port := listen(t, func(conn net.Conn) {
		_, _ = readFrame(conn, maxHello)
		giveUp()
	})
	if _, _, err := (Dialer{}).Dial(ctx, addresses, port); err == nil || !strings.Contains(err.Error(), "accepted the connection but did not answer") {
		t.Errorf("got %v", err)
	}
}

func TestDialTriesEachAddress(t *testing.T) {
	addresses, port := listen(t, func(conn net.Conn) { _, _ = conn.Write(framed(`{"id":1,"reply":{"welcome":{"version":1}}}`)) })
	deaf := netip.MustParseAddr("127.0.0.5")
	if _, _, err := (Dialer{}).Dial(t.Context(), []netip.Addr{deaf}, port); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("without a listener: %v", err)
	}
	session, _, err := Dialer{}.Dial(t.Context(), []netip.Addr{deaf, addresses[0]}, port)
	if err != nil {
		t.Fatal(err)
	}
	session.Close()
}

// twoAddresses is a host whose kernel dials from the first. It notes where each dial came from.
type twoAddresses struct {
	TCP
	first, second netip.Addr
	sources       []netip.Addr
}

func (n *twoAddresses) Source(netip.AddrPort) netip.Addr { return n.first }

func (n *twoAddresses) Dial(_ context.Context, from, _ netip.AddrPort) (net.Conn, error) {
	source := cmp.Or(from.Addr(), n.first)
	if source != n.first && source != n.second {
		return nil, syscall.EADDRNOTAVAIL
	}
	n.sources = append(n.sources, source)
	return nil, syscall.ECONNREFUSED
}

func TestADialLeavesFromTheListedAddressFirst(t *testing.T) {
	first, second := netip.MustParseAddr("192.0.2.103"), netip.MustParseAddr("192.0.2.3")
	for listed, want := range map[string][]netip.Addr{
		"192.0.2.3": {second, first}, "192.0.2.103": {first}, "127.0.1.1": {first}, "fd00::3": {first}, "198.51.100.3": {first},
	} {
		network := &twoAddresses{first: first, second: second}
		dialer := Dialer{Listed: []netip.Addr{netip.MustParseAddr(listed)}, Network: network}
		_, _, err := dialer.Dial(t.Context(), []netip.Addr{netip.MustParseAddr("192.0.2.1")}, 14792)
		if !slices.Equal(network.sources, want) || !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("listed as %s, it dials from %v, and fails with %v", listed, network.sources, err)
		}
	}
}
