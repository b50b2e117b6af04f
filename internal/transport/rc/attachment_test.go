package rc

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func inSubnet(prefix string) transport.Settings {
	return transport.Settings{Selector: transport.Selector{Subnet: netip.MustParsePrefix(prefix)}}
}

func onInterface(name string) transport.Settings {
	return transport.Settings{Selector: transport.Selector{Interface: name}}
}

func pinnedTo(index int) transport.Settings { return transport.Settings{GIDIndex: &index} }

func TestRoCEChoosesTheV2GIDOfItsAddress(t *testing.T) {
	dual := rocePort(0, netdev(2, "eth0", "fe80::1/64", "fd00::1/64", "192.0.2.1/24", "198.51.100.1/24"))
	vlans := rocePort(0, netdev(2, "eth0", "192.0.2.1/24"), netdev(3, "eth0.5", "192.0.2.1/24"))
	for name, c := range map[string]struct {
		port     portFacts
		settings transport.Settings
		index    int
		address  string
	}{
		"in a container, after four holes": {
			rocePort(4, netdev(9, "net1", "192.0.2.1/24")), transport.Settings{}, 5, "192.0.2.1",
		},
		"IPv4 first": {dual, transport.Settings{}, 5, "192.0.2.1"},
		"by subnet":  {dual, inSubnet("198.51.100.0/24"), 7, "198.51.100.1"},
		"IPv6 only": {
			rocePort(0, netdev(2, "eth0", "fe80::1/64", "fd00::1/64")), transport.Settings{}, 3, "fd00::1",
		},
		"169.254 if there is nothing else": {
			rocePort(0, netdev(2, "eth0", "fe80::1/64", "169.254.7.1/16")), transport.Settings{}, 3, "169.254.7.1",
		},
		"not 169.254 beside another": {
			rocePort(0, netdev(2, "eth0", "169.254.7.1/16", "fd00::1/64")), transport.Settings{}, 3, "fd00::1",
		},
		"link-local if asked for": {dual, inSubnet("fe80::/64"), 1, "fe80::1"},
		"of its own interface":    {vlans, onInterface("eth0.5"), 3, "192.0.2.1"},
		"unless pinned to v1":     {dual, pinnedTo(4), 4, "192.0.2.1"},
	} {
		t.Run(name, func(t *testing.T) {
			info := fakeEndpoint(t, c.port, c.settings).Info()
			if info.GIDIndex != c.index || info.GID != gidOf(c.address).String() ||
				info.Addresses[0].Addr() != ip(c.address) {
				t.Errorf("got %+v, want %s at index %d", info, c.address, c.index)
			}
			if v2 := c.index%2 == 1; info.Multipath != v2 {
				t.Errorf("Multipath is %v", info.Multipath)
			}
		})
	}
}

func TestUnusablePortSaysWhatItHasAndWhatToMend(t *testing.T) {
	roce := rocePort(4, netdev(2, "eth0", "192.0.2.1/24"))
	v1Only, down, unmanaged := roce, roce, infiniBandPort(0)
	elsewhere, sameIndex := roce, roce
	elsewhere.interfaces, sameIndex.interfaces = nil, []transport.Interface{netdev(2, "pod0", "203.0.113.1/24")}
	const otherNamespace = "mlx5_0's interface is not in this network namespace"
	v1Only.port.GIDs = roce.port.GIDs[:1]
	down.port.Active, down.port.State = false, "down"
	unmanaged.port.Active, unmanaged.port.State = false, "init"
	for name, c := range map[string]struct {
		port     portFacts
		settings transport.Settings
		phrases  []string
	}{
		"pinned to a hole": {
			roce, pinnedTo(0), []string{"no GID at index 0", "4 is 192.0.2.1 on RoCE v1, 5 is 192.0.2.1"},
		},
		"another subnet":           {roce, inSubnet("198.51.100.0/24"), []string{"192.0.2.1/24 on eth0", "5 is 192.0.2.1"}},
		"only RoCE v1":             {v1Only, transport.Settings{}, []string{"no RoCE v2 GID", "4 is 192.0.2.1 on RoCE v1"}},
		"in another namespace":     {elsewhere, transport.Settings{}, []string{otherNamespace}},
		"whose index one here has": {sameIndex, transport.Settings{}, []string{otherNamespace}},
		"only link-local": {
			rocePort(0, netdev(2, "eth0", "fe80::1/64")), transport.Settings{}, []string{"routable", "1 is fe80::1"},
		},
		"down":              {down, transport.Settings{}, []string{"mlx5_0 port 1 is not active (down)", "cable"}},
		"no subnet manager": {unmanaged, transport.Settings{}, []string{"(init)", "subnet manager"}},
		"no LID":            {infiniBandPort(0, 0xffff), transport.Settings{}, []string{"no LID"}},
		"another partition": {
			infiniBandPort(1, 0xffff, 0, 0x8002), transport.Settings{PKey: 0x8003},
			[]string{"partition 0x8003", "[0xffff 0x8002]"},
		},
		"iWARP without IP": {iwarpPort(netdev(2, "eth0")), transport.Settings{}, []string{"no IP address"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.port.attach(c.settings, fakePKey)
			wantError(t, err, c.phrases...)
			if other := name == "another subnet"; errors.Is(err, errNotSelected) != other {
				t.Errorf("%v: should the search go on to other ports? %v", err, other)
			}
		})
	}
}

