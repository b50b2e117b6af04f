package api

import (
	"net/netip"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// Traces are the routers that the routes from one rail pass.
type Traces struct {
	Hops   []Hop   `json:"hops,omitempty"`
	Routes []Trace `json:"routes,omitempty"`
	// Problem is why routed links have no trace.
	Problem string `json:"problem,omitempty"`
}

// Hop is the address from which a router answered. That is usually of the port where the packet came in.
type Hop struct {
	Address netip.Addr `json:"address"`
	// The names are those of the topology files.
	config.SwitchPort
}

// Way is one trace of `probe --trace`.
type Way struct {
	Out  []Hop `json:"out,omitempty"`
	Back []Hop `json:"back,omitempty"`
	// Problem is why it is incomplete.
	Problem string `json:"problem,omitempty"`
}

// Trace is the last way that one route was twice seen to take.
type Trace struct {
	Peer     string `json:"peer"`
	PeerRail string `json:"peer_rail,omitempty"` // empty if it has this rail's name
	Path     int    `json:"path,omitempty"`
	// Out and Back are indexes of Hops, in the order in which a packet passes them.
	Out  []int32 `json:"out"`
	Back []int32 `json:"back"`
}
