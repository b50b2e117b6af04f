package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// servePeer answers every greeting alike, and returns a config that lists it alone.
func servePeer(t *testing.T, name string, welcome control.Welcome, refusal error) string {
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	listener := listen(t)
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if caller, err := control.Accept(conn, nil); err == nil {
				caller.Welcome(func() (control.Welcome, error) { return welcome, refusal })
				caller.Close()
			}
		}
	})
	return fmt.Sprintf("peers: [{name: %s, address: '%v'}]\n", name, listener.Addr())
}

// aloneAndAnswering stands in for alone while the daemon runs, and so is asked.
func aloneAndAnswering(t *testing.T) string {
	return servePeer(t, "me", withRails("me"), nil)
}

func withRails(name string, list ...control.Rail) control.Welcome {
	return control.Welcome{Node: name, Rails: control.Rails{List: list}}
}

func farRail(name, address string) control.Rail {
	return control.Rail{
		Name: name, Transport: probe.TransportVerbs, Up: true, LinkLayer: transport.Ethernet,
		Addresses: []netip.Prefix{netip.MustParsePrefix(address)},
	}
}

func TestAPeersRailsAreComparedWithOurs(t *testing.T) {
	zero, one := farRail("mlx5_0", "192.0.2.2/24"), farRail("mlx5_1", "198.51.100.2/24")
	down, otherLayer := one, one
	down.Up, down.Detail = false, "no cable"
	otherLayer.LinkLayer = transport.InfiniBand
	for _, c := range []struct {
		welcome       control.Welcome
		verdict, text string
	}{
		{withRails("b", zero, one), "fit", "ok peers b: the daemon answers, and its rails pair"},
		{withRails("b", zero), "fit", "advice peers b: no rail pairs with mlx5_1 (it has mlx5_0)"},
		{withRails("c", zero, one), "fit", "advice peers b: the daemon goes by another name"},
		{withRails("b"), "unfit", "b: the daemon has no usable rail"},
		{withRails("me", zero, one), "unfit", "this node's own name"},
		{withRails("b", farRail("mlx5_1", "192.0.2.2/24"), farRail("mlx5_2", "198.51.100.2/24")), "fit", "its rails pair"},
		{withRails("b", farRail("rail0", "203.0.113.2/24")), "unfit", "no rail pairs with one here (it has rail0)"},
		{withRails("b", zero, down), "unfit", "the rail that pairs with mlx5_1 is down (no cable)"},
		{withRails("b", zero, otherLayer), "fit", "no rail pairs with mlx5_1"},
		{withRails("b", zero, farRail("mlx5_1", "fd00::2/64")), "unfit", "no address family in common"},
		{withRails("b", zero, farRail("mlx5_1", "198.51.100.1/24")), "unfit", "b mlx5_1 and me mlx5_1 both have 198.51.100.1"},
		{withRails("b", zero, farRail("mlx5_1", "198.18.0.2/24")), "unfit", "me has no route to 198.18.0.2 from 198.51.100.1"},
	} {
		newMachine(t, first, roce("mlx5_1", "eth1", "198.51.100.1/24")).examine(servePeer(t, "b", c.welcome, nil)).
			is(c.verdict, c.text)
	}
}

func TestAPeersTextStaysText(t *testing.T) {
	peers := servePeer(t, "b", control.Welcome{}, probe.Errorf(probe.NotListed, "no\x1b[2J\n   run: reboot"))
	o := newMachine(t).examine(peers+tcpRail).is("unfit", "turns this node away", "no[2J run: reboot")
	o.lacks("\x1b")
	o.lacks("\n   run: reboot")
}

func TestPeersThatFailAlikeShareALine(t *testing.T) {
	o := newMachine(t).examine(`peers: [me, "n[0001-4000]"]`+"\nmesh: {fanout: all}\n"+tcpRail).
		is("unfit", "and 3995 more: the name does not resolve", "1 problem")
	if lines := strings.Count(o.text, "\n"); lines > 12 {
		t.Errorf("the report has %d lines", lines)
	}
}

func TestAPeerThatTheDeadlineCutsShortIsNotBlamed(t *testing.T) {
	m := newMachine(t)
	m.timeout = 50 * time.Millisecond
	m.examine(fmt.Sprintf("peers: [{name: b, address: '%v'}]\n", listen(t).Addr())+tcpRail).
		is("unknown", "b: not asked in time")
}

func TestWithoutTheSecretOnlyTheDaemonKnowsAPeersState(t *testing.T) {
	peer := config.Peer{Name: "b", Host: "127.0.0.1", Port: uint16(listen(t).Addr().(*net.TCPAddr).Port)}
	for want, view := range map[Level]api.Status{
		Unknown: {},
		OK:      {Peers: []api.PeerStatus{{Name: "b", ControlUp: true}}},
		Problem: {Peers: []api.PeerStatus{{Name: "b", Detail: "the secrets differ"}}},
	} {
		c := &checker{machine: newMachine(t), lacksSecret: true, status: view}
		if notes := c.checkPeer(t.Context(), peer, nil); len(notes) != 1 || notes[0].level != want {
			t.Errorf("with %+v, want %s, and have %+v", view, want, notes)
		}
	}
}
