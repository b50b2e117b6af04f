//go:build psm2

package psm2

import "github.com/rdmaprobed/rdmaprobed/internal/transport"

// endpointID is a psm2_epid_t. The library aborts on one that it cannot reach
// for its format or its subnet, so those are read here first.
type endpointID uint64

const formatWithSubnet = 2

func (id endpointID) format() uint64 { return uint64(id) & 0b111 }

func (id endpointID) sharedMemoryOnly() bool {
	return id.format() == 0 || id.format() == formatWithSubnet && id&0b1000 != 0
}

func (id endpointID) subnet() uint64 { return uint64(id) >> 48 }

// lid is that of an adapter's port.
func (id endpointID) lid() uint64 { return uint64(id) >> 16 & 0xffff }

func (id endpointID) checkReachable(other endpointID) error {
	switch {
	case id.format() != other.format(), id.sharedMemoryOnly() != other.sharedMemoryOnly():
		return transport.ErrUnsupported.Because("the two ends have PSM2 addresses of different kinds; " +
			"give both the same PSM2_ADDR_FMT and PSM2_DEVICES")
	case id.format() == formatWithSubnet && !id.sharedMemoryOnly() && id.subnet() != other.subnet():
		return transport.ErrUnsupported.Because("the two rails are on Omni-Path subnets %#x and %#x; "+
			"name the rails so that like pairs with like", id.subnet(), other.subnet())
	}
	return nil
}
