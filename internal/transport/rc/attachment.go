package rc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// errNotSelected marks a port that is not the one meant, as opposed to one
// that is meant and cannot be used.
var errNotSelected = errors.New("the port does not match the rail")

// otherPort is errNotSelected for a port that has addresses to offer instead.
type otherPort struct{ offers string }

func (o otherPort) Error() string { return o.offers }
func (otherPort) Unwrap() error   { return errNotSelected }

// fullMember is the bit of a partition key that marks a full member.
const fullMember = 0x8000

// portFacts is what has been read about a port. Its addresses are chosen from that alone.
type portFacts struct {
	device     string
	iwarp      bool
	port       verbs.Port
	pkeys      []uint16              // InfiniBand only
	interfaces []transport.Interface // those that sit on the port
}

// attachment is the addresses, partition and MTU that a rail uses on its port.
type attachment struct {
	lid       uint16
	pkey      uint16
	pkeyIndex int
	mtu       int
	gid       verbs.GID // the best; on RoCE each address has its own
	sources   []source  // best first; on InfiniBand, none without IPoIB
}

// source is an IP address from which the port can connect.
type source struct {
	prefix netip.Prefix
	iface  string
	gid    verbs.GID
}

// owns reports whether a network interface sits on the port.
func (f portFacts) owns(iface transport.Interface) bool {
	return slices.ContainsFunc(f.port.GIDs, func(gid verbs.GID) bool {
		raw := gid.Value.As16()
		switch {
		case f.port.InfiniBand: // an IPoIB hardware address ends in the port's GUID
			return len(iface.Hardware) == 20 && bytes.Equal(iface.Hardware[12:], raw[8:])
		case f.iwarp: // the GID is the MAC address
			return bytes.Equal(iface.Hardware, raw[:6])
		default:
			return gid.Interface == iface.Index
		}
	})
}

// pkeyFunc gives the partition of an IPoIB interface.
type pkeyFunc func(iface string) uint16

// attach chooses the addresses of a port, or says what to fix.
func (f portFacts) attach(settings transport.Settings, pkeyOf pkeyFunc) (attachment, error) {
	name := fmt.Sprintf("%s port %d", f.device, f.port.Number)
	if !f.selectedBy(settings.Selector) {
		return attachment{}, otherPort{fmt.Sprintf("%s has %s", name, f.listAddresses())}
	}
	if f.iwarp && f.port.State == "init" { // the kernel's state for a link without an IPv4 address
		return attachment{}, transport.ErrSpare.Because("%s has no IPv4 address; give its interface one", name)
	}
	if !f.port.Active {
		describe := fmt.Errorf
		if f.port.State == "down" { // in any other state it has a cable
			describe = transport.ErrSpare.Because
		}
		return attachment{}, describe("%s is not active (%s); %s", name, f.port.State, f.inactiveAdvice())
	}
	a := attachment{mtu: f.port.MTU}
	if settings.MTU > 0 {
		a.mtu = min(a.mtu, settings.MTU)
	}
	var err error
	switch {
	case f.port.InfiniBand:
		err = f.attachInfiniBand(&a, settings, pkeyOf)
	case f.iwarp:
		a.sources = f.sources(settings.Selector, nil)
		if len(a.sources) == 0 {
			err = transport.ErrSpare.Because("has no IP address; give its interface one")
		}
	default:
		err = f.attachRoCE(&a, settings)
	}
	if errors.Is(err, errOtherNamespace) { // a pod may be given the interfaces of only some ports
		return attachment{}, transport.ErrSpare.Because("%s's %w", f.device, err)
	}
	if err != nil {
		return attachment{}, fmt.Errorf("%s %w", name, err)
	}
	return a, nil
}

func (f portFacts) selectedBy(selector transport.Selector) bool {
	if selector.Interface == "" && !selector.Subnet.IsValid() {
		return true
	}
	// A port that is down may have lost the GIDs that tie it to its interface.
	named := selector.Device != "" || selector.PCI != ""
	return named || slices.ContainsFunc(f.interfaces, func(iface transport.Interface) bool {
		inSubnet := func(p netip.Prefix) bool { return selector.Subnet.Contains(p.Addr()) }
		return (selector.Interface == "" || selector.Interface == iface.Name) &&
			(!selector.Subnet.IsValid() || slices.ContainsFunc(iface.Addresses, inSubnet))
	})
}

