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
	"github.com/rdmaprobed/rdmaprobed/internal/web"
)

const prefix = "/behind/a/proxy"

func main() {
	// The page counts times such as "15m" from the real clock.
	fleetsim.Now = time.Now().Truncate(time.Second)

	shape := fleetsim.Shape{Paths: 1, Clos: fleetsim.Clos{Named: true}}
	source := &source{}
	flag.IntVar(&shape.Nodes, "nodes", 4, "how many nodes, at least 4")
	flag.IntVar(&shape.GroupSize, "group", 0, "the mean size of a group; 0 for no groups")
	flag.IntVar(&shape.Rails, "rails", 2, "how many rails, at least 2")
	name := flag.String("name", fleetsim.Name(brokenNode), "the name of the node whose rail is down, and of the first spine")
	flag.IntVar(&shape.Spines, "spines", 0, "how many spines; with any, a cable is dead too")
	flag.TextVar(&source.outage, "outage", fleetsim.Now.Add(-2*time.Hour), "when the past outage began")
	flag.BoolVar(&source.presentOnly, "present-only", false, "answer for pairs with the present, as older releases do")
	flag.Parse()

	source.snapshots = [2]*api.Snapshot{broken(shape).Snapshot(), fleetsim.New(1, shape).Snapshot()}
	renameSwitch(source.snapshots[0], brokenCable.Upper.String(), *name)
	rename(source.snapshots[0], fleetsim.Name(brokenNode), *name)

	routes := http.NewServeMux()
	routes.Handle("/", web.Page(source))
	routes.HandleFunc("/-/ready", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(http.StripPrefix(prefix, routes))
	defer server.Close()
	fmt.Println(server.URL + prefix + "/")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		source.turn.Add(1)
	}
}
