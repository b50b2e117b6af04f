package mesh

import (
	"crypto/rand"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	oldSecret = "0123456789abcdef0123456789abcdef\n"
	newSecret = "the quick brown fox jumps over the lazy dog\n"
)

func (n *testNode) setSecrets(file string) {
	n.t.Helper()
	var err error
	if n.keyring, err = control.ParseKeyring([]byte(file)); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) awaitRefusals(cause api.Refusal, least uint64) {
	n.t.Helper()
	n.await("refusals as "+string(cause), func() bool { return n.Status().Refusals[cause] >= least })
}

func TestSecretsRotateNodeByNodeWithoutAFailure(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		for _, n := range []*testNode{a, b} {
			n.setSecrets(oldSecret)
			n.start(oneRail, onlyPing+setup)
		}
		a.awaitUp(2)
		b.awaitUp(2)
		for _, file := range []string{oldSecret + newSecret, newSecret + oldSecret, newSecret} {
			for _, n := range []*testNode{a, b} {
				n.setSecrets(file)
				n.reload(oneRail, onlyPing+setup)
				a.awaitMore(successes, 2)
				b.awaitMore(successes, 2)
			}
		}
		a.expect("connects", connects, 1)
		b.expect("connects", connects, 1)
		neverFailed(a, b)
	})
}

func TestRemovingASecretEndsTheConnectionsMadeWithIt(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		for _, n := range []*testNode{a, b} {
			n.setSecrets(oldSecret)
			n.start(oneRail, "probes:\n"+setup)
		}
		a.awaitUp(1)
		b.setSecrets(newSecret)
		b.reload(oneRail, noProbes)
		a.awaitLinks(1, probe.Skipped, probe.NotListed)
		b.awaitRefusals(api.RefusedSecret, 1)
		b.awaitSessions(0)
	})
}

func TestAListedAddressWithoutTheSecretIsRefused(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.setSecrets(oldSecret)
		b.start(oneRail, noProbes)
		if _, err := a.tryDial(b, operator); err == nil {
			t.Error("it was let in")
		}
		b.awaitRefusals(api.RefusedSecret, 1)
	})
}

func TestWithTheSecretAPeerMayCallFromAnyAddress(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "elsewhere")
		a, b := nodes[0], nodes[1]
		b.peers["a"] = nodes[2].address.String()
		delete(a.peers, "elsewhere")
		delete(b.peers, "elsewhere")
		a.setSecrets(oldSecret)
		b.setSecrets(oldSecret)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)
	})
}

func TestUnknownCallersGetNothingAndKeepNoPeerOut(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.start(oneRail, noProbes, noLimits)
		call := func(say []byte) net.Conn {
			conn, err := b.network.Dial(t.Context(), netip.AddrPortFrom(a.address, 0), netip.AddrPortFrom(b.address, controlPort))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { conn.Close() })
			_, _ = conn.Write(say) // it may hang up first
			return conn
		}

		noise := make([]byte, 4096)
		_, _ = rand.Read(noise)
		for _, say := range [][]byte{append([]byte{0, 0, 8, 0}, noise...), {0x7f, 0xff, 0xff, 0xff}, []byte("GET / HTTP/1.1\r\n\r\n")} {
			conn := call(say)
			_ = conn.SetReadDeadline(time.Now().Add(patience))
			if answer, _ := io.ReadAll(conn); len(answer) > 0 {
				t.Errorf("%.20q was answered with %q", say, answer)
			}
		}
		b.awaitRefusals(api.RefusedMalformed, 3)

		const idle = 1000
		for range idle {
			call(nil)
		}
		a.start(oneRail, allProbes, noLimits)
		a.awaitUp(3)
		b.awaitRefusals(api.RefusedHandshake, idle)
		a.awaitMore(successes, 2)
		neverFailed(a)
	})
}

func TestOnePeerCannotTakeAWholeRail(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "c")
		b := nodes[1]
		b.start(oneRail, noProbes, "limits: {qps_per_peer: 2, memory_per_peer: 1MiB}\n")
		greedy, modest := nodes[0].dial(b, operator), nodes[2].dial(b, guest)

		large := pingSpec
		large.Size = 2 << 20
		greedy.expect("too much memory", greedy.open(greedy.opening(large)), probe.NoResources)
		greedy.mustOpen(pingSpec)
		greedy.mustOpen(pingSpec)
		greedy.expect("a third queue pair", greedy.open(greedy.opening(pingSpec)), probe.NoResources)
		modest.mustOpen(pingSpec)
		b.awaitRefusals(api.RefusedMemory, 1)
		b.awaitRefusals(api.RefusedQueuePairs, 1)

		greedy.Close()
		b.awaitQueuePairs(1)
		nodes[0].dial(b, guest).mustOpen(pingSpec)
	})
}

func TestAGuestCannotMoveMoreByCallingItLatencyOrByBeingADaemon(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)
		flood, endless := pingSpec, transferSpec
		flood.Size, flood.Samples, endless.Bytes = 1<<20, 1000, 1<<40

		for _, role := range []role{guest, daemon} {
			v := a.dial(b, role)
			v.expect("a flood of samples", v.open(v.opening(flood)), probe.Budget)
			v.expect("an endless transfer", v.admit(v.mustOpen(endless)), probe.Budget)
		}
		a.dial(b, operator).mustOpen(flood)
	})
}

func TestAHostLosesItsLinksWhenItsPeerIsListedElsewhere(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "elsewhere")
		a, b := nodes[0], nodes[1]
		delete(a.peers, "elsewhere")
		delete(b.peers, "elsewhere")
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)

		b.peers["a"] = nodes[2].address.String()
		b.reload(oneRail, noProbes)
		a.awaitLinks(1, probe.Skipped, probe.NotListed)
		b.awaitQueuePairs(0)
		neverFailed(a)
	})
}

func TestAPeersLastAddressStandsWhileTheNameServiceIsDown(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.peers["b"] = "b.example"
		a.network.setName("b.example", b.address)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)

		a.network.setName("b.example", netip.Addr{})
		b.stop()
		b.start(oneRail, noProbes)
		a.await("a second connection", func() bool { return a.total(connects) == 2 })
	})
}