func (f portFacts) inactiveAdvice() string {
	if f.port.InfiniBand && f.port.State != "down" {
		return "the link is up, so check that a subnet manager is running"
	}
	return "check its cable, its switch port and `ip link`"
}

var linkLocalIPv4 = netip.MustParsePrefix("169.254.0.0/16")

// sources lists the selected addresses of the port's interfaces that usable, if
// given, accepts.
func (f portFacts) sources(selector transport.Selector, usable func(*source, transport.Interface) bool) []source {
	var found []source
	for _, iface := range f.interfaces {
		if selector.Interface != "" && selector.Interface != iface.Name {
			continue
		}
		for _, prefix := range iface.Addresses {
			candidate := source{prefix: prefix, iface: iface.Name}
			if selector.Allows(prefix.Addr()) && (usable == nil || usable(&candidate, iface)) {
				found = append(found, candidate)
			}
		}
	}
	// Direct cables often get nothing else. IPoIB is left as it is, since InfiniBand works without it.
	if len(found) == 0 && !selector.Subnet.IsValid() && !f.port.InfiniBand {
		selector.Subnet = linkLocalIPv4
		return f.sources(selector, usable)
	}
	slices.SortStableFunc(found, func(a, b source) int { return transport.IPv4First(a.prefix, b.prefix) })
	return found
}

func (f portFacts) attachRoCE(a *attachment, settings transport.Settings) error {
	if settings.GIDIndex != nil {
		gid, err := f.pinnedGID(*settings.GIDIndex)
		if err != nil {
			return err
		}
		address := gid.Value.Unmap()
		pinned := source{prefix: netip.PrefixFrom(address, address.BitLen()), gid: gid}
		for _, iface := range f.interfaces {
			if iface.Index == gid.Interface {
				pinned.iface = iface.Name
			}
		}
		a.gid = gid
		a.sources = []source{pinned}
		return nil
	}

	a.sources = f.sources(settings.Selector, func(candidate *source, iface transport.Interface) bool {
		i := slices.IndexFunc(f.port.GIDs, func(gid verbs.GID) bool {
			return gid.RoCEv2 && gid.Interface == iface.Index && gid.Value.Unmap() == candidate.prefix.Addr()
		})
		if i >= 0 {
			candidate.gid = f.port.GIDs[i]
		}
		return i >= 0
	})
	if len(a.sources) == 0 && f.isInOtherNamespace() {
		return errOtherNamespace
	}
	if len(a.sources) == 0 {
		return transport.ErrSpare.Because("has no RoCE v2 GID for a routable address that the rail selects; "+
			"give its interface an address, or set gid_index (GID %s)", f.listGIDs())
	}
	a.gid = a.sources[0].gid
	return nil
}

var errOtherNamespace = errors.New("interface is not in this network namespace; " +
	"run the daemon in that interface's namespace, as with hostNetwork: true in a pod")

// isInOtherNamespace reports whether a RoCE port has GIDs of an interface that is not here. An interface
// here may have the same index by chance, and then lacks their addresses.
func (f portFacts) isInOtherNamespace() bool {
	isForeign := func(gid verbs.GID) bool {
		hasAddress := func(iface transport.Interface) bool {
			isGID := func(p netip.Prefix) bool { return p.Addr() == gid.Value.Unmap() }
			return slices.ContainsFunc(iface.Addresses, isGID)
		}
		return gid.Interface != 0 && !slices.ContainsFunc(f.interfaces, hasAddress) &&
			(len(f.interfaces) == 0 || !gid.Value.IsLinkLocalUnicast())
	}
	return slices.ContainsFunc(f.port.GIDs, isForeign)
}

