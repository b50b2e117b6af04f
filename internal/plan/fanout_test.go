package plan

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

// The least fan-outs at which the properties that need more than 1 hold.
const (
	leastForOwnGroup      = 2
	leastForSeveralGroups = 6
)

// shapes give the group of node i of n.
var shapes = []struct {
	name  string
	group func(random *rand.Rand, i, n int) string
}{
	{"no groups", func(*rand.Rand, int, int) string { return "" }},
	{"singletons", func(_ *rand.Rand, i, _ int) string { return fmt.Sprint(i) }},
	{"racks", func(_ *rand.Rand, i, _ int) string { return fmt.Sprint(i / 16) }},
	{"halves", func(_ *rand.Rand, i, _ int) string { return fmt.Sprint(i % 2) }},
	{"a giant and singletons", func(_ *rand.Rand, i, _ int) string { return fmt.Sprint(min(i, 3)) }},
	{"a giant and small ones", func(_ *rand.Rand, i, _ int) string { return fmt.Sprint(min(i/9, 2)) }},
	{"uneven", func(random *rand.Rand, _, n int) string { return fmt.Sprint(n / (1 + random.IntN(n))) }},
}

type fleet struct {
	nodes   []config.Peer
	fanout  int
	targets [][]int
}

func newFleet(nodes []config.Peer, fanout int) fleet {
	f, plan := fleet{nodes, fanout, make([][]int, len(nodes))}, newFanout(nodes, fanout)
	for i := range nodes {
		f.targets[i] = plan.targets(i)
	}
	return f
}

func newNode(random *rand.Rand, group string) config.Peer {
	name := fmt.Sprint("n", random.Uint64())
	return config.Peer{Name: name, Group: group}
}

// eachFleet checks every shape at every size and fan-out, each with names of its own.
func eachFleet(t *testing.T, sizes, fanouts []int, check func(*rand.Rand, fleet) error) {
	t.Helper()
	for s, shape := range shapes {
		for i, size := range sizes {
			for _, fanout := range fanouts {
				random := rand.New(rand.NewPCG(uint64(s<<16+i), uint64(fanout)))
				nodes := make([]config.Peer, size)
				for i := range nodes {
					nodes[i] = newNode(random, shape.group(random, i, size))
				}
				if err := check(random, newFleet(nodes, fanout)); err != nil {
					t.Fatalf("%s, %d nodes, fan-out %d: %v", shape.name, size, fanout, err)
				}
			}
		}
	}
}

func smallAndLargeFleets(t *testing.T, check func(*rand.Rand, fleet) error) {
	t.Helper()
	sizes, fanouts := []int{2, 3, 4, 5, 8, 9, 10, 16, 17, 18, 33, 70}, []int{1, 2, 3, 4, 5, 6, 7, 8, 16, 32}
	if !long {
		eachFleet(t, sizes, fanouts, check)
		return
	}
	for size := 2; size <= 150; size++ {
		sizes = append(sizes, size)
	}
	eachFleet(t, append(sizes, 1000, 3000, 10000), append(fanouts, 9, 15, 17, 64), check)
}

func (f fleet) probers() [][]int {
	probers := make([][]int, len(f.nodes))
	for node, targets := range f.targets {
		for _, target := range targets {
			probers[target] = append(probers[target], node)
		}
	}
	return probers
}

func (f fleet) groupSizes() map[string]int {
	sizes := map[string]int{}
	for _, node := range f.nodes {
		sizes[node.Group]++
	}
	return sizes
}

// groupsOf counts nodes by group.
func (f fleet) groupsOf(nodes []int) map[string]int {
	counts := map[string]int{}
	for _, node := range nodes {
		counts[f.nodes[node].Group]++
	}
	return counts
}

