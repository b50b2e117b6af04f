package rc

import (
	"errors"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

func roceEndpoint(t *testing.T, settings transport.Settings, prefixes ...string) *endpoint {
	t.Helper()
	return fakeEndpoint(t, rocePort(0, netdev(2, "eth0", prefixes...)), settings)
}

func infiniBandEnd(t *testing.T, port portFacts, pkey uint16) *pairs {
	t.Helper()
	return end(t, fakeEndpoint(t, port, transport.Settings{PKey: pkey}), transport.Spec{})
}

func TestRoCEPathUsesTheGIDOfThePeersFamily(t *testing.T) {
	dual := roceEndpoint(t, transport.Settings{}, "192.0.2.1/24", "fd00:1::1/64")
	ipv6 := roceEndpoint(t, transport.Settings{}, "fd00:2::2/64")
	local, remote := transport.PairAddresses(dual.Info().Addresses, ipv6.Info().Addresses)
	spec := from(local.String())
	spec.DSCP, spec.ServiceLevel, spec.FlowLabel = 26, 3, 5
	near, far := end(t, dual, spec), end(t, ipv6, from(remote.String()))
	want := verbs.Path{
		Port: 1, QueuePair: 7, PSN: far.own.PSN, MTU: 4096, ServiceLevel: 3,
		GID: ip("fd00:2::2"), GIDIndex: 3, HopLimit: hopLimit, TrafficClass: 104, FlowLabel: 5,
	}
	if there, back := join(t, near, far); there != want || back.GID != ip("fd00:1::1") {
		t.Errorf("got %+v and %+v back, want %+v", there, back, want)
	}
}

func TestRoCEWithoutACommonFamilyDoesNotFallBack(t *testing.T) {
	e := roceEndpoint(t, transport.Settings{}, "fe80::1/64", "192.0.2.1/24")
	spec := transport.Spec{Route: transport.Route{Connect: transport.ConnectExchange}}
	_, err := e.pairsOn(e.facts.port, e.attached, spec)
	wantError(t, err, "no address family in common")
}

func TestInfiniBandGoesByLIDAndAddsAGRHOnlyIfAnEndNeedsIt(t *testing.T) {
	for _, needsGRH := range []bool{false, true} {
		nearPort, farPort := infiniBandPort(1, 0xffff), infiniBandPort(2, 0xffff)
		farPort.port.NeedsGRH = needsGRH
		there, back := join(t, infiniBandEnd(t, nearPort, 0), infiniBandEnd(t, farPort, 0))
		if there.LID != 2 || back.LID != 1 || there.GID.IsValid() != needsGRH || back.GID.IsValid() != needsGRH {
			t.Errorf("with GRH needed %v, got %+v and %+v back", needsGRH, there, back)
		}
		if needsGRH && there.GID != farPort.port.GIDs[0].Value {
			t.Errorf("got GID %v, want the peer's link-local one", there.GID)
		}
	}
}

func TestInfiniBandNeedsIPoIBForRDMACMAlone(t *testing.T) {
	spec := from("192.0.2.1")
	spec.Connect = transport.ConnectCM
	bare := fakeEndpoint(t, infiniBandPort(1, 0xffff), transport.Settings{})
	if info := bare.Info(); info.LinkLayer != transport.InfiniBand || info.Multipath || info.GID != "fe80::2:0:0:1" {
		t.Errorf("got %+v", info)
	}
	_, err := bare.pairsOn(bare.facts.port, bare.attached, spec)
	if wantError(t, err, "IPoIB"); !errors.Is(err, transport.ErrUnsupported) {
		t.Errorf("%v is not a reason to skip", err)
	}
	withIPoIB := fakeEndpoint(t, infiniBandPort(1, 0xffff).with(netdev(2, "ib0", "192.0.2.1/24")), transport.Settings{})
	if p := end(t, withIPoIB, spec); p.source.iface != "ib0" {
		t.Errorf("connects from %+v", p.source)
	}
}

func TestOnePartitionJoinsAtDifferentIndexes(t *testing.T) {
	full := infiniBandEnd(t, infiniBandPort(1, 0xffff, 0x8002), 0x8002)
	limited := infiniBandEnd(t, infiniBandPort(2, 0xffff, 0x8003, 0x0002), 0x8002)
	if join(t, full, limited); full.pkeyIndex != 1 || limited.pkeyIndex != 2 {
		t.Errorf("got indexes %d and %d, want 1 and 2", full.pkeyIndex, limited.pkeyIndex)
	}
	wantError(t, limited.agree(told(t, limited)), "both ports are limited members of partition 0x0002")
	outsider := infiniBandEnd(t, infiniBandPort(3, 0xffff), 0)
	wantError(t, full.agree(told(t, outsider)), "partitions 0x8002 and 0xffff", "set pkey")
}

func TestBothEndsTakeTheSmallerMTU(t *testing.T) {
	for _, mtus := range [][2]int{{4096, 1024}, {1024, 4096}} {
		near := end(t, roceEndpoint(t, transport.Settings{MTU: mtus[0]}, "192.0.2.1/24"), from("192.0.2.1"))
		far := end(t, roceEndpoint(t, transport.Settings{MTU: mtus[1]}, "192.0.2.2/24"), from("192.0.2.2"))
		if there, back := join(t, near, far); there.MTU != 1024 || back.MTU != 1024 {
			t.Errorf("%v gave %d and %d", mtus, there.MTU, back.MTU)
		}
		for imposed, want := range map[int]int{4096: 1024, 512: 512} {
			if got := far.withLinkSettings(verbs.Path{MTU: imposed}).MTU; got != want {
				t.Errorf("rdma_cm's %d became %d, want %d", imposed, got, want)
			}
		}
	}
}

func TestPathFromRDMACMKeepsItsClassUnlessOneIsSet(t *testing.T) {
	p := end(t, roceEndpoint(t, transport.Settings{}, "192.0.2.1/24"), from("192.0.2.1"))
	got := p.withLinkSettings(verbs.Path{ServiceLevel: 5, TrafficClass: 96})
	if got.ServiceLevel != 5 || got.TrafficClass != 96 {
		t.Errorf("got %+v", got)
	}
}

func TestReadDepthIsTheMinimumInEachDirection(t *testing.T) {
	for _, c := range []struct{ configured, there, back int }{{0, 4, 8}, {128, 4, 8}, {6, 4, 6}, {2, 2, 2}} {
		deep := roceEndpoint(t, transport.Settings{}, "192.0.2.1/24")
		shallow := roceEndpoint(t, transport.Settings{}, "192.0.2.1/24")
		deep.device.Limits = verbs.Limits{ReadsIn: 128, ReadsOut: 128}
		shallow.device.Limits = verbs.Limits{ReadsIn: 4, ReadsOut: 8}
		spec := from("192.0.2.1")
		spec.ReadDepth = c.configured
		near, far := end(t, deep, spec), end(t, shallow, spec)
		if join(t, near, far); near.readsOut != c.there || far.readsOut != c.back || far.own.ReadsIn != c.there {
			t.Errorf("%+v: got %d there, of which %d are served, and %d back",
				c, near.readsOut, far.own.ReadsIn, far.readsOut)
		}
	}
}

func TestImpossibleOffersAreRejected(t *testing.T) {
	p := end(t, roceEndpoint(t, transport.Settings{}, "192.0.2.1/24"), from("192.0.2.1"))
	for _, offer := range []address{{}, {MTU: 128}, {MTU: 1500}, {MTU: 8192}, {MTU: 1024, ReadsIn: -1}} {
		if err := p.agree(offer); !errors.Is(err, transport.ErrRejected) {
			t.Errorf("%+v gave %v", offer, err)
		}
	}
	wantError(t, p.exchange(address{QueuePairs: []uint32{1, 2}}), "2 queue pairs for 1")
}

func TestAutoConnectsByRDMACMOnIWARPAlone(t *testing.T) {
	for _, c := range []struct {
		configured string
		iwarp      bool
		want       string
	}{
		{"auto", false, transport.ConnectExchange}, {"auto", true, transport.ConnectCM},
		{transport.ConnectCM, false, transport.ConnectCM}, {transport.ConnectCM, true, transport.ConnectCM},
		{transport.ConnectExchange, false, transport.ConnectExchange}, {transport.ConnectExchange, true, ""},
	} {
		if got, err := connectMode(c.configured, c.iwarp); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}

func TestIWARPRefusesAnExchangeAndOpensItsReadSink(t *testing.T) {
	e := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	spec := from("192.0.2.1")
	spec.Connect, spec.Posts = transport.ConnectExchange, transport.Read
	_, err := e.pairsOn(e.facts.port, e.attached, spec)
	wantError(t, err, `irdma0 cannot connect by "exchange"`)

	iwarp := bufferFor(spec, true).access
	roce := bufferFor(spec, false).access
	if iwarp != verbs.RemoteWrite || roce != 0 {
		t.Errorf("a read sink has access %#x on iWARP and %#x on RoCE", iwarp, roce)
	}
}

func TestWhatADeviceLacksIsUnsupportedInEitherRole(t *testing.T) {
	e := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	supported := transport.Spec{Posts: transport.Send | transport.Write | transport.Read, Size: 1 << 30}
	if err := e.supports(supported); err != nil {
		t.Error(err)
	}
	e.device.Limits.ReadsIn = 0
	for phrase, spec := range map[string]transport.Spec{
		"irdma0 has no atomics":        {Serves: transport.Atomic},
		"irdma0 has no immediate data": {Posts: transport.Send | transport.Immediate},
		"irdma0 has no RDMA reads":     {Posts: transport.Read},
		"at most 1073741824 bytes":     {Size: 1<<30 + 1},
	} {
		err := e.supports(spec)
		if wantError(t, err, phrase); !errors.Is(err, transport.ErrUnsupported) {
			t.Errorf("%v is not a reason to skip", err)
		}
	}
}

func TestTwoPortsWithOneLIDAreOnDifferentSubnets(t *testing.T) {
	near := infiniBandEnd(t, infiniBandPort(1, 0xffff), 0)
	itself := told(t, near)
	testkit.Check(t, near.agree(itself))

	other := itself
	other.GID = ip("fe80::9")
	err := near.agree(other)
	wantError(t, err, "both ports have LID 1")
	if !errors.Is(err, transport.ErrUnsupported) {
		t.Errorf("got %v, want a reason to skip", err)
	}
	other.NeedsGRH = true // a virtual port of the same adapter
	testkit.Check(t, near.agree(other))
}
