package web

import (
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// The clock is virtual, so this counts the waits for other nodes. The benchmark measures the CPU.
func TestAllNodesCheckAtOnceWithinTwoSecondsAndEachIsAskedByAFew(t *testing.T) {
	shape := fleetsim.Shape{Nodes: 100, GroupSize: 32, Rails: 2, Paths: 1}
	if os.Getenv("RDMAPROBED_TEST_LONG") != "" {
		shape.Nodes = 1000
	}
	const guilty, off = 16, 20
	fleet := fleetsim.New(1, shape)
	fleet.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: guilty, Age: time.Minute})
	fleet.Break(fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: off, Rail: fleetsim.EveryRail, Age: time.Hour})
	snapshot := fleet.Snapshot()
	synctest.Test(t, func(t *testing.T) {
		daemons := fleetsim.Serve(snapshot)
		daemons.AnswerTime = 10 * time.Millisecond
		began := time.Now()
		var checks sync.WaitGroup
		for node := range snapshot.Nodes {
			checker := NewHealthChecker(daemons.Of(node))
			checks.Go(func() {
				fitness := checker.Check(t.Context(), 0)
				if fitness.Asked > 17 || (fitness.Verdict == triage.Unfit) != (node == guilty) {
					t.Errorf("%s asked %d, and is %s: %s", fitness.Node, fitness.Asked, fitness.Verdict, fitness.Reason)
				}
			})
		}
		checks.Wait()
		if took := time.Since(began); took >= 2*time.Second {
			t.Errorf("the last answer came after %v", took)
		}
		for node := range snapshot.Nodes {
			if questions := daemons.Of(node).Questions.Load(); questions > 48 {
				t.Errorf("%s was asked by %d", fleetsim.Name(node), questions)
			}
		}
	})
}
