package probe

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/tcp"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func overTCP(t *testing.T) *rails {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	open := func(port int) *Runner {
		endpoint, err := new(tcp.Driver).Open(transport.Settings{ControlHost: loopback, CMPort: uint16(port)})
		must(t, err)
		t.Cleanup(func() { must(t, endpoint.Close()) })
		return startRunner(t, endpoint)
	}
	return &rails{t: t, far: open(free.Addr().(*net.TCPAddr).Port), near: open(0), route: transport.Route{Local: loopback, Remote: loopback}}
}

// No socket buffer holds this much, so it is written and read in parts.
const hugeMessage = 8<<20 + 3

func TestTCPPingPongsAnySize(t *testing.T) {
	rails := overTCP(t)
	for _, size := range []int{1, 4096, hugeMessage} {
		for _, wait := range []Wait{WaitAuto, WaitEvent} {
			spec := latency(Send, 3)
			spec.Size, spec.Wait = size, wait
			wantOutcome(t, rails.connect(spec).measure(), 3, 0, "")
		}
	}
}

func TestTCPDeliversEveryByteOverSeveralLanes(t *testing.T) {
	rails := overTCP(t)
	for _, spec := range []Spec{bandwidth(Send, 5, 2000), bandwidth(Send, hugeMessage, 4)} {
		for _, both := range []bool{false, true} {
			spec.QPs, spec.Verify, spec.Bidirectional = 3, true, both
			if near, far := rails.connect(spec).transfer(7); !near || !far {
				t.Errorf("size %d, bidirectional %v: intact here %v, there %v", spec.Size, both, near, far)
			}
		}
	}
}

func TestTCPPeerThatClosesIsDisconnected(t *testing.T) {
	overTCP(t).wantDisconnectedOnceThePeerCloses(latency(Send, 1), bandwidth(Send, 100, 100))
}

func TestTCPMalformedFrameIsARemoteError(t *testing.T) {
	for name, frames := range map[string][]byte{
		"too long":          {0, 0, 0, 65, 0, 0, 0, 0},
		"a receipt too far": {0, 0, 0, 0, 0, 0, 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			rails := overTCP(t)
			peer, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			defer peer.Close()
			go func() {
				socket, err := peer.Accept()
				if err != nil {
					return
				}
				defer socket.Close()
				// A failure here shows as the wrong outcome.
				_, _ = io.CopyN(io.Discard, socket, int64(transport.TicketSize))
				_, _ = socket.Write(append([]byte{0}, frames...))
				_, _ = io.Copy(io.Discard, socket)
			}()
			link, err := rails.near.Open(t.Context(), latency(Send, 1), Initiator, rails.route)
			must(t, err)
			defer link.Close()
			must(t, link.Connect(t.Context(), transport.EncodeAddress(map[string]int{"port": peer.Addr().(*net.TCPAddr).Port})))
			wantOutcome(t, await(t, link.Begin()), 1, 1, RemoteError)
		})
	}
}

func TestSetupTimeIsTheSumOfTheStepsBeforeTeardown(t *testing.T) {
	rails := overTCP(t)
	spec := Defaults(CM, "")
	spec.Connections, spec.Timeout = 300, forever // more than a listener lets wait
	acceptor, err := rails.far.AcceptSetups(spec, rails.route)
	must(t, err)
	defer acceptor.Close()

	result := rails.near.TimeSetups(t.Context(), spec, rails.route, acceptor.Address())
	wantOutcome(t, &result, 300, 0, "")
	if len(result.Samples) != 300 || len(result.Steps) != 3 || result.Steps[2].Name != "destroy" {
		t.Fatalf("got %d samples and %d steps; want 300, and 3 that end with destroy", len(result.Samples), len(result.Steps))
	}
	var connecting time.Duration
	for i, sample := range result.Samples {
		connecting += result.Steps[0].Each[i]
		if want := result.Steps[0].Each[i] + result.Steps[1].Each[i]; sample != want || sample <= 0 {
			t.Fatalf("connection %d took %v, want %v", i, sample, want)
		}
	}
	if result.Steps[0].Total < connecting {
		t.Errorf("connect took %v in all, less than its parts' %v", result.Steps[0].Total, connecting)
	}

	again := rails.near.TimeSetups(t.Context(), spec, rails.route, acceptor.Address())
	wantOutcome(t, &again, 300, 300, Rejected)
}
