package probe

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func overTCP(t *testing.T) *rails {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	testkit.Check(t, free.Close())
	open := func(listenPort int) *Port {
		host := &Host{Address: loopback, ListenPort: uint16(listenPort)}
		port := testkit.Must(host.Open(PortConfig{Transport: TransportTCP}))
		t.Cleanup(func() { testkit.Check(t, port.Close()) })
		return port
	}
	return &rails{t: t, far: open(free.Addr().(*net.TCPAddr).Port), near: open(0), route: Route{From: loopback, To: loopback}}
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
			rails.connect(spec).wantTransfer()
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
			testkit.Check(t, err)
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
			address := transport.EncodeAddress(map[string]int{"port": peer.Addr().(*net.TCPAddr).Port})
			link, err := rails.near.Connect(t.Context(), latency(Send, 1), rails.route, answer(address))
			testkit.Check(t, err)
			defer link.Close()
			wantOutcome(t, resultOf(t, link.Run), 1, 1, RemoteError)
		})
	}
}

func TestSetupTimeIsTheSumOfTheStepsBeforeTeardown(t *testing.T) {
	rails := overTCP(t)
	spec := Defaults(CM, "")
	spec.Connections, spec.Timeout = 300, forever // more than a listener lets wait
	var responder *Responder

	result := rails.near.TimeSetups(t.Context(), spec, rails.route, rails.accept(&responder))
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

	again := rails.near.TimeSetups(t.Context(), spec, rails.route, answer(responder.Address()))
	wantOutcome(t, &again, 300, 300, Rejected)
}
