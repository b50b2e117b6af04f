package plan

import (
	"fmt"
	"testing"
)

// partnersIn fails the test if a node is twice in a round, or a pair twice in all.
func partnersIn(t *testing.T, rounds []Round) map[string]map[string]bool {
	t.Helper()
	partners := map[string]map[string]bool{}
	for _, round := range rounds {
		busy := map[string]bool{}
		for _, pair := range round {
			for i, node := range pair {
				if partners[node] == nil {
					partners[node] = map[string]bool{}
				}
				if busy[node] || partners[node][pair[1-i]] {
					t.Fatalf("%s comes again in %v", node, round)
				}
				busy[node], partners[node][pair[1-i]] = true, true
			}
		}
	}
	return partners
}

func numbered(count int) (nodes []string) {
	for i := range count {
		nodes = append(nodes, fmt.Sprint("n", i))
	}
	return nodes
}

func TestEveryPairMeetsOnceInNoMoreRoundsThanNodes(t *testing.T) {
	for _, count := range []int{2, 3, 4, 5, 18, 63, 64} {
		rounds := Rounds(numbered(count), DefaultRounds(count))
		partners := partnersIn(t, rounds)
		for _, node := range numbered(count) {
			if len(partners[node]) != count-1 || len(rounds) > count {
				t.Fatalf("of %d nodes, %s meets %d in %d rounds", count, node, len(partners[node]), len(rounds))
			}
		}
	}
}

func TestALargeListIsSampledWithSeveralPartnersForEachNode(t *testing.T) {
	nodes := numbered(1001)
	rounds := Rounds(nodes, DefaultRounds(len(nodes)))
	partners := partnersIn(t, rounds)
	for _, node := range nodes {
		if len(partners[node]) < 7 || len(rounds) != 8 {
			t.Fatalf("%s meets %d in %d rounds", node, len(partners[node]), len(rounds))
		}
	}
}

func TestPairsThatShareANodeArePackedIntoDifferentRounds(t *testing.T) {
	rounds := Pack([][2]string{{"a", "b"}, {"a", "c"}, {"c", "d"}, {"b", "d"}})
	if partners := partnersIn(t, rounds); len(rounds) != 2 || len(partners["d"]) != 2 {
		t.Errorf("got %v", rounds)
	}
}