func TestPortOwnsItsInterfacesOnEachLinkLayer(t *testing.T) {
	ipoib := func(lastOfGUID byte) transport.Interface {
		return transport.Interface{Hardware: []byte{3: 0x48, 13: 2, 19: lastOfGUID}}
	}
	for name, c := range map[string]struct {
		port       portFacts
		own, other transport.Interface
	}{
		"RoCE":       {rocePort(0, netdev(2, "eth0", "192.0.2.1/24")), netdev(2, "eth0"), netdev(3, "eth1")},
		"InfiniBand": {infiniBandPort(5), ipoib(5), ipoib(6)},
		"iWARP": {
			iwarpPort(), transport.Interface{Hardware: []byte{2, 0, 0, 0, 0, 1}},
			transport.Interface{Hardware: []byte{2, 0, 0, 0, 0, 2}},
		},
	} {
		if own, other := c.port.owns(c.own), c.port.owns(c.other); !own || other {
			t.Errorf("%s owns its interface: %v; another's: %v", name, own, other)
		}
	}
}

func TestPartitionIsFoundByValueWithoutTheMembershipBit(t *testing.T) {
	for name, c := range map[string]struct {
		table []uint16
		want  uint16
		index int
	}{
		"not at index 0":            {[]uint16{0xffff, 0x8002}, 0x8002, 1},
		"as a limited member":       {[]uint16{0xffff, 0, 0x0002}, 0x8002, 2},
		"asked without the bit":     {[]uint16{0xffff, 0x8002}, 0x0002, 1},
		"full before limited":       {[]uint16{0x0002, 0x8002}, 0x0002, 1},
		"by default the first full": {[]uint16{0x7fff, 0x8000, 0x8002, 0x8003}, 0, 2},
		"else the first limited":    {[]uint16{0, 0x7fff, 0x0002}, 0, 1},
		"absent":                    {[]uint16{0xffff}, 0x8002, -1},
		"only empty entries":        {[]uint16{0, 0x8000}, 0, -1},
	} {
		if got := choosePKey(c.table, c.want); got != c.index {
			t.Errorf("%s: got index %d, want %d", name, got, c.index)
		}
	}
}

func TestIPoIBAddressesFollowThePartition(t *testing.T) {
	port := infiniBandPort(1, 0xffff, 0x0002).
		with(netdev(2, "ib0", "192.0.2.1/24"), netdev(3, "ib0.8002", "198.51.100.1/24"))
	for _, c := range []struct {
		settings transport.Settings
		index    int
		iface    string
	}{
		{transport.Settings{}, 0, "ib0"},
		{transport.Settings{PKey: 0x8002}, 1, "ib0.8002"},
		{onInterface("ib0.8002"), 1, "ib0.8002"},
	} {
		a := mustAttach(t, port, c.settings)
		if a.pkeyIndex != c.index || len(a.sources) != 1 || a.sources[0].iface != c.iface {
			t.Errorf("%+v gave %+v, want index %d and %s alone", c.settings, a, c.index, c.iface)
		}
	}
}

func TestOnlyChangesThatHarmConnectionsOutdateAPort(t *testing.T) {
	eth0, ib0 := netdev(2, "eth0", "192.0.2.1/24"), netdev(2, "ib0", "192.0.2.1/24")
	roce, smaller, ib := rocePort(0, eth0), rocePort(0, eth0), infiniBandPort(1, 0xffff)
	smaller.port.MTU = 1024
	for name, c := range map[string]struct {
		before, now portFacts
		phrase      string
	}{
		"nothing":          {roce, roce, ""},
		"an added address": {roce, rocePort(0, netdev(2, "eth0", "192.0.2.1/24", "fd00::1/64")), ""},
		"a moved GID":      {roce, rocePort(2, eth0), "192.0.2.1 was removed or moved"},
		"a new address":    {roce, rocePort(0, netdev(2, "eth0", "192.0.2.9/24")), "192.0.2.1 was removed or moved"},
		"the MTU":          {roce, smaller, "from 4096 to 1024"},
		"the LID":          {ib, infiniBandPort(2, 0xffff), "LID changed from 1 to 2"},
		"a moved pkey":     {ib, infiniBandPort(1, 0, 0xffff), "partition table"},
		"IPoIB coming up":  {ib, ib.with(ib0), "first IP address"},
	} {
		t.Run(name, func(t *testing.T) {
			err := mustAttach(t, c.before, transport.Settings{}).outdatedBy(mustAttach(t, c.now, transport.Settings{}))
			if c.phrase != "" {
				wantError(t, err, c.phrase)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAnIWARPPortWithoutAnAddressIsSpare(t *testing.T) {
	for want, port := range map[bool]portFacts{true: iwarpPort(), false: infiniBandPort(0)} {
		port.port.Active, port.port.State = false, "init"
		if _, err := port.attach(transport.Settings{}, fakePKey); errors.Is(err, transport.ErrSpare) != want {
			t.Errorf("%s in the state init: %v", port.device, err)
		}
	}
}
