// Command historywriter feeds a store in real time, as a node with 32 peers on 8 rails does.
//
//	historywriter flap DIR     a port flaps; it prints the start of each outage, in Unix milliseconds
//	historywriter idle DIR     nothing is wrong
//	historywriter check DIR TIME...  it prints the outages that the store lacks, and fails for a damaged file
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/historysim"
)

func main() {
	ctx := context.Background()
	n := historysim.Start(store.Directory(os.Args[2], "node1"), historysim.DefaultLimits, time.Now(), 32, 8)
	ticks := time.Tick(store.AddInterval)
	switch os.Args[1] {
	case "flap":
		n.Flap(ctx, func() time.Time { return <-ticks }, os.Stdout)
	case "idle":
		for n.Loss = 2e-5; ; {
			n.Step(<-ticks)
		}
	}
	for _, text := range os.Args[3:] {
		began, err := strconv.ParseInt(text, 10, 64)
		if err != nil || !n.Knows(ctx, time.UnixMilli(began)) {
			fmt.Println(text)
		}
	}
	if status := n.Status(); !status.OnDisk || status.Unreadable > 0 {
		fmt.Fprintf(os.Stderr, "%+v\n", status)
		os.Exit(1)
	}
}
