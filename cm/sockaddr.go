package cm

// #include <rdma/rdma_cma.h>
import "C"

import (
	"encoding/binary"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sockaddr converts an address; a link-local one names its interface as the zone.
func sockaddr(address netip.AddrPort) *C.struct_sockaddr {
	var wire [2]byte
	binary.BigEndian.PutUint16(wire[:], address.Port())
	port := binary.NativeEndian.Uint16(wire[:])

	ip := address.Addr().Unmap()
	if ip.Is4() {
		raw := &unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: ip.As4()}
		return (*C.struct_sockaddr)(unsafe.Pointer(raw))
	}
	raw := &unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: ip.As16()}
	if ip.Zone() != "" {
		if zone, err := net.InterfaceByName(ip.Zone()); err == nil {
			raw.Scope_id = uint32(zone.Index)
		}
	}
	return (*C.struct_sockaddr)(unsafe.Pointer(raw))
}
