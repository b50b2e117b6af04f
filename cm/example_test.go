package cm_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// This program connects to itself, and so plays both ends. Set RDMA_ADDRESS to an
// IP address of one of the host's RDMA interfaces.
func Example() {
	address := netip.AddrPortFrom(must(netip.ParseAddr(os.Getenv("RDMA_ADDRESS"))), 7471)

	serverEvents := must(cm.NewChannel())
	defer serverEvents.Close()
	listener := must(serverEvents.NewID())
	defer listener.Close()
	check(listener.Bind(address))
	check(listener.Listen(8))

	clientEvents := must(cm.NewChannel())
	defer clientEvents.Close()
	client := must(clientEvents.NewID())
	defer client.Close()
	check(client.ResolveAddress(address.Addr(), address, 5*time.Second))
	await(clientEvents, cm.AddressResolved)
	check(client.ResolveRoute(5 * time.Second))
	await(clientEvents, cm.RouteResolved)

	device := must(verbs.Open(client.Device()))
	defer device.Close()
	queue := must(device.NewCompletionQueue(16))
	defer queue.Close()
	domain := must(device.NewDomain())
	defer domain.Close()

	// The client asks.
	clientPair := must(domain.NewQueuePair(queue, verbs.Capacity{Sends: 4, Receives: 4}))
	check(clientPair.Init(client.Port(), 0, 0))
	check(client.Connect(cm.Params{QueuePair: clientPair.Number, Retries: 6, PrivateData: []byte("hello")}))

	// The server accepts.
	request := await(serverEvents, cm.ConnectRequest)
	server := request.ID
	defer server.Close()
	fmt.Printf("the server got %q\n", bytes.TrimRight(request.PrivateData, "\x00"))
	serverPair := must(domain.NewQueuePair(queue, verbs.Capacity{Sends: 4, Receives: 4}))
	check(serverPair.Init(server.Port(), 0, 0))
	if !device.IWARP {
		ready(serverPair, server)
	}
	check(server.Accept(cm.Params{QueuePair: serverPair.Number, PrivateData: []byte("welcome")}))

	// The client completes the handshake.
	var answer cm.Event
	if device.IWARP {
		answer = await(clientEvents, cm.Established)
	} else {
		answer = await(clientEvents, cm.ConnectResponse)
		ready(clientPair, client)
		check(client.Establish())
	}
	fmt.Printf("the client got %q\n", bytes.TrimRight(answer.PrivateData, "\x00"))
	await(serverEvents, cm.Established)

	// Both queue pairs can now post. See package verbs.

	check(client.Disconnect())
	await(serverEvents, cm.Disconnected)
	check(clientPair.Close())
	check(serverPair.Close())
}

// ready moves a queue pair to RTS, along the path that its ID has found.
func ready(pair *verbs.QueuePair, id *cm.ID) {
	check(pair.ReadyToReceive(must(id.Path()), 0, 12))
	check(pair.ReadyToSend(verbs.Sending{PSN: must(id.SendPSN()), AckTimeout: 14, Retries: 6, RNRRetries: 6}))
}

// await returns the channel's next event, which must be of the type wanted.
func await(channel *cm.Channel, want cm.EventType) cm.Event {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	event := must(channel.Next(ctx))
	if event.Type != want {
		panic(event)
	}
	return event
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
