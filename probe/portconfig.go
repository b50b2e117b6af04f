package probe

import "net/netip"

// The values of [PortConfig.Transport].
const (
	TransportVerbs  = "verbs"  // InfiniBand, RoCE and iWARP
	TransportTCP    = "tcp"    // sockets, for a host without RDMA
	TransportFabric = "fabric" // libfabric; needs the build tag fabric
	TransportPSM2   = "psm2"   // Omni-Path; needs the build tag psm2
)

// The values of [PortConfig.Connect].
const (
	ConnectAuto     = "auto"     // ConnectCM on iWARP, and else ConnectExchange
	ConnectExchange = "exchange" // the offer and its answer carry the queue pair numbers
	ConnectCM       = "cm"       // rdma_cm
)

// PortConfig selects a local port and says how to use it. The zero PortConfig
// is the first usable verbs port.
type PortConfig struct {
	Transport string
	Provider  string // of libfabric

	// Every selector that is set must match.
	Device    string
	Port      int // from 1
	Interface string
	Subnet    netip.Prefix
	PCI       string // as sysfs spells it: 0000:3b:00.0

	// These are for verbs alone.
	GIDIndex *int   // nil: chosen by address
	PKey     uint16 // 0: the port's default partition
	MTU      int    // the largest path MTU in bytes; 0: the port's active MTU
	Connect  string
}

// The values of [PortInfo.LinkLayer].
const (
	Ethernet   = "Ethernet"
	InfiniBand = "InfiniBand"
)

// PortInfo describes an open port. What does not apply to it is zero.
type PortInfo struct {
	Provider  string // of libfabric
	Device    string
	Port      int
	Interface string
	// Addresses are best first. A port that listens on every address has an unspecified one.
	Addresses      []netip.Prefix
	GID            string
	GIDIndex       int
	GIDs           []netip.Addr // the port's whole table
	LID            int
	LinkLayer      string
	MTU            int // bytes
	BytesPerSecond float64
	Connect        string // how its links connect
	Multipath      bool   // a flow label chooses among routes
	SendOnly       bool   // it has no operation but Send
	Polled         bool   // nothing signals an arrival, so the port looks for one every 2 ms
}
