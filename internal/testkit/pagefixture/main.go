// Command fixture serves the page over a made-up fleet, for the tests in
// tools/browser and for work on its looks. It listens on loopback behind a
// prefix, as a proxy would, prints its URL, and ends when its input does. Each
// line of input heals the fleet, or breaks it again.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
)

const prefix = "/behind/a/proxy"

func main() {
	shape := fleetsim.Shape{Paths: 1}
	flag.IntVar(&shape.Nodes, "nodes", 4, "how many nodes, at least 4")
	flag.IntVar(&shape.GroupSize, "group", 0, "the mean size of a group; 0 for no groups")
	flag.IntVar(&shape.Rails, "rails", 2, "how many rails, at least 2")
	name := flag.String("name", fleetsim.Name(brokenNode), "the name of the node whose rail is down")
	flag.Parse()

	source := &source{snapshots: [2]*api.Snapshot{rename(broken(shape).Snapshot(), fleetsim.Name(brokenNode), *name),
		fleetsim.New(1, shape).Snapshot()}}
	server := httptest.NewServer(http.StripPrefix(prefix, web.Page(source)))
	defer server.Close()
	fmt.Println(server.URL + prefix + "/")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		source.turn.Add(1)
	}
}

const brokenNode = 2

// broken has a rail down, and in a large fleet some other faults too.
func broken(shape fleetsim.Shape) *fleetsim.Fleet {
	const age = 200 * time.Second
	f := fleetsim.New(1, shape)
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: brokenNode, Rail: 1, Age: age})
	if shape.Nodes >= 100 {
		f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss,
			Node: shape.Nodes / 2, Severity: 0.05, Age: 2 * age})
		f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Latency,
			Node: shape.Nodes / 3, Severity: 20, Age: 3 * age})
		f.Break(fleetsim.Fault{Scope: triage.ScopeDaemon, Symptom: triage.Down,
			Node: shape.Nodes - 1, Rail: fleetsim.EveryRail, Age: age})
	}
	return f
}
