// Package config reads and checks the daemon's YAML file, and the peer and
// maintenance files that it names.
//
// To add a key, give it a field in config.go and a line in keys.go. That line
// has the key's name, syntax and default. Reading, checking, spelling
// suggestions and the effective config all follow from it.
//
// A key that changes a measurement has its field in [probe.Spec] instead. Its line
// in keys.go also makes it a flag of the probe command. docs/development.md lists
// the other places that a new key may need.
package config

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Config is a checked file with every default filled in.
type Config struct {
	Node  string // empty: the peer that matches this host
	Peers []Peer // those of the config file, then those of PeerFiles; each node once
	// Maintenance is the nodes in MaintenanceFiles, sorted, and spelt as in Peers
	// if they are there.
	Maintenance      []string
	PeerFiles        []string // absolute paths
	MaintenanceFiles []string

	Control Control
	Mesh    Mesh
	Rails   []Rail // empty: every RDMA port that Discovery does not exclude
	Probes  []Probe
	Limits  Limits
	Metrics Metrics
	History History

	Discovery Discovery
	Topology  Topology

	defaults settings   // the defaults section, kept for probes made on the command line
	ownPeers []Peer     // the peers section, kept for when PeerFiles are read again
	files    []hostFile // PeerFiles, then MaintenanceFiles

	historyInMemory bool // the file gives the history's directory as ""
}

// Mesh says how peers are chosen.
type Mesh struct {
	Fanout     int    // peers that each node probes; 0: all
	GroupLabel string // the file_sd label that names a peer's group
}

// Peer is one node of the cluster, which may be this one.
type Peer struct {
	Name  string
	Group string
	Host  string // a name to resolve, or an IP address without brackets
	Port  uint16 // of its control listener; this node's own port unless given
}

// Control is where the daemon listens for its peers.
type Control struct {
	Host   string // empty: every address
	Port   uint16
	CMPort uint16
	// SecretFile is empty if peers are known by their source address.
	SecretFile string
}

// Rail is a named local port.
type Rail struct {
	Name string
	probe.PortConfig
	Nodes []string // empty: every node

	Rate         float64 // bytes a second; 0: the port's own
	DSCP         *int    // nil: as in defaults
	ServiceLevel *int
}

// Probe is a named measurement on a schedule.
type Probe struct {
	Name      string
	Interval  time.Duration
	Rails     []string // empty: every rail
	CrossRail bool
	Paths     int
	// BuiltIn marks the four default probes, which become send probes on a
	// transport without one-sided operations.
	BuiltIn bool
	// ExactSize keeps a built-in transfer from growing with the rail's rate.
	ExactSize bool
	// Spec has the file's defaults applied; SpecOn adds a rail's overrides.
	Spec probe.Spec

	ownDSCP, ownServiceLevel bool
}

// SpecOn returns the probe's settings on a rail: the rail overrides the file's
// defaults, and the probe overrides both.
func (p Probe) SpecOn(rail Rail) probe.Spec {
	spec := p.Spec
	if rail.DSCP != nil && !p.ownDSCP {
		spec.DSCP = *rail.DSCP
	}
	if rail.ServiceLevel != nil && !p.ownServiceLevel {
		spec.ServiceLevel = *rail.ServiceLevel
	}
	// libfabric and PSM2 choose the traffic class themselves.
	if rail.Transport == probe.TransportFabric || rail.Transport == probe.TransportPSM2 {
		spec.DSCP, spec.ServiceLevel = 0, 0
	}
	return spec
}

// Limits bound what the daemon costs the fabric.
type Limits struct {
	BandwidthShare    float64 // of a rail's rate, from 0 to 1
	BusyShare         float64
	QueuePairsPerRail int
	MemoryPerRail     int64 // bytes held for the links of other nodes
	QueuePairsPerPeer int   // on one rail, for the links of one other node
	MemoryPerPeer     int64
	CMPerSecond       float64
}

// History says where the past is kept, and how much of it.
type History struct {
	Directory string // an absolute path; empty: in memory
	Retention time.Duration
	MaxSize   int64 // bytes
}

// The values of Metrics.Histograms.
const (
	HistogramsBoth    = "both"
	HistogramsNative  = "native"
	HistogramsClassic = "classic"
)

// The values of Metrics.Scope.
const (
	ScopeAuto = "auto"
	ScopePeer = "peer"
	ScopeRail = "rail"
)

// Metrics shapes what /metrics serves.
type Metrics struct {
	Histograms string
	Scope      string
	Buckets    Buckets
}

// Buckets are rising upper bounds of classic histograms; nil leaves the choice
// to the exporter.
type Buckets struct {
	Latency   []float64 // seconds
	Bandwidth []float64 // bytes a second
	CM        []float64 // seconds
}
