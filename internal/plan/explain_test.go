package plan

import (
	"net/netip"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

func TestNeighboursAndMTUsExplainOnlyWhatTheyShow(t *testing.T) {
	gateway := netip.MustParseAddr("10.0.0.254")
	for name, test := range map[string]struct {
		change func(near, far *End)
		want   *api.HostFault
	}{
		"all is well":        {func(_, _ *End) {}, nil},
		"a router's MAC":     {func(near, _ *End) { near.Path.Gateway, near.Path.Neighbour = gateway, "router" }, nil},
		"an older responder": {func(near, far *End) { near.Path.Neighbour, far.Path = "stranger", nil }, nil},
		"a stranger answers": {
			func(near, _ *End) { near.Path.Neighbour = "stranger" },
			&api.HostFault{Cause: api.DuplicateAddress, Side: api.Responder},
		},
		"a permanent entry at the far end": {
			func(_, far *End) { far.Path.Neighbour, far.Path.Static = "old", true },
			&api.HostFault{Cause: api.WrongNeighbour, Side: api.Responder},
		},
		"another port in the subnet answers": {
			func(near, far *End) {
				near.Path.Neighbour, far.Holders = "sibling", []string{"eth1"}
				far.Rails = []control.Rail{{Name: "b", Interface: "eth1", Addresses: far.Rail.Addresses}}
			},
			&api.HostFault{Cause: api.WrongNeighbour, Side: api.Responder},
		},
		"a route's MTU": {
			func(near, _ *End) { near.Path.MTU = 1000 }, &api.HostFault{Cause: api.SmallMTU, Side: api.Initiator},
		},
		"silence is no cause": {
			func(near, _ *End) { near.Path.Neighbour, near.Path.Unanswered = "", true }, &api.HostFault{Side: api.EitherSide},
		},
	} {
		end := func(address, mac, neighbour string) End {
			rail := portsOf("a " + address)[0].Describe()
			return End{Rail: rail, Address: rail.Addresses[0].Addr(), Path: &control.Path{MAC: mac, Neighbour: neighbour, MTU: 1500}}
		}
		near, far := end("10.0.0.1/24", "one", "two"), end("10.0.0.2/24", "two", "one")
		test.change(&near, &far)
		got := Explain(near, far, 1024)
		if (got == nil) != (test.want == nil) || got != nil && (got.Cause != test.want.Cause || got.Side != test.want.Side) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
