// Package tcp is a transport that runs on any host. It is a baseline, which
// shows whether a fault is RDMA's alone, and never a fallback.
package tcp

/*
#cgo CFLAGS: -I${SRCDIR}/..
#include "datapath.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Driver opens endpoints, which share its listeners.
type Driver struct {
	listeners transport.Shared[netip.AddrPort, *listener]
	tickets   transport.Tickets[*conn]
}

type endpoint struct {
	driver   *Driver
	settings transport.Settings
	info     transport.Info
	handle   *C.struct_tcp_endpoint
	events   *pollfd.Gate
	cleanup  transport.Cleanup
}

// Open opens a rail.
func (d *Driver) Open(settings transport.Settings) (transport.Endpoint, error) {
	info, err := describe(settings)
	if err != nil {
		return nil, err
	}
	e := &endpoint{driver: d, settings: settings, info: info}
	if err := e.open(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// describe finds the addresses that the settings select. With no interface or
// subnet, the rail uses whichever address the control connection does.
func describe(s transport.Settings) (transport.Info, error) {
	info := transport.Info{Ops: transport.Send}
	if s.Interface == "" && !s.Subnet.IsValid() {
		info.Addresses = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
		return info, nil
	}
	interfaces, err := transport.Interfaces(func(iface transport.Interface) bool {
		return iface.Up && (s.Interface == "" || s.Interface == iface.Name)
	})
	if err != nil {
		return info, err
	}
	for _, iface := range interfaces {
		info.Addresses = slices.DeleteFunc(iface.Addresses, func(p netip.Prefix) bool {
			return !s.Allows(p.Addr()) || p.Addr().Is6() && p.Addr().IsLinkLocalUnicast()
		})
		if len(info.Addresses) > 0 {
			slices.SortStableFunc(info.Addresses, transport.IPv4First)
			info.Interface = iface.Name
			info.BytesPerSecond = iface.BytesPerSecond()
			return info, nil
		}
	}
	return info, errors.New("no interface that is up has an address that the rail selects; " +
		"compare its interface and subnet with `ip address`")
}

func (e *endpoint) open() error {
	handle, err := C.tcp_endpoint_new()
	if handle == nil {
		return fmt.Errorf("create epoll descriptor: %w", err)
	}
	e.handle = handle
	e.cleanup.AddFunc(func() { C.tcp_endpoint_free(handle) })
	if e.events, err = pollfd.NewGate(int(C.tcp_endpoint_fd(handle)), "tcp rail"); err != nil {
		return err
	}
	e.cleanup.Add(e.events.Close)
	if e.settings.CMPort == 0 {
		return nil
	}

	// A listener on every address cannot stand beside one on a single address,
	// so the rails listen as widely as control does.
	for _, prefix := range e.info.Addresses {
		host := prefix.Addr()
		if host.IsUnspecified() || !e.settings.ControlHost.IsValid() {
			host = e.settings.ControlHost
		}
		address := netip.AddrPortFrom(host, e.settings.CMPort)
		listen := func() (*listener, error) { return newListener(address, &e.driver.tickets) }
		if _, err := e.driver.listeners.Acquire(&e.cleanup, address, listen); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) Info() transport.Info   { return e.info }
func (e *endpoint) Handle() unsafe.Pointer { return unsafe.Pointer(e.handle) }
func (e *endpoint) Wake()                  { e.events.Interrupt() }
func (e *endpoint) Close() error           { return e.cleanup.Close() }

func (e *endpoint) Wait(deadline time.Time) error { return e.events.Wait(deadline) }

func (e *endpoint) Watch(ctx context.Context) error {
	return transport.Recheck(ctx, func() error {
		now, err := describe(e.settings)
		if err != nil {
			return err
		}
		return transport.CheckAddresses(e.info.Addresses, now.Addresses)
	})
}
