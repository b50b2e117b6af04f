package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

const (
	netlinkTimeout = 2 * time.Second
	// tablesKept lets the many links of one outage share a reading of the tables, which can be long.
	tablesKept = 500 * time.Millisecond
)

// Network reads the host's routes, neighbours and interfaces over netlink. It needs no privilege,
// and sends no packet. The zero Network is ready, and any goroutine may use it.
type Network struct {
	mu     sync.Mutex
	readAt time.Time
	tables tables
}

type tables struct {
	interfaces []net.Interface
	addresses  []netlink.Addr
	neighbours []netlink.Neigh
}

// Path says how packets from one of the host's addresses leave for another address. Like the
// kernel's RDMA core, it looks only for a route through the interface that has the source.
func (n *Network) Path(from, to netip.Addr) (control.Path, error) {
	var path control.Path
	err := n.withTables(func(handle *netlink.Handle, t tables) error {
		iface, found := t.interfaceOf(from)
		if !found {
			return fmt.Errorf("no interface has %v", from)
		}
		path = control.Path{Interface: iface.Name, MAC: iface.HardwareAddr.String(), MTU: iface.MTU}
		if err := addRoute(&path, handle, iface.Index, from, to); err != nil {
			return err
		}
		next := to
		if path.Gateway.IsValid() {
			next = path.Gateway
		}
		t.addNeighbour(&path, iface.Index, next)
		return nil
	})
	return path, err
}

// InterfacesWith names the interfaces that have a MAC address. It is empty if they cannot be read.
func (n *Network) InterfacesWith(mac string) (names []string) {
	_ = n.withTables(func(_ *netlink.Handle, t tables) error {
		for _, iface := range t.interfaces {
			if mac != "" && iface.HardwareAddr.String() == mac {
				names = append(names, iface.Name)
			}
		}
		return nil
	})
	return names
}

func (n *Network) withTables(use func(*netlink.Handle, tables) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("open netlink: %w", err)
	}
	defer handle.Close()
	if err := handle.SetSocketTimeout(netlinkTimeout); err != nil {
		return err
	}
	if time.Since(n.readAt) > tablesKept {
		if n.tables, err = readTables(handle); err != nil {
			return fmt.Errorf("read the host's interfaces and neighbours: %w", err)
		}
		n.readAt = time.Now()
	}
	return use(handle, n.tables)
}

func readTables(handle *netlink.Handle) (t tables, err error) {
	// The library's list of links would also ask each NIC's firmware about its VFs.
	if t.interfaces, err = net.Interfaces(); err != nil {
		return t, err
	}
	// A table that changes while it is read may lack an entry, which then is no evidence.
	t.addresses, err = handle.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return t, err
	}
	t.neighbours, err = handle.NeighList(0, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return t, err
	}
	return t, nil
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func (t tables) interfaceOf(address netip.Addr) (net.Interface, bool) {
	for _, iface := range t.interfaces {
		has := func(a netlink.Addr) bool { return a.LinkIndex == iface.Index && addressOf(a.IP) == address }
		if slices.ContainsFunc(t.addresses, has) {
			return iface, true
		}
	}
	return net.Interface{}, false
}

// noRouteErrors are the answers for no route, and for an unreachable, prohibited or black-hole one.
var noRouteErrors = []unix.Errno{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EACCES, unix.EINVAL}

func addRoute(path *control.Path, handle *netlink.Handle, index int, from, to netip.Addr) error {
	// Given an interface, IPv4 takes any address to be on its link. Only FIBMatch shows that no table says so.
	options := netlink.RouteGetOptions{OifIndex: index, SrcAddr: from.AsSlice(), FIBMatch: true}
	routes, err := handle.RouteGetWithOptions(to.AsSlice(), &options)
	if err == nil { // this gives the one next hop of a route that has several
		options.FIBMatch = false
		routes, err = handle.RouteGetWithOptions(to.AsSlice(), &options)
	}
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case slices.Contains(noRouteErrors, errno), err == nil && (len(routes) == 0 || routes[0].LinkIndex != index):
		path.NoRoute = true
		return nil
	case err != nil:
		return fmt.Errorf("look up the route to %v: %w", to, err)
	}
	route := routes[0]
	path.Gateway = addressOf(route.Gw)
	if via, ofOtherFamily := route.Via.(*netlink.Via); ofOtherFamily {
		path.Gateway = addressOf(via.Addr)
	}
	if route.MTU > 0 {
		path.MTU = min(path.MTU, route.MTU)
	}
	return nil
}

func (t tables) addNeighbour(path *control.Path, index int, next netip.Addr) {
	for _, neighbour := range t.neighbours {
		switch {
		case neighbour.LinkIndex != index || addressOf(neighbour.IP) != next:
		case neighbour.State&(netlink.NUD_FAILED|netlink.NUD_INCOMPLETE) != 0:
			path.Unanswered = true
		default:
			path.Neighbour = neighbour.HardwareAddr.String()
			path.Static = neighbour.State&netlink.NUD_PERMANENT != 0
		}
	}
}
