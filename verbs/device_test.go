//go:build rdma

// These tests need an InfiniBand or RoCE device whose first port is active. Soft-RoCE will do.

package verbs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/verbs"
)

func Example_onADevice() {
	Example()
	// Output: received "hello"
}

// loop is two queue pairs that are connected to each other.
type loop struct {
	device        *verbs.Device
	queue         *verbs.CompletionQueue
	domain        *verbs.Domain
	local, remote *verbs.Memory
	near, far     *verbs.QueuePair
}

func newLoop(t *testing.T) *loop {
	const access = verbs.RemoteRead | verbs.RemoteWrite
	capacity := verbs.Capacity{Sends: 40, Receives: 40, Inline: 64}
	l := &loop{device: must(verbs.Open(must(verbs.Devices())[0]))}
	l.queue = must(l.device.NewCompletionQueue(160))
	l.domain = must(l.device.NewDomain())
	l.local = must(l.domain.NewMemory(8192, 0))
	l.remote = must(l.domain.NewMemory(8192, access))
	l.near = must(l.domain.NewQueuePair(l.queue, capacity))
	l.far = must(l.domain.NewQueuePair(l.queue, capacity))
	port := must(l.device.Port(1))
	connect(l.near, port, l.far.Number, 0)
	connect(l.far, port, l.near.Number, access)
	t.Cleanup(func() { l.close(t) })
	return l
}

func (l *loop) close(t *testing.T) {
	for _, object := range []io.Closer{l.near, l.far, l.local, l.remote, l.domain, l.queue, l.device} {
		if err := object.Close(); err != nil {
			t.Errorf("closing the %T: %v", object, err)
		}
	}
}

// request reaches the start of the remote memory.
func (l *loop) request(op verbs.Op, offset, length int) verbs.Request {
	return verbs.Request{
		ID: 7, Op: op, Memory: l.local, Offset: offset, Length: length,
		RemoteAddress: l.remote.Address, RemoteKey: l.remote.RemoteKey,
	}
}

func TestWhatIsWrittenCanBeReadBack(t *testing.T) {
	l := newLoop(t)
	for _, length := range []int{0, 5, 3000} { // empty, inline, and several packets
		want := bytes.Repeat([]byte{byte(length)}, length)
		copy(l.local.Bytes[1:], want)
		write := l.request(verbs.Write, 1, length)
		read := l.request(verbs.Read, 4096, length)
		for _, request := range []verbs.Request{write, read} {
			check(l.near.Post(request))
			if got := next(l.queue); got != (verbs.Completion{ID: 7, QueuePair: l.near.Number}) {
				t.Fatalf("%+v gave %+v", request, got)
			}
		}
		if !bytes.HasPrefix(l.remote.Bytes, want) || !bytes.HasPrefix(l.local.Bytes[4096:], want) {
			t.Errorf("%d bytes did not go there and back", length)
		}
	}
}

func TestAWrongKeyFailsAndFlushesTheOtherRequestsInOrder(t *testing.T) {
	l := newLoop(t)
	for id := range uint64(40) {
		check(l.near.Post(verbs.Request{ID: id, Op: verbs.Receive, Memory: l.local, Length: 8}))
	}

	write := l.request(verbs.Write, 0, 8)
	write.ID = 100
	write.RemoteKey++
	check(l.near.Post(write))

	completions := make([]verbs.Completion, 64)
	var flushed uint64
	var largestBatch int
	for deadline := time.Now().Add(time.Minute); flushed < 40 && time.Now().Before(deadline); {
		count := must(l.queue.Poll(completions))
		largestBatch = max(largestBatch, count)
		for _, got := range completions[:count] {
			switch {
			case got.ID == write.ID && errors.Is(got.Err, verbs.ErrRemoteAccess):
			case got.ID == flushed && errors.Is(got.Err, verbs.ErrFlushed):
				flushed++
			default:
				t.Fatalf("after %d flushed receives came %+v", flushed, got)
			}
		}
	}
	if flushed != 40 || largestBatch > 32 {
		t.Errorf("%d receives were flushed, up to %d at a time", flushed, largestBatch)
	}
}

func TestASendThatFindsNoReceiveFails(t *testing.T) {
	l := newLoop(t)
	check(l.near.Post(l.request(verbs.Send, 0, 8)))
	if got := next(l.queue); !errors.Is(got.Err, verbs.ErrRNRRetryExceeded) {
		t.Errorf("got %+v", got)
	}
}

