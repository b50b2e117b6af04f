package probe

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
)

func wantBytes(t testing.TB, result *Result, bytes int64) {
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

const wireRate = 100e6

// A busy host can only lower a rate or withhold it.
func TestRateNeverExceedsTheWires(t *testing.T) {
	link := simulate(t, &sim.Fabric{BytesPerSecond: wireRate}).connect(bandwidth(Write, 64<<10, 32))
	for range 5 {
		if got := link.measure().BytesPerSecond; got > wireRate*1.001 {
			t.Errorf("measured %g B/s on a wire of %g", got, wireRate)
		}
	}
}

// The transfer takes half a second, so that no ordinary pause of the host withholds its rate.
func TestRateIsTheBytesOverTheTimeUntilTheLastCompletion(t *testing.T) {
	spec := bandwidth(Write, 1000, 3)
	link := simulate(t, &sim.Fabric{BytesPerSecond: 6000}).connect(spec)
	began := time.Now()
	got := link.measure().BytesPerSecond
	if least := float64(spec.Bytes) / time.Since(began).Seconds(); got < least || got > 6000*1.001 {
		t.Errorf("measured %g B/s; want from %g to 6000", got, least)
	}
}

func BenchmarkRateAgainstTheWires(b *testing.B) {
	link := simulate(b, &sim.Fabric{BytesPerSecond: wireRate}).connect(bandwidth(Write, 64<<10, 32))
	sum := 0.0
	for b.Loop() {
		sum += link.measure().BytesPerSecond
	}
	b.ReportMetric(sum/float64(b.N)/wireRate, "of-the-wire")
}

// A sender that is only flat out should have its rate reported, and not withheld.
func BenchmarkRateOfASenderThatIsFlatOut(b *testing.B) {
	link := simulate(b, &sim.Fabric{}).connect(bandwidth(Write, 2, 1_000_000))
	reported := 0
	for b.Loop() {
		if link.measure().BytesPerSecond > 0 {
			reported++
		}
	}
	b.ReportMetric(float64(reported)/float64(b.N), "reported/transfer")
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

func TestAPauseUnderAMillisecondCountsOnAFastPort(t *testing.T) {
	const pause = 500 * time.Microsecond
	link := simulate(t, &sim.Fabric{BytesPerSecond: 400e9 / 8}).connect(bandwidth(Write, 100, 400))
	link.wire().Inject(sim.Fault{After: 20, PauseInPoll: pause})
	link.measure()
	if starved := time.Duration(link.conn.state.starved); starved < pause {
		t.Errorf("the wire is said to have stood idle for %v of %v", starved, pause)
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

// transfer runs a transfer as a user of the package does.
func (p pair) transfer() *Result {
	p.rails.t.Helper()
	return resultOf(p.rails.t, func(ctx context.Context) Result { return p.Transfer(ctx, p.responder) })
}

// wantTransfer checks that a transfer moves all of its bytes, in each of its directions.
func (p pair) wantTransfer() {
	p.rails.t.Helper()
	bytes := p.conn.spec.Bytes
	if p.conn.spec.Bidirectional {
		bytes *= 2
	}
	wantBytes(p.rails.t, p.transfer(), bytes)
}

func TestBidirectionalTransferMovesItsBytesEachWay(t *testing.T) {
	for _, op := range opsOfKind[Bandwidth] {
		spec := bandwidth(op, 100, 50)
		spec.Bidirectional, spec.Verify, spec.QPs = true, true, 2
		link := simulate(t, &sim.Fabric{}).connect(spec)
		for range 20 {
			link.wantTransfer()
		}
	}
}

func TestVerifyFindsAWrongByteAndStillCountsTheBytes(t *testing.T) {
	for _, op := range opsOfKind[Bandwidth] {
		spec := bandwidth(op, 100_000, 1)
		spec.Verify = true
		link := simulate(t, &sim.Fabric{}).connect(spec)
		link.wantTransfer()
		if link.conn.checkPayload(2) == nil && link.responder.conn.checkPayload(2) == nil {
			t.Errorf("%s: an earlier transfer's bytes pass for the next one's", op)
		}
		fault := sim.Fault{Corrupt: true}
		if op == Send {
			fault.After = 1 // the untimed first message
		}
		link.wire().Inject(fault)
		result := link.transfer()
		wantOutcome(t, result, 1, 1, Corrupt)
		if result.Bytes != spec.Bytes || result.BytesPerSecond != 0 {
			t.Errorf("%s: got %+v; want the bytes and no rate", op, result)
		}
	}
}

// The responder's goroutine is held up while its device takes the messages.
func TestVerifyWaitsUntilTheResponderHasTakenEverySend(t *testing.T) {
	spec := bandwidth(Send, 100, 10)
	spec.Verify = true
	rails := simulate(t, &sim.Fabric{})
	link := rails.connect(spec)
	testkit.Check(t, link.responder.BeginTransfer(t.Context(), 1))
	link.conn.fillPayload(1)
	var ended atomic.Bool
	rails.far.runner.call(func() {
		wantBytes(t, link.measure(), spec.Bytes)
		go func() {
			link.responder.EndTransfer(t.Context(), spec.Bytes, false)
			ended.Store(true)
		}()
		testkit.Await(t, "the responder to wait or end", func() bool {
			link.responder.conn.mu.Lock()
			defer link.responder.conn.mu.Unlock()
			return link.responder.conn.sendsDue == 11 || ended.Load()
		})
		if ended.Load() {
			t.Error("the payload was checked before its messages were taken")
		}
	})
	testkit.Await(t, "the transfer to end", ended.Load)
}

func TestThePeersDirectionIsAddedWithinWhatItCouldHaveMoved(t *testing.T) {
	for name, test := range map[string]struct {
		reverse Result
		bytes   int64
		rate    float64
	}{
		"both measured":  {Result{Bytes: 80, BytesPerSecond: 5}, 180, 15},
		"withheld":       {Result{Bytes: 80}, 180, 0},
		"too many bytes": {Result{Bytes: math.MaxInt64, BytesPerSecond: 5}, 200, 15},
		"negative":       {Result{Bytes: -1000, BytesPerSecond: -5}, 100, 0},
	} {
		result := Result{Attempts: 1, Bytes: 100, BytesPerSecond: 10}
		addReverse(&result, test.reverse, 100)
		if result.Bytes != test.bytes || result.BytesPerSecond != test.rate {
			t.Errorf("%s: %d bytes at %g", name, result.Bytes, result.BytesPerSecond)
		}
		if (result.Delayed() == 1) != (test.rate == 0) {
			t.Errorf("%s: %d attempts count as delayed", name, result.Delayed())
		}
	}
}

func TestVerifyStillWaitsAfterATransferWhoseEndWasLost(t *testing.T) {
	spec := bandwidth(Send, 100, 10)
	spec.Verify = true
	link := simulate(t, &sim.Fabric{}).connect(spec)
	testkit.Check(t, link.responder.BeginTransfer(t.Context(), 1))
	wantBytes(t, link.measure(), spec.Bytes)
	link.responder.conn.awaitSends(t.Context(), spec.Bytes)
	link.responder.conn.sendsDue = 0 // as if EndTransfer had never come
	link.wantTransfer()
	if due := link.responder.conn.sendsDue; due != 22 {
		t.Errorf("it waited for %d messages, of 22", due)
	}
}
