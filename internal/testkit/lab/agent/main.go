// Command agent runs inside each lab guest and carries out the host's requests.
package main

import (
	"encoding/gob"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

type agent struct {
	sendMu sync.Mutex
	events *gob.Encoder

	jobsMu sync.Mutex
	jobs   map[uint64]*os.Process
}

// main ends on any failure of the port. Init then ends too, which stops the
// guest and leaves the reason on its console.
func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: agent PORT")
	}
	port, err := os.OpenFile(os.Args[1], os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	a := &agent{events: gob.NewEncoder(port), jobs: map[uint64]*os.Process{}}
	a.send(wire.Event{Kind: wire.Ready})
	requests := gob.NewDecoder(port)
	for {
		var request wire.Request
		if err := requests.Decode(&request); err != nil {
			log.Fatalf("read from the host: %v", err)
		}
		a.handle(request)
	}
}

// handle starts and signals jobs in the order asked, so that a kill never
// overtakes its job. Whatever takes time goes on in the background.
func (a *agent) handle(r wire.Request) {
	switch r.Op {
	case wire.Start:
		if err := a.startJob(r.ID, r.Command); err != nil {
			a.finish(r.ID, err)
		}
	case wire.Signal, wire.KillGroup:
		a.signalJob(r)
	case wire.WriteFile:
		go func() { a.finish(r.ID, writeFile(r.Path, r.Data)) }()
	case wire.Install:
		go func() { a.finish(r.ID, copyFile(r.Path, r.Source)) }()
	default:
		a.finish(r.ID, fmt.Errorf("unknown operation %d", r.Op))
	}
}

func (a *agent) finish(id uint64, err error) {
	event := wire.Event{ID: id, Kind: wire.Done}
	if err != nil {
		event.Error = err.Error()
	}
	a.send(event)
}

func (a *agent) send(event wire.Event) {
	a.sendMu.Lock()
	err := a.events.Encode(event)
	a.sendMu.Unlock()
	if err != nil {
		log.Fatalf("write to the host: %v", err)
	}
}
