package probe

import (
	"fmt"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
)

func wantBytes(t *testing.T, result *Result, bytes int64) {
	t.Helper()
	wantOutcome(t, result, 1, 0, "")
	if result.Bytes != bytes {
		t.Errorf("moved %d bytes, want %d", result.Bytes, bytes)
	}
}

// The device fails the test if a window or a chain is too long.
func TestTransferMovesItsBytesWithinWhatWasGranted(t *testing.T) {
	for _, op := range opsOfKind[Bandwidth] {
		for _, c := range []struct{ qps, depth, postList, granted, messages int }{
			{1, 1, 0, 0, 9}, {1, 16, 16, 0, 101}, {1, 7, 5, 0, 101}, {4, 16, 0, 0, 203}, {8, 16, 0, 0, 3}, {1, 128, 0, 5, 101}, {40, 4, 1, 0, 999},
		} {
			t.Run(fmt.Sprint(op, c), func(t *testing.T) {
				spec := bandwidth(op, 100, c.messages)
				spec.QPs, spec.Depth, spec.PostList = c.qps, c.depth, c.postList
				link := simulate(t, &sim.Fabric{RoundTrip: 5 * time.Microsecond, MaxSends: c.granted}).connect(spec)
				wantBytes(t, link.measure(), spec.Bytes)
				lanes := map[int]bool{}
				for _, post := range link.wire().Usage().First {
					lanes[post.Lane] = true
				}
				if want := min(c.qps, c.messages); len(lanes) != want {
					t.Errorf("used %d lanes, want %d", len(lanes), want)
				}
				wantBytes(t, link.measure(), spec.Bytes)
			})
		}
	}
}

func TestWindowOpensFromOneToDepthAndThenChains(t *testing.T) {
	link := simulate(t, &sim.Fabric{}).connect(bandwidth(Write, 100, 400))
	wantBytes(t, link.measure(), 100*400)
	usage, posted := link.wire().Usage(), 0
	for i, post := range usage.First {
		posted += post.Count
		if completed := posted - post.InFlight; post.InFlight > 1+completed {
			t.Fatalf("post %d has %d in flight after %d completed", i, post.InFlight, completed)
		}
		if posted > 64 && posted < 400 && post.Count != 4 {
			t.Fatalf("post %d chains %d, want a quarter of the depth", i, post.Count)
		}
	}
	if usage.MostInFlight != 16 || usage.Messages != 400 {
		t.Errorf("%d messages, at most %d in flight; want 400 and 16", usage.Messages, usage.MostInFlight)
	}
}

// A busy host can only lower a rate or withhold it.
func TestRateReachesTheWiresAndNeverExceedsIt(t *testing.T) {
	const rate = 100e6
	link := simulate(t, &sim.Fabric{BytesPerSecond: rate}).connect(bandwidth(Write, 64<<10, 32))
	eventually(t, "a transfer reads within 10% of the wire's rate", func() bool {
		got := link.measure().BytesPerSecond
		if got > rate*1.001 {
			t.Fatalf("measured %g B/s on a wire of %g", got, rate)
		}
		return got > rate*0.9
	})
}

func TestRateOfASenderThatIsMerelyFlatOutIsReported(t *testing.T) {
	link := simulate(t, &sim.Fabric{}).connect(bandwidth(Write, 2, 1_000_000))
	eventually(t, "a rate is reported", func() bool { return link.measure().BytesPerSecond > 0 })
}

func TestRateOfAStarvedTransferIsWithheld(t *testing.T) {
	const pause = 200 * time.Millisecond
	link := simulate(t, &sim.Fabric{}).connect(bandwidth(Write, 100, 400))
	link.wire().Inject(sim.Fault{After: 20, PauseInPoll: pause})
	began := time.Now()
	result := link.measure()
	took := time.Since(began)
	wantBytes(t, result, 100*400)
	if result.BytesPerSecond != 0 || len(result.HostDelays) != 1 || result.HostDelays[0] < pause || result.HostDelays[0] > took {
		t.Errorf("got %+v; want no rate, and a host delay from %v to %v", result, pause, took)
	}
}

func TestNothingIsPostedAfterMaxDuration(t *testing.T) {
	spec := bandwidth(Write, 1000, 2000) // a message a millisecond
	spec.MaxDuration = 10 * time.Millisecond
	link := simulate(t, &sim.Fabric{BytesPerSecond: 1e6}).connect(spec)
	result := link.measure()
	posted := link.wire().Usage().Messages
	wantBytes(t, result, int64(posted)*1000)
	if posted > 10+spec.Depth {
		t.Errorf("posted %d messages; at most 10 complete in time, and a window follows", posted)
	}
}

func TestFailedTransferHasBytesButNoRate(t *testing.T) {
	for reason, fault := range map[Reason]sim.Fault{RetryExceeded: {After: 9, Status: sim.RetryExceeded}, Timeout: {After: 9, BlackHole: true}} {
		spec := bandwidth(Write, 100, 400)
		spec.Timeout = 10 * time.Millisecond
		link := simulate(t, &sim.Fabric{}).connect(spec)
		link.wire().Inject(fault)
		result := link.measure()
		wantOutcome(t, result, 1, 1, reason)
		if result.Bytes == 0 || result.Bytes >= spec.Bytes || result.BytesPerSecond != 0 {
			t.Errorf("got %+v; want some of the bytes and no rate", result)
		}
	}
}

// transfer runs a verified transfer, and says whether each end got the right bytes.
func (p pair) transfer(seed uint64) (nearIntact, farIntact bool) {
	t := p.rails.t
	t.Helper()
	p.FillPayload(seed)
	p.responder.FillPayload(seed)
	if p.spec.Bidirectional {
		reverse := p.responder.Begin()
		wantBytes(t, p.measure(), p.spec.Bytes)
		wantBytes(t, await(t, reverse), p.spec.Bytes)
	} else {
		wantBytes(t, p.measure(), p.spec.Bytes)
	}
	return p.PayloadIntact(seed), p.responder.PayloadIntact(seed)
}

func TestBidirectionalTransferMovesItsBytesEachWay(t *testing.T) {
	for _, op := range opsOfKind[Bandwidth] {
		spec := bandwidth(op, 100, 50)
		spec.Bidirectional, spec.Verify, spec.QPs = true, true, 2
		link := simulate(t, &sim.Fabric{}).connect(spec)
		for seed := range uint64(20) {
			if near, far := link.transfer(seed); !near || !far {
				t.Fatalf("%s: intact here %v, there %v", op, near, far)
			}
		}
	}
}

func TestVerifyFindsAWrongByteAtTheEndThatGotIt(t *testing.T) {
	for _, op := range opsOfKind[Bandwidth] {
		spec := bandwidth(op, 100_000, 1)
		spec.Verify = true
		link := simulate(t, &sim.Fabric{}).connect(spec)
		if near, far := link.transfer(1); !near || !far {
			t.Errorf("%s: a sound transfer is intact here %v, there %v", op, near, far)
		}
		if link.PayloadIntact(2) && link.responder.PayloadIntact(2) {
			t.Errorf("%s: an earlier transfer's bytes pass for the next one's", op)
		}
		fault := sim.Fault{Corrupt: true}
		if op == Send {
			fault.After = 1 // the opener
		}
		link.wire().Inject(fault)
		if near, far := link.transfer(2); near != (op != Read) || far != (op == Read) {
			t.Errorf("%s: a corrupt transfer is intact here %v, there %v", op, near, far)
		}
	}
}