func (f portFacts) attachInfiniBand(a *attachment, settings transport.Settings, pkeyOf pkeyFunc) (err error) {
	a.lid = f.port.LID
	if a.lid == 0 {
		return errors.New("has no LID; check that a subnet manager is running")
	}
	index := 0
	if settings.GIDIndex != nil {
		index = *settings.GIDIndex
	}
	if a.gid, err = f.pinnedGID(index); err != nil {
		return err
	}
	want := settings.PKey
	if want == 0 && settings.Interface != "" {
		want = pkeyOf(settings.Interface)
	}
	a.pkeyIndex = choosePKey(f.pkeys, want)
	if a.pkeyIndex < 0 {
		members := slices.DeleteFunc(slices.Clone(f.pkeys), func(key uint16) bool { return key&^fullMember == 0 })
		return fmt.Errorf("is not in partition %#04x; set pkey to one of %#04x", want, members)
	}
	a.pkey = f.pkeys[a.pkeyIndex]
	a.sources = f.sources(settings.Selector, func(candidate *source, iface transport.Interface) bool {
		candidate.gid = a.gid
		return iface.Up && samePartition(pkeyOf(iface.Name), a.pkey)
	})
	return nil
}

func samePartition(a, b uint16) bool { return (a^b)&^fullMember == 0 }

// choosePKey returns the index of partition want, or of any if want is 0, or
// -1. It prefers full membership, since two limited members cannot talk.
func choosePKey(table []uint16, want uint16) int {
	best := -1
	for index, key := range table {
		if key&^fullMember == 0 || want != 0 && !samePartition(key, want) {
			continue
		}
		if key&fullMember != 0 {
			return index
		}
		if best < 0 {
			best = index
		}
	}
	return best
}

func (f portFacts) pinnedGID(index int) (verbs.GID, error) {
	for _, gid := range f.port.GIDs {
		if gid.Index == index {
			return gid, nil
		}
	}
	return verbs.GID{}, fmt.Errorf("has no GID at index %d; "+
		"set gid_index to a valid one, or leave it out (GID %s)", index, f.listGIDs())
}

// listAddresses says what a rail could select on the port.
func (f portFacts) listAddresses() string {
	var entries []string
	for _, s := range f.sources(transport.Selector{}, nil) {
		entries = append(entries, fmt.Sprintf("%v on %s", s.prefix, s.iface))
	}
	list := cmp.Or(strings.Join(entries, ", "), "no routable address")
	if f.port.InfiniBand || f.iwarp {
		return list
	}
	return fmt.Sprintf("%s (GID %s)", list, f.listGIDs())
}

func (f portFacts) listGIDs() string {
	if len(f.port.GIDs) == 0 {
		return "table is empty"
	}
	entries := make([]string, len(f.port.GIDs))
	for i, gid := range f.port.GIDs {
		entries[i] = fmt.Sprintf("%d is %v", gid.Index, gid.Value.Unmap())
		if !gid.RoCEv2 && !f.port.InfiniBand {
			entries[i] += " on RoCE v1"
		}
	}
	return strings.Join(entries, ", ")
}

// source finds the entry for an address.
func (a attachment) source(address netip.Addr) (source, bool) {
	i := slices.IndexFunc(a.sources, func(s source) bool { return s.prefix.Addr() == address })
	if i < 0 {
		return source{}, false
	}
	return a.sources[i], true
}

// outdatedBy says what has changed that breaks the connections made under a, if
// anything has. An added address breaks none.
func (a attachment) outdatedBy(now attachment) error {
	switch {
	case a.lid != now.lid:
		return fmt.Errorf("its LID changed from %d to %d", a.lid, now.lid)
	case a.pkey != now.pkey || a.pkeyIndex != now.pkeyIndex:
		return errors.New("its partition table changed")
	case a.mtu != now.mtu:
		return fmt.Errorf("its MTU changed from %d to %d", a.mtu, now.mtu)
	case len(a.sources) == 0 && len(now.sources) > 0:
		return errors.New("it gained its first IP address")
	}
	for _, old := range a.sources {
		if !slices.Contains(now.sources, old) {
			return fmt.Errorf("its address %v was removed or moved in the GID table", old.prefix.Addr())
		}
	}
	return nil
}
