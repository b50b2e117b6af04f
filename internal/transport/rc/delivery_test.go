package rc

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

func TestOnlyIWARPEndsWritesAndTransfersWithARead(t *testing.T) {
	program := filepath.Join(t.TempDir(), "posts")
	output, err := exec.Command("cc", "-I..", "-o", program, "testdata/posts.c", "-libverbs").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for device, want := range map[string]string{
		"roce": `a completion is a delivery: yes
timed write: write(64) inline signalled
write transfer: write(128) write(128) signalled
send transfer: send(128) send(128) signalled
read transfer: read(128) read(128) signalled
ping: send(64) inline signalled
bidirectional: write(128) write(128) signalled
`,
		"iwarp": `a completion is a delivery: no
timed write: write(64) inline read(0) signalled
write transfer: write(128) write(128) read(0) signalled
send transfer: send(128) send(128) read(0) signalled
read transfer: read(128) read(128) signalled
ping: send(64) inline signalled
bidirectional: write(128) write(128) read(1) signalled
`,
	} {
		if got := string(testkit.Must(exec.Command(program, device).Output())); got != want {
			t.Errorf("on %s, got\n%swant\n%s", device, got, want)
		}
	}
}

func sixteen(posts transport.Ops) transport.Spec {
	spec := from("192.0.2.1")
	spec.Connect = transport.ConnectCM
	spec.Posts = posts
	spec.Sends = 16
	return spec
}

func TestAnIWARPSendQueueHasRoomForAReadAfterEveryMessage(t *testing.T) {
	iwarp := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	roce := roceEndpoint(t, transport.Settings{}, "192.0.2.1/24")
	for _, c := range []struct {
		on      *endpoint
		posts   transport.Ops
		entries int
	}{
		{iwarp, transport.Write, 32},
		{iwarp, transport.Send, 32},
		{iwarp, transport.Read, 16},
		{roce, transport.Write, 16},
	} {
		p := end(t, c.on, sixteen(c.posts))
		window := (&conn{pairs: p}).Granted().Sends
		if p.capacity.Sends != c.entries || window != 16 {
			t.Errorf("%v on %s: %d entries for a window of %d", c.posts, c.on.device.Name, p.capacity.Sends, window)
		}
	}
}

func TestAnIWARPWriteIsSkippedIfThePeerServesNoReads(t *testing.T) {
	e := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	testkit.Check(t, end(t, e, sixteen(transport.Write)).agree(address{MTU: 1024, ReadsIn: 1}))
	err := end(t, e, sixteen(transport.Write)).agree(address{MTU: 1024})
	if !errors.Is(err, transport.ErrUnsupported) {
		t.Errorf("got %v, want a reason to skip", err)
	}
}

func TestABidirectionalIWARPTransferReadsAByteAndSoNeedsANewPeer(t *testing.T) {
	e := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	oldPeer := address{MTU: 1024, ReadsIn: 16}
	for op, withOldPeer := range map[transport.Ops]error{
		transport.Write: transport.ErrUnsupported,
		transport.Send:  transport.ErrUnsupported,
		transport.Read:  nil, // its figure was always true, and it grants reads
	} {
		spec := sixteen(op | transport.Send)
		spec.Serves = spec.Posts
		spec.Bidirectional = true
		p := end(t, e, spec)
		access := bufferFor(spec, true).access
		if confirmSize(spec, true) != 1 || access != verbs.RemoteRead|verbs.RemoteWrite {
			t.Errorf("%v: it reads %d bytes and serves %v", op, confirmSize(spec, true), served(spec, true))
		}
		testkit.Check(t, p.agree(told(t, end(t, e, spec))))
		if err := p.agree(oldPeer); !errors.Is(err, withOldPeer) {
			t.Errorf("%v with an old peer: got %v, want %v", op, err, withOldPeer)
		}
	}
}

func TestABidirectionalIWARPTransferPostsNoMoreReadsThanMayBeOutstanding(t *testing.T) {
	e := fakeEndpoint(t, iwarpPort(netdev(2, "eth0", "192.0.2.1/24")), transport.Settings{})
	for bidirectional, want := range map[bool]int{true: 2, false: 16} {
		spec := sixteen(transport.Read)
		spec.ReadDepth, spec.Bidirectional = 2, bidirectional
		if window := (&conn{pairs: end(t, e, spec)}).Granted().Sends; window != want {
			t.Errorf("bidirectional %v: the window is %d", bidirectional, window)
		}
	}
}
