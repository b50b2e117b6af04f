//go:build fabric

package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// One of each kind: connected, polled datagram, and datagram with a descriptor.
var providers = []string{"tcp", "shm", "tcp;ofi_rxm"}

// overFabric stops both runners before it closes either endpoint, since two of shm in one process share their mappings.
func overFabric(t *testing.T, near, far string) *rails {
	open := func(provider string) *Port {
		port := testkit.Must((&Host{Address: loopback}).Open(PortConfig{Transport: TransportFabric, Provider: provider}))
		t.Cleanup(func() { testkit.Check(t, port.Close()) })
		return port
	}
	r := &rails{t: t, near: open(near), far: open(far), route: Route{From: loopback, To: loopback}}
	t.Cleanup(r.near.runner.close)
	t.Cleanup(r.far.runner.close)
	return r
}

func onEachProvider(t *testing.T, test func(*testing.T, *rails)) {
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) { test(t, overFabric(t, provider, provider)) })
	}
}

func TestFabricTimesEveryOperationOnEitherSideOfThePooledSize(t *testing.T) {
	onEachProvider(t, func(t *testing.T, rails *rails) {
		for _, op := range []Op{Send, Write, Read} {
			for _, size := range []int{1, 4096, 4097, hugeMessage} {
				spec := latency(op, 3)
				spec.Size = size
				link := rails.connect(spec)
				for range 2 {
					wantOutcome(t, link.measure(), 3, 0, "")
				}
			}
		}
	})
}

func TestFabricDeliversEveryByte(t *testing.T) {
	onEachProvider(t, func(t *testing.T, rails *rails) {
		for _, op := range []Op{Send, Write, Read} {
			for _, spec := range []Spec{bandwidth(op, 5, 500), bandwidth(op, hugeMessage, 3)} {
				for _, both := range []bool{false, true} {
					spec.Verify, spec.Bidirectional = true, both
					t.Log(op, spec.Size, "bidirectional:", both)
					rails.connect(spec).wantTransfer()
				}
			}
		}
	})
}

func TestFabricTakesAWindowDeeperThanItsQueues(t *testing.T) {
	onEachProvider(t, func(t *testing.T, rails *rails) {
		spec := bandwidth(Send, 64, 5000)
		spec.Depth, spec.RxDepth = 4096, 4096
		if result := rails.connect(spec).measure(); result.Bytes != spec.Bytes {
			t.Errorf("got %+v", result)
		}
	})
}

// Asleep, it would look only once in each PollInterval.
func TestAPolledResponderStaysAwakeThroughOneSidedSamples(t *testing.T) {
	const samples = 500
	result := overFabric(t, "shm", "shm").connect(latency(Write, samples)).measure()
	quick := 0
	for _, roundTrip := range roundTrips(result) {
		if roundTrip < transport.PollInterval/2 {
			quick++
		}
	}
	if quick < samples/4 {
		t.Errorf("only %d of %d samples were quicker than its sleep", quick, samples)
	}
}

func TestAPolledRunWarmsUpWithRoundTripsThatItsResultLeavesOut(t *testing.T) {
	const samples = 5
	for _, op := range []Op{Send, Write} {
		link := overFabric(t, "shm", "shm").connect(latency(op, samples))
		result := link.measure()
		wantOutcome(t, result, samples, 0, "")
		if len(roundTrips(result)) != samples || link.Progress() != samples || link.responder.conn.spec.Samples <= 2*samples {
			t.Errorf("%s: got %+v, with a responder for %d", op, result, link.responder.conn.spec.Samples)
		}
	}
}

// confineToOneCPU applies to every thread of the process, until the test ends.
func confineToOneCPU(t *testing.T) {
	var all, one unix.CPUSet
	testkit.Check(t, unix.SchedGetaffinity(0, &all))
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	confine := func(cpus *unix.CPUSet) {
		for range 2 { // the first round may miss a thread that starts meanwhile
			for _, task := range testkit.Must(os.ReadDir("/proc/self/task")) {
				_ = unix.SchedSetaffinity(testkit.Must(strconv.Atoi(task.Name())), cpus) // it may have ended
			}
		}
	}
	confine(&one)
	t.Cleanup(func() { confine(&all) })
}

func TestSamplesThatWaitForAPeerOnTheSameCPUAreTheHostsDelay(t *testing.T) {
	const samples = 100
	confineToOneCPU(t)
	for _, op := range []Op{Send, Write} {
		result := overFabric(t, "shm", "shm").connect(latency(op, samples)).measure()
		if result.Attempts != samples || len(result.HostDelays) < samples*9/10 {
			t.Errorf("%s: of %d attempts it kept %v", op, result.Attempts, result.Samples)
		}
	}
}

