package api

import "strings"

// Cause is what a host shows to be wrong. The set is fixed, so that it can be a metric label.
type Cause string

// The causes. docs/triage.md says what to do about each.
const (
	DuplicateAddress Cause = "duplicate_address"
	AddressFamily    Cause = "address_family"
	NoRoute          Cause = "no_route"
	WrongNeighbour   Cause = "wrong_neighbour"
	Miscabled        Cause = "miscabled"
	SmallMTU         Cause = "mtu"
	OtherNamespace   Cause = "namespace"
	NeverWorked      Cause = "never_worked"
	ControlBlocked   Cause = "control_blocked"
	ControlRefused   Cause = "control_refused"
	Shutdown         Cause = "shutdown"

	CableErrors Cause = "cable_errors"
	Flaps       Cause = "flaps"
	PauseStorm  Cause = "pause_storm"
	Congestion  Cause = "congestion"
	NarrowPCIe  Cause = "narrow_pcie"
)

// Remedy says what to do about the cause.
func (c Cause) Remedy() string {
	return map[Cause]string{
		DuplicateAddress: "give each port an address of its own",
		AddressFamily:    "give both ports an IPv4 or both an IPv6 address",
		NoRoute:          "correct the address, or add a route through the port's own interface",
		WrongNeighbour:   "delete any permanent entry, and set arp_ignore=1 on ports that share a subnet",
		Miscabled:        "move the cables, or give each port an address on the network that it is on",
		SmallMTU:         "give the interface and its routes the MTU of the peers",
		OtherNamespace:   "run the daemon in the interface's namespace, as with hostNetwork: true in a pod",
		ControlBlocked:   "open that TCP port in its firewall, and check its control.listen",
		ControlRefused:   "give all nodes the same peers and secret, and list the address that it dials from",
		Shutdown:         "start the node, or list it in a maintenance file",
		CableErrors:      "for the data centre: clean or replace the cable and its optics",
		Flaps:            "for the data centre: reseat the cable at both ends, and replace it if the link drops again",
		PauseStorm:       "for the network team: find who sends the pause frames, and check PFC and its watchdog",
		Congestion:       "for the network team: check ECN and buffers for this traffic class; no part is broken",
		NarrowPCIe:       "for the data centre: reseat the NIC, and check its slot and riser",
	}[c]
}

// Side is an end of a link.
type Side string

// The sides. EitherSide is for two ends that disagree, where one link cannot tell which is wrong.
const (
	Initiator  Side = "initiator"
	Responder  Side = "responder"
	EitherSide Side = "either"
)

// HostFault is what the hosts at the ends of a failing link found in their own networks.
// It is never changed in place.
type HostFault struct {
	// Cause is empty if Detail only says how far packets get.
	Cause Cause `json:"cause,omitempty"`
	Side  Side  `json:"side,omitempty"`
	// From and To are the link's addresses.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Reached is the peer's rail or interface that a miscabled link leads to.
	Reached string `json:"reached,omitempty"`
	Detail  string `json:"detail"`
}

// IsOtherNamespace reports whether a rail's detail says that its interface is in another network namespace.
func IsOtherNamespace(detail string) bool {
	return strings.Contains(detail, "interface is not in this network namespace")
}
