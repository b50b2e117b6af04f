package lab

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/rdmaprobed/rdmaprobed/internal/lab/wire"
)

// Guest is one machine of a lab. Commands run in it as root.
type Guest struct {
	Name string

	number  int
	url     string
	machine *machine
	agent   *agentClient
	drops   atomic.Uint64 // numbers the tables that Drop makes
}

func startGuest(dir *workDir, k kernel, number, cpus int) (*Guest, error) {
	m, port, err := startMachine(dir, k, number, cpus)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", guestName(number), err)
	}
	return &Guest{Name: guestName(number), number: number, machine: m, agent: newAgentClient(port)}, nil
}

func (g *Guest) awaitBoot(ctx context.Context) error {
	var err error
	select {
	case <-g.agent.ready:
		var address string
		if address, err = g.machine.webAddress(); err == nil {
			g.url = "http://" + address
			return nil
		}
	case <-g.agent.broken:
		err = errGuestStopped
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	g.machine.kill() // so that all its output has been read
	return fmt.Errorf("boot %s: %w; its console ends:\n%s", g.Name, err, lastLines(g.Console()))
}

func (g *Guest) stop() {
	g.machine.stop()
	g.agent.close()
}

// RailAddr returns the guest's address on a rail. It panics unless 0 <= rail < Rails.
func (g *Guest) RailAddr(rail int) netip.Addr { return railAddr(g.number, rail) }

// MgmtAddr returns the address to which the guest's name resolves in every guest.
func (g *Guest) MgmtAddr() netip.Addr { return mgmtAddr(g.number) }

// URL returns http://127.0.0.1:PORT, where the host reaches a server that
// listens on :14791 in the guest.
func (g *Guest) URL() string { return g.url }

// Console returns what the guest's kernel, and QEMU, have printed.
func (g *Guest) Console() string { return g.machine.output.String() }

// WriteFile replaces a file in the guest atomically, with mode 0644. It makes
// the directories that it needs.
func (g *Guest) WriteFile(ctx context.Context, path string, data []byte) error {
	// Cloned because the request may still be in flight when ctx ends.
	if err := g.agent.do(ctx, wire.Request{Op: wire.WriteFile, Path: path, Data: bytes.Clone(data)}); err != nil {
		return fmt.Errorf("%s: write %s: %w", g.Name, path, err)
	}
	return nil
}
