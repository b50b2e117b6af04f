//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Where the parts of a struct sockaddr_in or sockaddr_in6 begin.
const portAt, ipv4At, ipv6At = 2, 4, 8

// addressOf is invalid unless raw is an IP address.
func addressOf(format C.uint32_t, raw unsafe.Pointer) netip.AddrPort {
	if raw == nil || format != C.FI_SOCKADDR && format != C.FI_SOCKADDR_IN && format != C.FI_SOCKADDR_IN6 {
		return netip.AddrPort{}
	}
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Add(raw, portAt))[:])
	switch *(*uint16)(raw) {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4(*(*[4]byte)(unsafe.Add(raw, ipv4At))), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16(*(*[16]byte)(unsafe.Add(raw, ipv6At))), port)
	}
	return netip.AddrPort{}
}

// replaceAddress frees what is in a field of an fi_info, and returns the format of what it puts there.
func replaceAddress(field *unsafe.Pointer, length *C.size_t, address netip.AddrPort) C.uint32_t {
	format, family, size, at := C.FI_SOCKADDR_IN, unix.AF_INET, unix.SizeofSockaddrInet4, ipv4At
	if address.Addr().Is6() {
		format, family, size, at = C.FI_SOCKADDR_IN6, unix.AF_INET6, unix.SizeofSockaddrInet6, ipv6At
	}
	raw := make([]byte, size)
	binary.NativeEndian.PutUint16(raw, uint16(family))
	binary.BigEndian.PutUint16(raw[portAt:], address.Port())
	copy(raw[at:], address.Addr().AsSlice())
	C.free(*field)
	*field, *length = C.CBytes(raw), C.size_t(size)
	return C.uint32_t(format)
}

// setSource leaves the port to the provider.
func setSource(info *C.struct_fi_info, address netip.Addr) {
	info.addr_format = replaceAddress(&info.src_addr, &info.src_addrlen, netip.AddrPortFrom(address, 0))
}

func setDestination(info *C.struct_fi_info, address netip.AddrPort) {
	replaceAddress(&info.dest_addr, &info.dest_addrlen, address)
}

// nameOf returns an endpoint's address, in its provider's format.
func nameOf(endpoint *C.struct_fid) ([]byte, error) {
	const room = 512
	name, length := make([]byte, room), C.size_t(room)
	err := check("fi_getname", C.fi_getname(endpoint, unsafe.Pointer(&name[0]), &length))
	return name[:min(length, room)], err
}
