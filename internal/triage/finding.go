// Package triage is the one judge of a fleet's evidence. It finds the fewest parts that
// explain the bad links and contradict no good ones. It is a pure function of a snapshot.
//
// Episodes become observations of routes (observe.go, level.go, loss.go), unless a job or a
// host accounts for them (witness.go). Parts then compete for the observations (explain.go),
// by the model in model.go. The winners are the findings (describe.go), of which
// select.go keeps those that were asked about.
package triage

import (
	"net/netip"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// Scope is the kind of part that is at fault.
type Scope string

// The scopes.
const (
	ScopeFabric Scope = "fabric" // all of it, or with a rail one plane
	ScopeGroup  Scope = "group"  // with a rail, a leaf switch
	ScopeSwitch Scope = "switch"
	ScopeCable  Scope = "cable" // between two switches
	ScopeNode   Scope = "node"
	ScopeRail   Scope = "rail" // one node's port
	ScopePair   Scope = "pair"
	ScopePath   Scope = "path"
	ScopeDaemon Scope = "daemon"
	ScopeHost   Scope = "host"
)

// Symptom is how it is at fault.
type Symptom string

// The symptoms, gravest first. One hides the later ones in the same place.
const (
	Down      Symptom = "down"
	LargeOnly Symptom = "large_only"
	Loss      Symptom = "loss"
	Latency   Symptom = "latency"
	Bandwidth Symptom = "bandwidth"
	CM        Symptom = "cm"
	Config    Symptom = "config"
	CPU       Symptom = "cpu"
)

// Direction says which way the affected packets go, seen from a finding's node, the Src of a pair, or a cable's Switch.
type Direction string

// The directions.
const (
	In   Direction = "in"
	Out  Direction = "out"
	Both Direction = "both"
)

// Place is where a fault is. The fields that do not apply to its scope are empty.
type Place struct {
	Scope Scope  `json:"scope"`
	Node  string `json:"node,omitempty"`
	Rail  string `json:"rail,omitempty"`
	Group string `json:"group,omitempty"`
	Src   string `json:"src,omitempty"`
	Dst   string `json:"dst,omitempty"`
	Path  *int   `json:"path,omitempty"`
	// A cable leads from Port of Switch to FarPort of FarSwitch. What has no name is known by its address.
	Switch    string `json:"switch,omitempty"`
	Port      string `json:"port,omitempty"`
	FarSwitch string `json:"far_switch,omitempty"`
	FarPort   string `json:"far_port,omitempty"`
}

// End is what a ticket needs of a host's port or of a switch's. What is not known is empty.
type End struct {
	Node      string     `json:"node,omitempty"`
	Rail      string     `json:"rail,omitempty"`
	Switch    string     `json:"switch,omitempty"`
	Port      string     `json:"port,omitempty"`
	Interface string     `json:"interface,omitempty"`
	Address   netip.Addr `json:"address,omitzero"`
	MAC       string     `json:"mac,omitempty"`
	PCI       string     `json:"pci,omitempty"`
}

// Finding is one cause.
type Finding struct {
	// ID follows from the symptom and the place, so every daemon gives the same.
	ID string `json:"id"`
	Place
	Symptom Symptom `json:"symptom"`
	// Cause is given where the hosts themselves show what is wrong.
	Cause api.Cause `json:"cause,omitempty"`
	// Ends has one for a port or a switch, and two for a cable, a bond or a pair of ports.
	Ends []End `json:"ends,omitempty"`
	// Direction is empty if the evidence does not tell.
	Direction Direction `json:"direction,omitempty"`
	// Outages counts the times that it came, if it came and went.
	Outages int       `json:"outages,omitempty"`
	Summary string    `json:"summary"` // as in "node17 rail3 is down"
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"` // zero while it lasts
	// Evidence is in sentences, for people.
	Evidence []string `json:"evidence"`
	// Alternatives explain the evidence just as well.
	Alternatives []Place `json:"alternatives,omitempty"`
	Next         string  `json:"next"` // a command to run
	// Maintenance is set if its node, or either of its pair, is listed for that.
	Maintenance bool `json:"maintenance,omitempty"`
}

// Diagnosis is the JSON of `diagnose` and of /api/v1/diagnosis.
type Diagnosis struct {
	Time  time.Time `json:"time"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Findings are most important first.
	Findings []Finding `json:"findings"`

	Asked    int `json:"nodes_asked"`
	Answered int `json:"nodes_answered"`
	Links    int `json:"links"` // that are measured
	// Conclusive is false if too little was seen for no finding to mean no fault.
	Conclusive bool `json:"conclusive"`
	// Blind says what could not be judged, and why.
	Blind []string `json:"blind"`
	// RulesOut is how small a fault would have been found. It is given only for the present.
	RulesOut *Sensitivity `json:"rules_out,omitempty"`
	// Focus is there if the question was about some nodes.
	Focus *Focus `json:"focus,omitempty"`
}

// Sensitivity is the least fault that would be a finding on every measured port. A figure is 0 if
// no port is measured for it.
type Sensitivity struct {
	// Loss is a share of attempts, kept up for the Seconds that were watched.
	Loss    float64 `json:"loss,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// Bandwidth and Latency are ratios to the expected level.
	Bandwidth float64 `json:"bandwidth_ratio,omitempty"`
	Latency   float64 `json:"latency_ratio,omitempty"`
	// DSCPs are the traffic classes that are probed.
	DSCPs []int `json:"dscps,omitempty"`
	// PairsProbed counts the pairs of nodes that are probed in either direction, of Pairs.
	PairsProbed int `json:"pairs_probed"`
	Pairs       int `json:"pairs"`
}

// Focus is what is known of the nodes that were asked about.
type Focus struct {
	Nodes []string `json:"nodes"`
	// Placed says what the names stand for that are not those of the peer list.
	Placed []api.Placement `json:"placed,omitempty"`
	// Unplaced are the names that were asked about, and belong to no known node.
	Unplaced []string `json:"unplaced,omitempty"`
	// Probed are the pairs among them that probe each other, in either direction.
	Probed [][2]string `json:"pairs_probed"`
	// Unproven are the kinds of probe that have yet to pass on their rails.
	Unproven []Unproven `json:"unproven"`
}

// Unproven is a kind of probe that passes on no link of a rail.
type Unproven struct {
	Node string `json:"node"`
	Rail string `json:"rail,omitempty"` // empty if the node has none, or gave no report
	Kind string `json:"kind,omitempty"`
	Why  string `json:"why"`
}
