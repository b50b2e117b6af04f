package drill

import (
	"context"
	"fmt"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/leafspine"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// OnFabric starts the daemons of a leaf-spine fabric with its switches' names, and returns once they
// have traced it and are healthy.
func OnFabric(ctx context.Context, fabric *leafspine.Fabric) (*Drill, error) {
	if err := fabric.Start(ctx, leafspine.NamedSwitches); err != nil {
		return nil, err
	}
	if err := fabric.AwaitRails(ctx, leafspine.IsMapped); err != nil {
		return nil, err
	}
	d := &Drill{Nodes: node.Nodes{fabric.Node}}
	d.beginStage("starting", nil)
	return d, d.AwaitHealthy(ctx, nil)
}

// FabricFaults are a dead cable, a lossy one, a dead spine and a dead host port. Each round has them elsewhere.
func FabricFaults(fabric *leafspine.Fabric, round int) []Fault {
	in := func(faults map[string]string) injector {
		return func(ctx context.Context, _ node.Nodes) (lab.Undo, error) { return fabric.Drop(ctx, faults) }
	}
	l, s, h := 1+round%leafspine.Leaves, 1+round%leafspine.Spines, 1+round/2%leafspine.HostsPerLeaf
	leaf, spine := fmt.Sprint("leaf", l), fmt.Sprint("spine", s)
	cable := fmt.Sprintf("cable %s up%d <-> %s down%d on rail0", leaf, s, spine, l)
	fromSpine := fmt.Sprint("iifname up", s)
	return []Fault{
		{
			Name: "a dead cable", Want: []string{"cable down: " + cable}, Within: 10 * time.Second,
			Apply: in(map[string]string{leaf: fromSpine, spine: fmt.Sprint("iifname down", l)}),
		},
		{
			Name: "a dead spine", Want: []string{"switch down: switch " + spine + " on rail0"},
			Apply: in(map[string]string{spine: ""}),
		},
		{
			Name: "a dead host port", Want: []string{"rail down: " + leafspine.Host(l, h) + " rail0"},
			Apply: in(map[string]string{leaf: fmt.Sprint("oifname swp", h)}),
		},
		{
			Name: "5% loss on a cable, towards its leaf", Want: []string{"cable loss: " + cable + ", in"},
			Within: 30 * time.Second, Apply: in(map[string]string{leaf: fromSpine + " numgen random mod 100 < 5"}),
		},
	}
}
