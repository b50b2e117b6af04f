package cm

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestAnEventReadsWithItsCause(t *testing.T) {
	for want, event := range map[string]Event{
		"ESTABLISHED": {Type: Established},
		"REJECTED (nothing listens on that port)": {Type: Rejected, Status: 8},
		"REJECTED (connection refused)":           {Type: Rejected, Status: -int(syscall.ECONNREFUSED)},
		"REJECTED (status 99)":                    {Type: Rejected, Status: 99},
		"UNREACHABLE (status 8)":                  {Type: 7, Status: 8},
	} {
		if got := event.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAMappedAddressIsIPv4WithItsPortInNetworkOrder(t *testing.T) {
	raw := (*unix.RawSockaddrInet4)(unsafe.Pointer(sockaddr(netip.MustParseAddrPort("[::ffff:192.0.2.1]:258"))))
	port := *(*[2]byte)(unsafe.Pointer(&raw.Port))
	if raw.Family != unix.AF_INET || raw.Addr != [4]byte{192, 0, 2, 1} || port != [2]byte{1, 2} {
		t.Errorf("got %+v", raw)
	}
}

func TestALinkLocalAddressCarriesItsInterface(t *testing.T) {
	raw := (*unix.RawSockaddrInet6)(unsafe.Pointer(sockaddr(netip.MustParseAddrPort("[fe80::1%lo]:1"))))
	if raw.Family != unix.AF_INET6 || int(raw.Scope_id) != testkit.Must(net.InterfaceByName("lo")).Index {
		t.Errorf("got %+v", raw)
	}
}

func TestTooMuchPrivateDataIsRefused(t *testing.T) {
	params := Params{PrivateData: make([]byte, 57)}
	for _, err := range []error{new(ID).Connect(params), new(ID).Accept(params)} {
		if !errors.Is(err, syscall.EINVAL) {
			t.Errorf("got %v", err)
		}
	}
}

func TestEveryCallOnAClosedIDFails(t *testing.T) {
	var id ID // the zero ID is closed
	address := netip.MustParseAddrPort("192.0.2.1:1")
	_, pathErr := id.Path()
	_, psnErr := id.SendPSN()
	for i, err := range []error{
		id.SetTOS(0), id.Bind(address), id.Listen(1), id.ResolveAddress(netip.Addr{}, address, time.Second),
		id.ResolveRoute(time.Second), id.Connect(Params{}), id.Accept(Params{}), id.Reject(), id.Establish(),
		id.Disconnect(), pathErr, psnErr,
	} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
	if device := id.Device(); device != "" {
		t.Errorf("it is on %q", device)
	}
	testkit.Check(t, id.Close())
}
