package verbs_test

import (
	"fmt"
	"log"
	"time"

	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// This program connects two queue pairs on the host's first InfiniBand or RoCE
// port, and sends a message from one to the other. Between two hosts, each would
// make one queue pair and tell the other its number and address.
func Example() {
	names := must(verbs.Devices())
	if len(names) == 0 {
		log.Fatal("this host has no RDMA device")
	}
	device := must(verbs.Open(names[0]))
	defer device.Close()
	port := must(device.Port(1))
	queue := must(device.NewCompletionQueue(16))
	defer queue.Close()
	domain := must(device.NewDomain())
	defer domain.Close()
	memory := must(domain.NewMemory(4096, 0))
	defer memory.Close()

	sender := must(domain.NewQueuePair(queue, verbs.Capacity{Sends: 1}))
	defer sender.Close()
	receiver := must(domain.NewQueuePair(queue, verbs.Capacity{Receives: 1}))
	defer receiver.Close()
	connect(sender, port, receiver.Number, 0)
	connect(receiver, port, sender.Number, 0)

	const inbox = 2048 // an offset in memory
	length := copy(memory.Bytes, "hello")
	check(receiver.Post(verbs.Request{Op: verbs.Receive, Memory: memory, Offset: inbox, Length: 2048}))
	check(sender.Post(verbs.Request{Op: verbs.Send, Memory: memory, Length: length}))
	for range 2 {
		completion := next(queue)
		check(completion.Err)
		if completion.QueuePair == receiver.Number {
			fmt.Printf("received %q\n", memory.Bytes[inbox:inbox+completion.Length])
		}
	}
}

// connect readies a queue pair to talk to another on the same port.
func connect(pair *verbs.QueuePair, port verbs.Port, peer uint32, access verbs.Access) {
	path := verbs.Path{Port: port.Number, QueuePair: peer, MTU: port.MTU, LID: port.LID}
	for _, gid := range port.GIDs {
		if gid.RoCEv2 && !gid.Value.IsLinkLocalUnicast() {
			path.GID = gid.Value
			path.GIDIndex = gid.Index
			path.HopLimit = 64
		}
	}
	check(pair.Init(port.Number, 0, access))
	check(pair.ReadyToReceive(path, 1, 12))
	check(pair.ReadyToSend(verbs.Sending{AckTimeout: 18, Retries: 6, RNRRetries: 6, ReadsOut: 1}))
}

// next sleeps until there is a completion.
func next(queue *verbs.CompletionQueue) verbs.Completion {
	deadline := time.Now().Add(time.Minute)
	completions := make([]verbs.Completion, 1)
	for time.Now().Before(deadline) {
		check(queue.Arm())
		if must(queue.Poll(completions)) == 1 {
			return completions[0]
		}
		check(queue.Wait(deadline))
	}
	panic("nothing completed")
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
