package strictnic

import "fmt"

// NIC is the device that the library imitates. It can only lower Soft-RoCE's limits.
type NIC struct {
	Inline    int // bytes
	Reads     int // outstanding on one queue pair, in either direction
	PeerReads int // that the other end serves at once
	MTU       int // bytes
	Atomics   bool
	// SetsErrno is whether it says EINVAL on refusing an inline size. bnxt_re does not.
	SetsErrno bool
	// Corrupts spoils the last eight bytes of whatever it sends or fetches.
	Corrupts bool
	// RouteErrors is how many of the first route lookups time out.
	RouteErrors int
	// WrapsSoon starts every packet sequence just below its wrap. Both ends must have it.
	WrapsSoon bool
	// FixedQueues cannot resize a completion queue, as cxgb4 and older bnxt_re cannot.
	FixedQueues bool
	// LeastAckTimeout is the exponent to which it raises a smaller one. ConnectX's is about 17.
	LeastAckTimeout int
	// BondMembers is how many cables it has for queue pairs to be pinned to, as on mlx5.
	BondMembers int
}

// Modest returns a NIC that can do every operation, within low limits.
func Modest() NIC {
	return NIC{Inline: 101, Reads: 4, PeerReads: 4, MTU: 1024, Atomics: true, SetsErrno: true}
}

// Environment returns the assignments to put before a shell command, so that it
// runs on this NIC and appends to log. Neither path may need quoting.
func (n NIC) Environment(shim, log string) string {
	digit := map[bool]int{true: 1}
	return fmt.Sprintf("LD_PRELOAD=%s STRICT_NIC_LOG=%s STRICT_NIC_INLINE=%d STRICT_NIC_READS=%d "+
		"STRICT_NIC_PEER_READS=%d STRICT_NIC_MTU=%d STRICT_NIC_ATOMICS=%d STRICT_NIC_SETS_ERRNO=%d "+
		"STRICT_NIC_CORRUPTS=%d STRICT_NIC_ROUTE_ERRORS=%d STRICT_NIC_WRAPS_SOON=%d "+
		"STRICT_NIC_FIXED_QUEUES=%d STRICT_NIC_LEAST_ACK_TIMEOUT=%d STRICT_NIC_BOND_MEMBERS=%d",
		shim, log, n.Inline, n.Reads,
		n.PeerReads, n.MTU, digit[n.Atomics], digit[n.SetsErrno],
		digit[n.Corrupts], n.RouteErrors, digit[n.WrapsSoon],
		digit[n.FixedQueues], n.LeastAckTimeout, n.BondMembers)
}
