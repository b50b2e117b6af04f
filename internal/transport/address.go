package transport

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Interface is a network interface with its addresses.
type Interface struct {
	Index     int
	Name      string
	Up        bool
	Hardware  []byte
	Addresses []netip.Prefix
}

// BytesPerSecond is the interface's speed, or 0 if that is unknown.
func (i Interface) BytesPerSecond() float64 { return float64(max(i.number("speed"), 0)) * 1e6 / 8 }

// Port is which of its device's ports the interface is, from 1.
func (i Interface) Port() int { return 1 + i.number("dev_port") }

// PKey is the partition of an IPoIB interface, or 0.
func (i Interface) PKey() uint16 { return uint16(i.number("pkey")) }

func (i Interface) number(attribute string) int {
	text, _ := os.ReadFile(filepath.Join("/sys/class/net", i.Name, attribute))
	number, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 0, 0)
	return int(number)
}

// Interfaces lists the interfaces that keep accepts. Only for those are the
// addresses read, which is the costly part on a host with many containers.
func Interfaces(keep func(Interface) bool) ([]Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var kept []Interface
	for _, found := range all {
		entry := Interface{
			Index:    found.Index,
			Name:     found.Name,
			Up:       found.Flags&net.FlagRunning != 0,
			Hardware: found.HardwareAddr,
		}
		if !keep(entry) {
			continue
		}
		addresses, err := found.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				entry.Addresses = append(entry.Addresses, prefix)
			}
		}
		kept = append(kept, entry)
	}
	return kept, nil
}

// CheckAddresses returns ErrOutdated if one of a rail's addresses is no longer present.
func CheckAddresses(opened, present []netip.Prefix) error {
	for _, address := range opened {
		if !slices.Contains(present, address) {
			return ErrOutdated.Because("the address %v was removed", address.Addr())
		}
	}
	return nil
}

// IPv4First orders a rail's addresses for a stable sort.
func IPv4First(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() }

// ErrNoCommonAddress is for a Route that PairAddresses left empty.
var ErrNoCommonAddress = ErrUnreachable.Because("the two rails have no address family in common; " +
	"give both an IPv4 or both an IPv6 address")

// PairAddresses picks an address at each end: two in one subnet if there are
// any, else the first two of one family and scope, else none.
func PairAddresses(local, remote []netip.Prefix) (from, to netip.Addr) {
	for _, near := range local {
		for _, far := range remote {
			if near.Contains(far.Addr()) {
				return near.Addr(), far.Addr()
			}
			alike := near.Addr().Is4() == far.Addr().Is4() &&
				near.Addr().IsLinkLocalUnicast() == far.Addr().IsLinkLocalUnicast()
			if alike && !from.IsValid() {
				from, to = near.Addr(), far.Addr()
			}
		}
	}
	return from, to
}

// Token is a secret that lets an initiator connect to a listener. The responder
// sends it over the control connection.
type Token [16]byte

// NewToken returns an unguessable token.
func NewToken() Token {
	var token Token
	_, _ = rand.Read(token[:]) // never fails
	return token
}

// RandomUint64 returns an unguessable number.
func RandomUint64() uint64 {
	token := NewToken()
	return binary.BigEndian.Uint64(token[:])
}

// EncodeAddress turns a transport's own address type into opaque bytes. They
// are JSON, so that releases can add fields.
func EncodeAddress[T any](address T) []byte {
	encoded, err := json.Marshal(address)
	if err != nil {
		panic(err) // only a type that JSON cannot hold fails
	}
	return encoded
}

// DecodeAddress reverses EncodeAddress.
func DecodeAddress[T any](encoded []byte) (T, error) {
	var address T
	if err := json.Unmarshal(encoded, &address); err != nil {
		return address, ErrRejected.Because("the peer's address is malformed: %w", err)
	}
	return address, nil
}
