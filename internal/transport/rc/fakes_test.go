package rc

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

var ip = netip.MustParseAddr

func gidOf(address string) netip.Addr { return netip.AddrFrom16(ip(address).As16()) }

func netdev(index int, name string, prefixes ...string) transport.Interface {
	iface := transport.Interface{Index: index, Name: name, Up: true}
	for _, prefix := range prefixes {
		iface.Addresses = append(iface.Addresses, netip.MustParsePrefix(prefix))
	}
	return iface
}

// rocePort lists each address as a v1 and v2 pair, from index first on.
func rocePort(first int, interfaces ...transport.Interface) portFacts {
	f := portFacts{device: "mlx5_0", port: verbs.Port{Number: 1, Active: true, MTU: 4096}, interfaces: interfaces}
	for _, iface := range interfaces {
		for _, prefix := range iface.Addresses {
			for _, v2 := range []bool{false, true} {
				f.port.GIDs = append(f.port.GIDs, verbs.GID{
					Index: first + len(f.port.GIDs), Value: gidOf(prefix.Addr().String()),
					RoCEv2: v2, Interface: iface.Index,
				})
			}
		}
	}
	return f
}

func infiniBandPort(lid uint16, pkeys ...uint16) portFacts {
	gid := netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 9: 2, 15: byte(lid)})
	return portFacts{device: "mlx5_0", pkeys: pkeys, port: verbs.Port{
		Number: 1, Active: true, InfiniBand: true, LID: lid, MTU: 4096, GIDs: []verbs.GID{{Value: gid}},
	}}
}

func (f portFacts) with(interfaces ...transport.Interface) portFacts {
	f.interfaces = interfaces
	return f
}

func iwarpPort(interfaces ...transport.Interface) portFacts {
	mac := netip.AddrFrom16([16]byte{2, 0, 0, 0, 0, 1})
	return portFacts{device: "irdma0", iwarp: true, interfaces: interfaces, port: verbs.Port{
		Number: 1, Active: true, MTU: 1024, GIDs: []verbs.GID{{Value: mac}},
	}}
}

// fakePKey has the membership bit set, as sysfs always does.
func fakePKey(iface string) uint16 {
	return map[string]uint16{"ib0": 0xffff, "ib0.8002": 0x8002}[iface]
}

func mustAttach(t *testing.T, f portFacts, settings transport.Settings) attachment {
	t.Helper()
	a, err := f.attach(settings, fakePKey)
	testkit.Check(t, err)
	return a
}

func fakeEndpoint(t *testing.T, f portFacts, settings transport.Settings) *endpoint {
	t.Helper()
	f.port.MaxMessage = 1 << 30
	device := &verbs.Device{Name: f.device, IWARP: f.iwarp, Limits: verbs.Limits{ReadsIn: 16, ReadsOut: 16}}
	return &endpoint{device: device, settings: settings, facts: f, attached: mustAttach(t, f, settings)}
}

// end makes one end of a connection, with a queue pair in name only.
func end(t *testing.T, e *endpoint, spec transport.Spec) *pairs {
	t.Helper()
	spec.Lanes = 1
	if spec.Connect == "" {
		spec.Connect = transport.ConnectExchange
	}
	p, err := e.pairsOn(e.facts.port, e.attached, spec)
	if err != nil {
		t.Fatal(err)
	}
	p.own.QueuePairs = []uint32{7}
	return p
}

// told returns an end's address as its peer gets it.
func told(t *testing.T, p *pairs) address {
	t.Helper()
	decoded, err := transport.DecodeAddress[address](p.Address())
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// join returns the path of each end to the other.
func join(t *testing.T, near, far *pairs) (there, back verbs.Path) {
	t.Helper()
	fromNear := told(t, near)
	if err := far.agree(fromNear); err != nil {
		t.Fatal(err)
	}
	fromFar := told(t, far)
	if err := near.agree(fromFar); err != nil {
		t.Fatal(err)
	}
	return near.exchangedPath(0, fromFar), far.exchangedPath(0, fromNear)
}

func from(local string) transport.Spec {
	return transport.Spec{Route: transport.Route{Local: ip(local)}}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want one with %q", err, phrase)
		}
	}
}