func connected(_ *rand.Rand, f fleet) error {
	for _, edges := range [][][]int{f.targets, f.probers()} {
		seen, queue := make([]bool, len(f.nodes)), []int{0}
		seen[0] = true
		for i := 0; i < len(queue); i++ {
			for _, next := range edges[queue[i]] {
				if !seen[next] {
					seen[next], queue = true, append(queue, next)
				}
			}
		}
		if len(queue) != len(f.nodes) {
			return fmt.Errorf("only %d nodes are reached", len(queue))
		}
	}
	return nil
}

func balanced(_ *rand.Rand, f fleet) error {
	others := len(f.nodes) - 1
	least, most := (f.fanout+1)/2, f.fanout*3/2
	if others <= f.fanout {
		least = others
	}
	for node, probers := range f.probers() {
		targets := slices.Compact(slices.Clone(f.targets[node]))
		if len(targets) != min(f.fanout, others) || slices.Contains(targets, node) || len(probers) < least ||
			len(probers) > most {
			return fmt.Errorf("node %d probes %v and is probed by %v", node, f.targets[node], probers)
		}
	}
	return nil
}

func groupsWatched(_ *rand.Rand, f fleet) error {
	watchers := map[string]map[string]bool{}
	for group := range f.groupSizes() {
		watchers[group] = map[string]bool{}
	}
	for node, targets := range f.targets {
		for _, target := range targets {
			if from, to := f.nodes[node].Group, f.nodes[target].Group; from != to {
				watchers[to][from] = true
			}
		}
	}
	want := 1
	if f.fanout >= leastForSeveralGroups {
		want = 2
	}
	for group, others := range watchers {
		if len(others) < min(want, len(watchers)-1) {
			return fmt.Errorf("group %q is probed only from %v", group, others)
		}
	}
	return nil
}

func probedInsideGroup(_ *rand.Rand, f fleet) error {
	sizes := f.groupSizes()
	for node, probers := range f.probers() {
		group := f.nodes[node].Group
		inGroup := func(other int) bool { return f.nodes[other].Group == group }
		if f.fanout >= leastForOwnGroup && sizes[group] > 1 &&
			(!slices.ContainsFunc(probers, inGroup) || !slices.ContainsFunc(f.targets[node], inGroup)) {
			return fmt.Errorf("node %d lacks a prober or a target in its group", node)
		}
	}
	return nil
}

// changedPairs counts the directed pairs that are added or removed when node joins.
func (f fleet) changedPairs(node config.Peer) int {
	after := newFleet(append(slices.Clone(f.nodes), node), f.fanout)
	changed := len(after.targets[len(f.nodes)])
	for i, before := range f.targets {
		changed += len(before) + len(after.targets[i])
		for _, target := range before {
			if _, kept := slices.BinarySearch(after.targets[i], target); kept {
				changed -= 2
			}
		}
	}
	return changed
}

// stable adds a node to a new group, to the first node's, which is small in the
// uneven shapes, and to the last node's, which is the giant.
func stable(random *rand.Rand, f fleet) error {
	for _, group := range []string{fmt.Sprint("new", random.Int()), f.nodes[0].Group, f.nodes[len(f.nodes)-1].Group} {
		if changed := f.changedPairs(newNode(random, group)); changed > 4*f.fanout {
			return fmt.Errorf("a new node in group %q changes %d pairs", group, changed)
		}
	}
	return nil
}

func TestTheMeshIsConnected(t *testing.T)                   { smallAndLargeFleets(t, connected) }
func TestNodesAreProbedAboutAsMuchAsTheyProbe(t *testing.T) { smallAndLargeFleets(t, balanced) }
func TestEveryGroupIsProbedFromSeveralOthers(t *testing.T)  { smallAndLargeFleets(t, groupsWatched) }
func TestNodesProbeAndAreProbedInTheirGroup(t *testing.T)   { smallAndLargeFleets(t, probedInsideGroup) }
func TestANewNodeChangesFewPairs(t *testing.T)              { smallAndLargeFleets(t, stable) }

