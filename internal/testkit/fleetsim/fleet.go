// Package fleetsim makes up fleets with known faults, for tests and benchmarks.
// A [Fleet] models what daemons would report at one time. A [Run] feeds the daemons' own
// evidence code with what a real NIC would show, over hours of virtual time.
package fleetsim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
)

// Shape is how a fleet is built.
type Shape struct {
	Nodes int
	// GroupSize is the mean; groups are from half of it to half as large again. 0 is no groups.
	GroupSize int
	Rails     int
	Paths     int
	// Missing is the share of healthy nodes whose report does not arrive.
	Missing float64
	Clos
}

// Fleet is a made-up cluster with the default probes and fan-out.
type Fleet struct {
	Shape
	Faults []Fault

	dice    *rand.Rand
	groupOf []int // -1 for none
	groups  int
	targets [][]int
	missing []bool
	// pace is how much slower than the mean each node is.
	pace    []float64
	subnets map[Cable]int
}

// Now is the time of every snapshot.
var Now = time.Date(2026, 1, 2, 3, 15, 0, 0, time.UTC)

// New makes a healthy fleet. The same seed gives the same fleet.
func New(seed uint64, shape Shape) *Fleet {
	f := &Fleet{Shape: shape, dice: rand.New(rand.NewPCG(seed, 1)), subnets: map[Cable]int{}}
	listed := make([]config.Peer, shape.Nodes)
	for node, room := 0, 0; node < shape.Nodes; node, room = node+1, room-1 {
		if shape.GroupSize > 0 && room == 0 {
			f.groups, room = f.groups+1, max(2, shape.GroupSize/2+f.dice.IntN(shape.GroupSize+1))
			if shape.Nodes-node-room == 1 {
				room++
			}
		}
		f.groupOf, f.missing, f.pace = append(f.groupOf, f.groups-1), append(f.missing, node > 0 &&
			f.dice.Float64() < shape.Missing), append(f.pace, f.noise(0.1))
		listed[node] = config.Peer{Name: Name(node), Group: GroupName(f.groups - 1)}
	}
	for i := 0; shape.Untyped && i < len(listed); i++ {
		listed[i].Group = ""
	}
	cfg := &config.Config{Peers: listed, Mesh: config.Mesh{Fanout: 16}}
	selection, find := plan.Select(cfg), cfg.PeerFinder()
	f.targets = make([][]int, shape.Nodes)
	for node, peer := range listed {
		for _, target := range selection.Targets(peer.Name) {
			index, _ := find(target.Name)
			f.targets[node] = append(f.targets[node], index)
		}
	}
	return f
}

// Random makes a fleet of 16 to most nodes, as many small ones as large, with up to three faults.
func Random(seed uint64, most int) *Fleet {
	dice := rand.New(rand.NewPCG(seed, 0))
	shape := Shape{
		Nodes: int(16 * math.Pow(float64(most)/16, dice.Float64())), Rails: 1 << dice.IntN(4), Paths: []int{1,
			1, 4}[dice.IntN(3)],
		Missing: 0.1 * dice.Float64(),
	}
	if dice.IntN(10) > 0 {
		shape.GroupSize = min(8<<dice.IntN(3), shape.Nodes/4)
	}
	f := New(seed, shape)
	// A fault of the whole fabric leaves room for no other.
	for count, tries := dice.IntN(4), 0; len(f.Faults) < count && tries < 50; tries++ {
		if fault, possible := f.randomFault(); possible && !f.relates(fault) {
			f.Break(fault)
		}
	}
	return f
}

// Name is that of a node, which is counted from 0.
func Name(node int) string { return fmt.Sprintf("gpu%04d", node+1) }

// GroupName is that of a group, which is counted from 0.
func GroupName(group int) string {
	if group < 0 {
		return ""
	}
	return fmt.Sprintf("rack%03d", group+1)
}

// RailName is that of a rail.
func RailName(rail int) string { return fmt.Sprintf("rail%d", rail) }

// Targets are the nodes that one probes.
func (f *Fleet) Targets(node int) []int { return f.targets[node] }

// noise is a log-normal factor.
func (f *Fleet) noise(sigma float64) float64 { return math.Exp(sigma * f.dice.NormFloat64()) }

func (f *Fleet) between(least, most float64) float64 {
	return least * math.Pow(most/least, f.dice.Float64())
}
