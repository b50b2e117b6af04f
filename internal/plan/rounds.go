package plan

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Round is pairs of nodes that a survey measures at one time. No node is in two of them.
type Round [][2]string

// DefaultRounds gives every pair of up to 64 nodes a round, and a larger list fewer.
func DefaultRounds(nodes int) int {
	const nodeRounds, least = 64 * 64, 8
	return max(nodeRounds/nodes, least)
}

// Rounds is a round-robin tournament, or so many of its rounds, evenly spread.
// Each node's partners are then spread over the list too.
func Rounds(nodes []string, most int) []Round {
	// In round r of an odd count, two nodes meet if their indexes sum to r. That leaves one for any further node.
	odd := len(nodes) - 1 + len(nodes)%2
	rounds := make([]Round, min(most, odd))
	for i := range rounds {
		sum := i * odd / len(rounds)
		for a := range odd {
			b := (sum - a + odd) % odd
			if a == b {
				b = odd
			}
			if a < b && b < len(nodes) {
				rounds[i] = append(rounds[i], [2]string{nodes[a], nodes[b]})
			}
		}
	}
	return rounds
}

// Pack puts pairs into few rounds.
func Pack(pairs [][2]string) (rounds []Round) {
	taken := map[string][]int{} // the rounds of each node
	for _, pair := range pairs {
		i := 0
		for slices.Contains(taken[pair[0]], i) || slices.Contains(taken[pair[1]], i) {
			i++
		}
		if i == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[i] = append(rounds[i], pair)
		taken[pair[0]], taken[pair[1]] = append(taken[pair[0]], i), append(taken[pair[1]], i)
	}
	return rounds
}

// RoundTime is about how long a round takes on a healthy fabric: the slowest node's probes, there and back.
func RoundTime(snapshot *api.Snapshot) (longest time.Duration) {
	// A transfer first watches both ports for jobs, for 50 ms each. In software it then runs to its max_duration.
	const link, transfer, softwareTransfer = 20 * time.Millisecond, 110 * time.Millisecond, 100 * time.Millisecond
	for _, node := range snapshot.Nodes {
		var sum time.Duration
		for i := 0; node.Report != nil && i < len(node.Report.Bundles); i++ {
			b := &node.Report.Bundles[i]
			sum += link
			if b.Kind == probe.Bandwidth {
				sum += transfer
			}
			if b.Kind == probe.Bandwidth && b.Software {
				sum += softwareTransfer
			}
		}
		longest = max(longest, 2*sum)
	}
	return longest
}
