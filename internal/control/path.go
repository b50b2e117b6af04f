package control

import "net/netip"

// Inspect asks what the responder's host knows of its path back along a link.
type Inspect struct {
	Rail string `json:"rail"`
	// From is the initiator's address, and To the responder's.
	From netip.Addr `json:"from"`
	To   netip.Addr `json:"to"`
	// Neighbour is the MAC address that the initiator has for To.
	Neighbour string `json:"neighbour,omitempty"`
}

// Inspected answers an Inspect.
type Inspected struct {
	Path
	// Holders are the responder's interfaces that have the request's Neighbour.
	Holders []string `json:"holders,omitempty"`
}

// Path is how a host's packets leave from one of its addresses for another address.
type Path struct {
	Interface string `json:"interface"`
	MAC       string `json:"mac,omitempty"`
	// MTU is the smaller of the interface's and the route's, in bytes.
	MTU     int        `json:"mtu"`
	NoRoute bool       `json:"no_route,omitempty"`
	Gateway netip.Addr `json:"gateway,omitzero"`
	// Neighbour is the MAC address of the next hop, if that is known. Static is set if it was entered by hand.
	Neighbour string `json:"neighbour,omitempty"`
	Static    bool   `json:"static,omitempty"`
	// Unanswered is set if the next hop has been asked for its MAC address, and has not answered.
	Unanswered bool `json:"unanswered,omitempty"`
}
