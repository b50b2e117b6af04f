package probe_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// This example keeps both ends of a link in one process, over TCP, so that it
// runs without RDMA. With a NIC, use the zero PortConfig and its addresses.
func Example() {
	ctx := context.Background()
	address := netip.MustParseAddr("127.0.0.1")
	host := &probe.Host{Address: address, ListenPort: 14799}
	port, err := host.Open(probe.PortConfig{Transport: probe.TransportTCP})
	if err != nil {
		log.Fatal(err)
	}
	defer port.Close() // which closes the link and the responder too

	// Between two processes, this sends the offer and waits for the answer.
	exchange := func(ctx context.Context, offer probe.Offer) ([]byte, error) {
		responder, err := port.Accept(ctx, offer)
		if err != nil {
			return nil, err
		}
		return responder.Address(), nil
	}
	spec := probe.Defaults(probe.Latency, probe.Send)
	link, err := port.Connect(ctx, spec, probe.Route{From: address, To: address}, exchange)
	if err != nil {
		fmt.Println(probe.ReasonOf(err), err)
		return
	}

	result := link.Run(ctx) // result.Samples are the round trips
	fmt.Println(result.Attempts, "attempts,", result.Failures, "failures")
	// Output: 5 attempts, 0 failures
}
