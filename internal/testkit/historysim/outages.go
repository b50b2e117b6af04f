package historysim

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/store"
)

// PortLinks is how many links a port has with 32 peers.
const PortLinks = 128

// Flap takes a port's links down for two steps of every three to five, until ctx ends. wait returns the time
// of the next step. As each outage is given to the store, its start is printed in Unix milliseconds.
func (n *Node) Flap(ctx context.Context, wait func() time.Time, out io.Writer) {
	for ctx.Err() == nil {
		began := n.Now
		mend := n.Fail(n.links[:min(PortLinks, len(n.links))]...)
		n.Step(wait())
		next := wait()
		fmt.Fprintln(out, began.UnixMilli())
		n.Step(next)
		mend()
		for range 1 + n.dice.IntN(3) { // a fixed period would keep in step with the syncs
			n.Step(wait())
		}
	}
}

// Knows reports whether the store has the outage that Flap began at a time.
func (n *Node) Knows(ctx context.Context, began time.Time) bool {
	links := 0
	for _, e := range n.Ask(ctx, began, began.Add(store.AddInterval)).Episodes {
		if early := began.Sub(e.Began); early > -2*time.Millisecond && early <= time.Second {
			links++
		}
	}
	return links == min(PortLinks, len(n.links))
}