func TestABadRequestIsRefusedAndHarmsNothing(t *testing.T) {
	l := newLoop(t)
	for _, request := range []verbs.Request{
		l.request(verbs.Write, -1, 1), l.request(verbs.Write, 0, -1),
		l.request(verbs.Write, 8192, 1), l.request(0, 0, 1),
	} {
		if err := l.near.Post(request); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%+v gave %v", request, err)
		}
	}
	check(l.near.Post(l.request(verbs.Write, 8191, 1)))
	check(next(l.queue).Err)
}

func TestAPortThatDoesNotExistIsAnError(t *testing.T) {
	l := newLoop(t)
	for _, number := range []int{0, 257} {
		if _, err := l.device.Port(number); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("port %d gave %v", number, err)
		}
	}
}

func TestTooLargeAnInlineSizeIsLoweredToWhatTheDeviceTakes(t *testing.T) {
	l := newLoop(t)
	pair := must(l.domain.NewQueuePair(l.queue, verbs.Capacity{Sends: 1, Inline: 1 << 20}))
	defer pair.Close()
	if got := pair.Capacity.Inline; got < 1 || got >= 1<<20 {
		t.Errorf("got %d bytes", got)
	}
}

func TestPostingAndPollingDoNotAllocate(t *testing.T) {
	l := newLoop(t)
	completions := make([]verbs.Completion, 4)
	allocations := testing.AllocsPerRun(20, func() {
		check(l.near.Post(l.request(verbs.Write, 0, 8)))
		must(l.queue.Poll(completions))
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestClosingTooEarlyFailsAndLeavesTheObjectOpen(t *testing.T) {
	l := newLoop(t)
	for _, object := range []io.Closer{l.device, l.domain, l.queue} {
		if err := object.Close(); !errors.Is(err, syscall.EBUSY) {
			t.Errorf("closing the %T gave %v", object, err)
		}
	}
	check(l.near.Post(l.request(verbs.Write, 0, 8)))
	check(next(l.queue).Err)
}

func TestClosingFromTwoGoroutinesEndsWaitsAndLaterCallsFail(t *testing.T) {
	l := newLoop(t)
	wantClosed := func(call string, err error) {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s gave %v", call, err)
		}
	}
	var all sync.WaitGroup
	all.Go(func() { wantClosed("Wait", l.queue.Wait(time.Time{})) })
	all.Go(func() { wantClosed("NextEvent", errorOf(l.device.NextEvent(context.Background()))) })
	all.Go(func() { l.close(t) })
	all.Go(func() { l.close(t) })
	all.Wait()

	wantClosed("Port", errorOf(l.device.Port(1)))
	wantClosed("PKeys", errorOf(l.device.PKeys(1)))
	wantClosed("PKey", errorOf(l.device.PKey(1, 0)))
	wantClosed("NewDomain", errorOf(l.device.NewDomain()))
	wantClosed("NewCompletionQueue", errorOf(l.device.NewCompletionQueue(1)))
	wantClosed("NewMemory", errorOf(l.domain.NewMemory(1, 0)))
	wantClosed("NewQueuePair", errorOf(l.domain.NewQueuePair(l.queue, verbs.Capacity{})))
	wantClosed("Poll", errorOf(l.queue.Poll(nil)))
	wantClosed("Arm", l.queue.Arm())
	wantClosed("Resize", l.queue.Resize(1))
	wantClosed("Init", l.near.Init(1, 0, 0))
	wantClosed("ReadyToReceive", l.near.ReadyToReceive(verbs.Path{MTU: 256}, 0, 0))
	wantClosed("ReadyToSend", l.near.ReadyToSend(verbs.Sending{}))
	wantClosed("Post", l.near.Post(l.request(verbs.Send, 0, 1)))
	l.queue.Wake()
	if l.queue.Depth() != 0 || l.local.Bytes != nil {
		t.Error("a closed object still shows its contents")
	}
}

func TestPostingFromClosedMemoryFails(t *testing.T) {
	l := newLoop(t)
	check(l.local.Close())
	if err := l.near.Post(l.request(verbs.Write, 0, 8)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func errorOf[T any](_ T, err error) error { return err }
