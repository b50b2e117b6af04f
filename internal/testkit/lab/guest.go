package lab

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

// Guest is one machine of a lab. Commands run in it as root.
type Guest struct {
	Name string

	lab    *Lab
	number int
	drops  atomic.Uint64 // numbers the tables that Drop makes
	iwarp  atomic.Bool   // its devices are siw's

	power sync.Mutex           // held to replace or to stop life
	life  atomic.Pointer[life] // the latest, even if it is over
}

// Lab returns the lab that the guest is in.
func (g *Guest) Lab() *Lab { return g.lab }

// RailAddr returns the guest's address on a rail. It panics unless 0 <= rail < Rails.
func (g *Guest) RailAddr(rail int) netip.Addr { return railAddr(g.number, rail) }

// Device returns the name of the guest's RDMA device on a rail.
func (g *Guest) Device(rail int) string {
	if g.iwarp.Load() {
		return fmt.Sprint("siw", rail)
	}
	return fmt.Sprint("rxe", rail)
}

// MgmtAddr returns the address to which the guest's name resolves in every guest.
func (g *Guest) MgmtAddr() netip.Addr { return mgmtAddr(g.number) }

// URL returns http://127.0.0.1:PORT, where the host reaches a server that
// listens on :14791 in the guest. PowerOn changes it.
func (g *Guest) URL() string { return g.life.Load().url }

// Console returns what the guest's kernel, and QEMU, have printed since the power came on.
func (g *Guest) Console() string { return g.life.Load().machine.output.String() }

// WriteFile replaces a file in the guest atomically, with mode 0644. It makes
// the directories that it needs.
func (g *Guest) WriteFile(ctx context.Context, path string, data []byte) error {
	// Cloned because the request may still be in flight when ctx ends.
	if err := g.agent().do(ctx, wire.Request{Op: wire.WriteFile, Path: path, Data: bytes.Clone(data)}); err != nil {
		return fmt.Errorf("%s: write %s: %w", g.Name, path, err)
	}
	return nil
}

// GiveWay lets other guests go first for the host's CPUs, so that load on this one
// does not slow them. It lasts until PowerOn, since only root could take it back.
func (g *Guest) GiveWay() error {
	const niceness = 10
	if err := syscall.Setpriority(syscall.PRIO_PGRP, g.life.Load().machine.cmd.Process.Pid, niceness); err != nil {
		return fmt.Errorf("%s: lower its priority: %w", g.Name, err)
	}
	return nil
}

func (g *Guest) agent() *agentClient { return g.life.Load().agent }
