package probe

// Reason says why an attempt failed or a run was skipped. The set is fixed, so
// that it can be a metric label. Those about rails, daemons, budgets and control
// are given by rdmaprobed, and never by this package.
type Reason string

// Reasons for a failure.
const (
	RetryExceeded    Reason = "retry_exceeded"     // no acknowledgement after every retransmission
	RNRRetryExceeded Reason = "rnr_retry_exceeded" // the peer had no receive posted
	RemoteAccess     Reason = "remote_access"      // the peer's device refused the memory key
	RemoteError      Reason = "remote_error"       // the peer's device rejected the request
	LocalError       Reason = "local_error"        // the local device or library failed
	Timeout          Reason = "timeout"            // the probe's own deadline passed
	NoReply          Reason = "no_reply"           // the peer's device took a message and its daemon did not answer
	Disconnected     Reason = "disconnected"       // the connection was closed or flushed under the probe
	Corrupt          Reason = "corrupt"            // the wrong bytes arrived
	Rejected         Reason = "rejected"           // the peer refused the connection
	Unreachable      Reason = "unreachable"        // no address, neighbour or route leads to the peer
	RailDown         Reason = "rail_down"          // the local rail is down
	PeerRailDown     Reason = "peer_rail_down"     // the peer reports its rail down
	PeerDown         Reason = "peer_down"          // the peer's daemon exited without notice
)

// Reasons for a skip, which says nothing about the fabric.
const (
	Busy        Reason = "busy"         // other traffic or another transfer had the port
	Budget      Reason = "budget"       // a rate limit delayed the run until the next was due
	NoResources Reason = "no_resources" // one end is out of queue pairs or lockable memory
	Unsupported Reason = "unsupported"  // one end cannot do what the probe asks
	NoControl   Reason = "no_control"   // the run needs the control connection, which is down
	NotListed   Reason = "not_listed"   // the peer's config does not list this node
	PeerStopped Reason = "peer_stopped" // the peer's daemon gave notice that it stops
)

// Failure reports whether r is a reason for a failure.
func (r Reason) Failure() bool {
	switch r {
	case RetryExceeded, RNRRetryExceeded, RemoteAccess, RemoteError, LocalError, Timeout, NoReply,
		Disconnected, Corrupt, Rejected, Unreachable, RailDown, PeerRailDown, PeerDown:
		return true
	default:
		return false
	}
}

// Skip reports whether r is a reason for a skip.
func (r Reason) Skip() bool {
	switch r {
	case Busy, Budget, NoResources, Unsupported, NoControl, NotListed, PeerStopped:
		return true
	default:
		return false
	}
}

// Postponed reports whether r says only that a run had to wait: Busy or Budget.
func (r Reason) Postponed() bool { return r == Busy || r == Budget }