func TestWhatAProviderLacksIsUnsupportedAndNotImitated(t *testing.T) {
	rails := overFabric(t, "shm", "shm")
	sleeping, lanes := latency(Send, 1), bandwidth(Send, 64, 1)
	sleeping.Wait, lanes.QPs = WaitEvent, 2
	for want, spec := range map[string]Spec{"wait: event": sleeping, "qps": lanes, "atomics": latency(FetchAdd, 1), "immediate": latency(SendImm, 1)} {
		if _, err := rails.near.Connect(t.Context(), spec, rails.route, answer(nil)); ReasonOf(err) != Unsupported || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
	if _, err := rails.far.Accept(t.Context(), Offer{Spec: Defaults(CM, ""), Route: rails.route}); ReasonOf(err) != Unsupported {
		t.Errorf("cm: got %v", err)
	}
}

func TestConnectedFabricLinksSleepOnEventsAndUseSeveralLanes(t *testing.T) {
	rails := overFabric(t, "tcp", "tcp")
	for _, op := range []Op{Send, Write} {
		spec := latency(op, 20)
		spec.Wait = WaitEvent
		wantOutcome(t, rails.connect(spec).measure(), 20, 0, "")
	}
	spec := bandwidth(Write, 1000, 300)
	spec.QPs, spec.Verify = 3, true
	rails.connect(spec).wantTransfer()
}

func TestAConnectedFabricPeerThatClosesIsDisconnected(t *testing.T) {
	overFabric(t, "tcp", "tcp").wantDisconnectedOnceThePeerCloses(latency(Send, 1), bandwidth(Write, 100, 100))
}

func TestAFabricListenerTakesEachTicketOnce(t *testing.T) {
	rails, spec := overFabric(t, "tcp", "tcp"), Defaults(CM, "")
	spec.Connections, spec.Timeout = 5, forever
	var responder *Responder
	result := rails.near.TimeSetups(t.Context(), spec, rails.route, rails.accept(&responder))
	if wantOutcome(t, &result, 5, 0, ""); len(result.Steps) != 3 || result.Samples[4] <= 0 {
		t.Errorf("got %+v", result)
	}
	result = rails.near.TimeSetups(t.Context(), spec, rails.route, answer(responder.Address()))
	wantOutcome(t, &result, 5, 5, Rejected)
}

func TestAFabricAddressOfAnotherProviderOrShapeIsRefused(t *testing.T) {
	for provider, addresses := range map[string][]string{
		"shm":         {`{"provider":"tcp"}`, `{"provider":"shm"}`, `{"provider":"shm","name":"YWJj"}`},
		"tcp;ofi_rxm": {`{"provider":"tcp;ofi_rxm","name":"YWJj"}`},
	} {
		rails := overFabric(t, provider, provider)
		for _, address := range addresses {
			_, err := rails.near.Connect(t.Context(), latency(Send, 1), rails.route, answer([]byte(address)))
			if ReasonOf(err) != Unsupported {
				t.Errorf("%s: got %v", address, err)
			}
		}
	}
}

// shm has room for 1,024 messages that no receive takes.
func TestMessagesForClosedLinksNeitherPileUpNorReachTheirSuccessors(t *testing.T) {
	rails, spec := overFabric(t, "shm", "shm"), bandwidth(Send, 64, 2000)
	orphan := rails.connect(spec)
	testkit.Check(t, orphan.responder.Close())
	successor := rails.connect(latency(Send, 3))
	wantOutcome(t, orphan.measure(), 1, 0, "")
	wantOutcome(t, successor.measure(), 3, 0, "")
}

func TestARailWhoseLibraryKeepsAClosedLinksMessagesAsksToBeOpenedAgain(t *testing.T) {
	rails, spec := overFabric(t, "shm", "shm"), bandwidth(Send, 1<<20, 4)
	spec.Timeout = 50 * time.Millisecond
	link := rails.connect(spec)
	testkit.Check(t, link.responder.Close())
	wantOutcome(t, link.measure(), 1, 1, Timeout)
	testkit.Check(t, link.Close())
	select {
	case <-rails.near.Context().Done():
		if err := context.Cause(rails.near.Context()); !errors.Is(err, transport.ErrOutdated) {
			t.Errorf("got %v", err)
		}
	case <-time.After(forever / 2):
		t.Error("it goes on holding them")
	}
}

func TestAKeyOnASharedEndpointDiesWithItsLink(t *testing.T) {
	rails, spec := overFabric(t, "tcp;ofi_rxm", "tcp;ofi_rxm"), bandwidth(Read, 64, 1)
	rails.connect(latency(Send, 1)) // so that the responder goes on polling
	spec.Timeout = 2 * time.Second
	link := rails.connect(spec)
	testkit.Check(t, link.responder.Close())
	if result := link.measure(); result.Failures != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestLibfabricLeavesGoItsSignals(t *testing.T) {
	overFabric(t, "shm", "shm")
	files := func() int {
		found, err := filepath.Glob(fmt.Sprintf("/dev/shm/%d:*", os.Getpid()))
		testkit.Check(t, err)
		return len(found)
	}
	ctx, cancel := context.WithTimeout(t.Context(), forever/2)
	defer cancel()
	terminated, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	testkit.Check(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	<-terminated.Done()
	testkit.Check(t, ctx.Err())

	defer func() {
		if recover() == nil || files() != 2 { // the handlers of shm would have removed them
			t.Errorf("no panic, or %d files of shared memory", files())
		}
	}()
	var missing *Result
	missing.Attempts++
}
