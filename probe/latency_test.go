package probe

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
)

func TestEveryOperationTimesWholeRoundTrips(t *testing.T) {
	const roundTrip, samples = 200 * time.Microsecond, 4
	for _, op := range opsOfKind[Latency] {
		for _, wait := range []Wait{WaitAuto, WaitPoll, WaitEvent} {
			t.Run(string(op)+"/"+string(wait), func(t *testing.T) {
				spec := latency(op, samples)
				spec.Wait = wait
				link := simulate(t, &sim.Fabric{RoundTrip: roundTrip}).connect(spec)
				for range 2 {
					result := link.measure()
					wantOutcome(t, result, samples, 0, "")
					if all := roundTrips(result); len(all) != samples || slices.Min(all) < roundTrip {
						t.Errorf("got %v; want %d of at least %v", all, samples, roundTrip)
					}
				}
				want := 2 * samples
				if op.TwoSided() {
					want += 2 // an opener for each run
				}
				if got := link.wire().Usage().Messages; got != want {
					t.Errorf("posted %d messages, want %d", got, want)
				}
			})
		}
	}
}

func TestFailureKeepsEarlierSamplesAndFailsTheRest(t *testing.T) {
	for reason, status := range map[Reason]sim.Status{
		RetryExceeded: sim.RetryExceeded, RNRRetryExceeded: sim.RNRRetryExceeded, RemoteAccess: sim.RemoteAccess,
		RemoteError: sim.RemoteError, LocalError: sim.LocalError, Disconnected: sim.Disconnected,
	} {
		t.Run(string(reason), func(t *testing.T) {
			link := simulate(t, &sim.Fabric{}).connect(latency(Write, 5))
			link.wire().Inject(sim.Fault{After: 2, Status: status})
			result := link.measure()
			wantOutcome(t, result, 5, 3, reason)
			if len(roundTrips(result)) != 2 || result.Detail != "simulated failure" {
				t.Errorf("got %+v; want two samples and the device's words", result)
			}
			wantOutcome(t, link.measure(), 5, 5, reason)
			if posts := link.wire().Usage().Posts; posts != 3 {
				t.Errorf("%d posts; want none after the third, which failed", posts)
			}
		})
	}
}

func TestRefusedPostNamesItsErrno(t *testing.T) {
	for errno, reason := range map[syscall.Errno]Reason{syscall.EPIPE: Disconnected, syscall.ENOMEM: LocalError} {
		link := simulate(t, &sim.Fabric{}).connect(latency(Read, 3))
		link.wire().Inject(sim.Fault{After: 1, Refusal: errno})
		result := link.measure()
		wantOutcome(t, result, 3, 2, reason)
		if !strings.Contains(result.Detail, errno.Error()) {
			t.Errorf("detail %q lacks %q", result.Detail, errno)
		}
	}
}

func TestDeadlineEndsAWaitThatNothingElseWould(t *testing.T) {
	for _, wait := range []Wait{WaitAuto, WaitPoll, WaitEvent} {
		spec := latency(Write, 3)
		spec.Wait, spec.Timeout = wait, 20*time.Millisecond
		link := simulate(t, &sim.Fabric{}).connect(spec)
		link.wire().Inject(sim.Fault{After: 1, BlackHole: true})
		began := time.Now()
		wantOutcome(t, link.measure(), 3, 2, Timeout)
		if took := time.Since(began); took < spec.Timeout {
			t.Errorf("wait %s gave up after %v, before its timeout", wait, took)
		}
	}
}

func TestHostPauseBeyondTheDeadlineIsNoTimeout(t *testing.T) {
	spec := latency(Write, 1)
	spec.Timeout = time.Millisecond
	link := simulate(t, &sim.Fabric{RoundTrip: 5 * time.Microsecond}).connect(spec)
	link.wire().Inject(sim.Fault{PauseInPost: 10 * time.Millisecond})
	wantOutcome(t, link.measure(), 1, 0, "")
}

func TestUnansweredPingBlamesTheDaemonOnlyIfItWasDelivered(t *testing.T) {
	for reason, fault := range map[Reason]sim.Fault{NoReply: {Unheard: true}, Timeout: {BlackHole: true}} {
		spec := latency(Send, 3)
		spec.Timeout = 10 * time.Millisecond
		link := simulate(t, &sim.Fabric{}).connect(spec)
		link.wire().Inject(fault)
		wantOutcome(t, link.measure(), 3, 3, reason)
	}
}

func TestPingPongOpenerIsNotTimed(t *testing.T) {
	const delay = 50 * time.Millisecond
	link := simulate(t, &sim.Fabric{}).connect(latency(Send, 1))
	link.wire().Inject(sim.Fault{Delay: delay})
	began := time.Now()
	result := link.measure()
	took := time.Since(began)
	wantOutcome(t, result, 1, 0, "")
	if sample := roundTrips(result)[0]; sample > took-delay {
		t.Errorf("a sample of %v in a run of %v includes the opener's %v", sample, took, delay)
	}
}

func TestWrongAtomicValueIsCorrupt(t *testing.T) {
	for _, op := range []Op{FetchAdd, CmpSwap} {
		link := simulate(t, &sim.Fabric{}).connect(latency(op, 5))
		link.wire().Inject(sim.Fault{After: 3, Corrupt: true})
		wantOutcome(t, link.measure(), 5, 2, Corrupt)
	}
}

// settled returns a link that whose median is 5 µs.
func settled(t testing.TB, wait Wait) pair {
	spec := latency(Write, 20)
	spec.Wait = wait
	link := simulate(t, &sim.Fabric{RoundTrip: 5 * time.Microsecond}).connect(spec)
	wantOutcome(t, link.measure(), 20, 0, "")
	return link
}

// stallsFor reports whether a delay in the fabric counts as a stall. It does not
// if the host is truly late for half of the delay.
func (p pair) stallsFor(delay time.Duration) bool {
	p.wire().Inject(sim.Fault{After: 7, Delay: delay})
	result := p.measure()
	return result.Stalls >= 1 && slices.Max(result.Samples) >= delay
}

func TestRecoveryInTheFabricIsAStall(t *testing.T) {
	for _, wait := range []Wait{WaitAuto, WaitPoll} {
		if !settled(t, wait).stallsFor(time.Second) {
			t.Errorf("with wait: %s it is no stall", wait)
		}
	}
}

func BenchmarkShortRecoveryIsAStall(b *testing.B) {
	link := settled(b, WaitAuto)
	stalls := 0
	for b.Loop() {
		if link.stallsFor(2 * time.Millisecond) {
			stalls++
		}
	}
	b.ReportMetric(float64(stalls)/float64(b.N), "stalls/recovery")
}

func TestPauseOfTheHostIsWithheld(t *testing.T) {
	const pause = 20 * time.Millisecond
	for _, fault := range []sim.Fault{{After: 7, PauseInPost: pause}, {After: 7, PauseInPoll: pause}} {
		link := settled(t, WaitPoll)
		link.wire().Inject(fault)
		result := link.measure()
		wantOutcome(t, result, 20, 0, "")
		if len(result.HostDelays) == 0 || slices.Max(result.HostDelays) < pause/2 || slices.Max(result.Withheld) < pause {
			t.Errorf("%+v was not withheld: %+v", fault, result)
		}
	}
}

func TestRunsAllocateNothingPerSample(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	const samples = 20_000
	link := rails.connect(latency(Write, samples))
	if perRun := testing.AllocsPerRun(5, func() { link.measure() }); perRun > samples/200 {
		t.Errorf("a run of %d samples makes %v allocations", samples, perRun)
	}
}
