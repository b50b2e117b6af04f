package lab

import (
	"context"
	"encoding/json"
	"fmt"
)

// QueuePair is a queue pair as the guest's kernel lists it.
type QueuePair struct {
	Device string `json:"ifname"`
	Number uint32 `json:"lqpn"`
	Type   string `json:"type"`  // "RC", or "GSI" for the one that the kernel keeps on each port
	State  string `json:"state"` // "INIT", "RTS", "ERR" and so on
	PID    int    `json:"pid"`   // 0 for the kernel's own
	Comm   string `json:"comm"`  // the owner's program name
}

// QueuePairs lists the queue pairs of all the guest's devices.
func (g *Guest) QueuePairs(ctx context.Context) ([]QueuePair, error) {
	output, err := g.Run(ctx, "rdma -j resource show qp")
	if err != nil {
		return nil, err
	}
	var pairs []QueuePair
	if err := json.Unmarshal([]byte(output), &pairs); err != nil {
		return nil, fmt.Errorf("%s: parse the list of queue pairs: %w in %q", g.Name, err, output)
	}
	return pairs, nil
}