func TestEveryPropertyHoldsForTenThousandNodes(t *testing.T) {
	eachFleet(t, []int{10000}, []int{16}, func(random *rand.Rand, f fleet) error {
		for _, check := range []func(*rand.Rand, fleet) error{connected, balanced, groupsWatched, probedInsideGroup} {
			if err := check(random, f); err != nil {
				return err
			}
		}
		if changed := f.changedPairs(newNode(random, f.nodes[0].Group)); changed > 4*f.fanout {
			return fmt.Errorf("a new node changes %d pairs", changed)
		}
		return nil
	})
}

// The worst case is a node that joins a small group far from its members, among
// nodes of a giant one, and takes over its bridges.
func TestTheBoundOnChangedPairsIsReachedAndNeverPassed(t *testing.T) {
	for _, fanout := range []int{2, 6, 8, 16} {
		random, most := rand.New(rand.NewPCG(1, uint64(fanout))), 0
		for range 60 {
			nodes := make([]config.Peer, 25*fanout)
			for i := range nodes {
				nodes[i] = newNode(random, fmt.Sprint(min(i/(fanout/2+1), 2)))
			}
			most = max(most, newFleet(nodes, fanout).changedPairs(newNode(random, "0")))
		}
		if most != 4*fanout {
			t.Errorf("fan-out %d: at most %d pairs changed", fanout, most)
		}
	}
}

func TestTheOrderOfTheListDoesNotMatter(t *testing.T) {
	smallAndLargeFleets(t, func(random *rand.Rand, f fleet) error {
		f.nodes[1].Name = f.nodes[0].Name + ".example" // one short name in two domains
		f = newFleet(f.nodes, f.fanout)
		was, shuffled := random.Perm(len(f.nodes)), make([]config.Peer, len(f.nodes))
		for i := range shuffled {
			shuffled[i] = f.nodes[was[i]]
		}
		for i, targets := range newFleet(shuffled, f.fanout).targets {
			for j := range targets {
				targets[j] = was[targets[j]]
			}
			if slices.Sort(targets); !slices.Equal(targets, f.targets[was[i]]) {
				return fmt.Errorf("node %d probes %v or %v", was[i], targets, f.targets[was[i]])
			}
		}
		return nil
	})
}

func TestProbersAreTheReverseOfTargets(t *testing.T) {
	eachFleet(t, []int{2, 9, 17, 18, 70}, []int{1, 2, 6, 16}, func(_ *rand.Rand, f fleet) error {
		plan := newFanout(f.nodes, f.fanout)
		for node, want := range f.probers() {
			if got := plan.probers(node); !slices.Equal(got, want) {
				return fmt.Errorf("node %d is probed by %v, not %v", node, want, got)
			}
		}
		return nil
	})
}

func TestInRacksEveryNodeMeetsSeveralOtherGroupsInBothDirections(t *testing.T) {
	random, nodes := rand.New(rand.NewPCG(1, 1)), make([]config.Peer, 1000)
	for i := range nodes {
		nodes[i] = newNode(random, fmt.Sprint(i/40))
	}
	f := newFleet(nodes, 16)
	for node, probers := range f.probers() {
		for _, others := range [][]int{probers, f.targets[node]} {
			if groups := f.groupsOf(others); groups[nodes[node].Group] < 6 || len(groups) < 1+4 {
				t.Fatalf("node %d of group %s meets %v", node, nodes[node].Group, groups)
			}
		}
	}
}

// Nodes of different versions must agree, so a change here breaks rollouts.
func TestTheChoiceIsTheSameInEveryVersion(t *testing.T) {
	nodes := make([]config.Peer, 100)
	for i := range nodes {
		nodes[i] = config.Peer{Name: fmt.Sprint("n", i), Group: fmt.Sprint("r", i/10)}
	}
	if got, want := ringHash(fmt.Sprint(newFleet(nodes, 8).targets)), uint64(0x5e68c55f7a299f49); got != want {
		t.Errorf("the mesh hashes to %#x, not %#x", got, want)
	}
}
