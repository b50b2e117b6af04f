package probe

import (
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
)

func TestBlackHoledLinkDoesNotHoldUpAHealthyOne(t *testing.T) {
	for _, wait := range []Wait{WaitAuto, WaitPoll, WaitEvent} {
		rails := simulate(t, &sim.Fabric{RoundTrip: 5 * time.Microsecond})
		spec := latency(Write, 50)
		spec.Wait = wait
		dead, healthy := rails.connect(spec), rails.connect(spec)
		dead.wire().Inject(sim.Fault{BlackHole: true})
		held := dead.conn.begin()
		dead.awaitPosts(1)
		wantOutcome(t, healthy.measure(), 50, 0, "")
		dead.wire().Release()
		wantOutcome(t, resultOf(t, held), 50, 0, "")
	}
}

func TestEveryJobOfABatchEndsOnce(t *testing.T) {
	rails := simulate(t, &sim.Fabric{RoundTrip: 300 * time.Microsecond})
	const links = 100 // more than the first table of slots holds
	ended := make(chan [2]int, 2*links)
	var jobs []Job
	for i := range links {
		ops := opsOfKind[Latency]
		link := rails.connect(latency(ops[i%len(ops)], 1+i%3))
		jobs = append(jobs, Job{link.Link, func(r *Result) { ended <- [2]int{i, r.Attempts - r.Failures} }})
	}
	rails.near.Start(jobs...)
	testkit.Await(t, "all have ended", func() bool { return len(ended) >= links })
	seen := map[int]bool{}
	for len(ended) > 0 {
		end := <-ended
		if link, successes := end[0], end[1]; seen[link] || successes != 1+link%3 {
			t.Errorf("link %d ended with %d successes; seen before: %v", link, successes, seen[link])
		}
		seen[end[0]] = true
	}
}

// stuck returns a link whose run will take three of five samples and then wait for good.
func stuck(rails *rails) pair {
	link := rails.connect(latency(Write, 5))
	link.wire().Inject(sim.Fault{After: 3, BlackHole: true})
	return link
}

func TestInterruptedRunGivesWhatItMeasured(t *testing.T) {
	link := stuck(simulate(t, &sim.Fabric{}))
	wait := link.conn.begin()
	link.awaitPosts(4)
	if got := link.Progress(); got != 3 {
		t.Errorf("progress is %d, want 3", got)
	}
	wantOutcome(t, new(wait(cancelled())), 3, 0, "")
	wantOutcome(t, link.measure(), 5, 5, Disconnected)
}

func TestTransferThatNeverWaitsCanBeInterrupted(t *testing.T) {
	spec := bandwidth(Write, 1<<10, 1<<40)
	link := simulate(t, &sim.Fabric{}).connect(spec)
	wait := link.conn.begin()
	testkit.Await(t, "it is under way", func() bool { return link.Progress() > 0 })
	began := time.Now()
	if result := wait(cancelled()); result.Bytes == 0 || result.Reason != "" || time.Since(began) > spec.MaxDuration/2 {
		t.Errorf("got %+v after %v; want the bytes so far, long before max_duration", result, time.Since(began))
	}
}

func TestCloseEndsARunAndFailsLaterOnes(t *testing.T) {
	link := stuck(simulate(t, &sim.Fabric{}))
	wait := link.conn.begin()
	link.awaitPosts(4)
	testkit.Check(t, link.Close())
	wantOutcome(t, resultOf(t, wait), 3, 0, "")
	wantOutcome(t, link.measure(), 5, 5, Disconnected)
}

func TestLateCompletionOfAClosedLinkIsNotTakenForItsSuccessors(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	old := stuck(rails)
	old.conn.begin()
	old.awaitPosts(4)
	testkit.Check(t, old.Close())

	successor := stuck(rails) // takes the same slot
	wait := successor.conn.begin()
	successor.awaitPosts(4)
	old.wire().Release()
	wantOutcome(t, rails.connect(latency(Write, 1)).measure(), 1, 0, "") // completes behind the late one
	wantOutcome(t, new(wait(cancelled())), 3, 0, "")
}

func TestIdleRunnerSleepsWithoutADeadline(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	for _, spec := range []Spec{latency(Write, 5), latency(Send, 5), bandwidth(Send, 100, 100)} {
		wantOutcome(t, rails.connect(spec).measure(), spec.Attempts(), 0, "")
	}
	last, quiet := 0, 0
	testkit.Await(t, "twenty looks in a row find it asleep, with no poll between", func() bool {
		if polls := rails.device.Polls(); polls != last || !rails.device.AsleepForGood() {
			last, quiet = polls, 0
		}
		quiet++
		return quiet > 20
	})
}

func TestLongWaitIsSleptThrough(t *testing.T) {
	rails := simulate(t, &sim.Fabric{RoundTrip: 50 * time.Millisecond})
	wantOutcome(t, rails.connect(latency(Write, 1)).measure(), 1, 0, "")
	if polls := rails.device.Polls(); polls > 20_000 { // the spin, at 10 ns a poll, makes half that
		t.Errorf("polled %d times for one sample", polls)
	}
}

// An id holds 16 bits of a slot's generation, and an atomic's count passes 16 bits too.
func TestCountingGoesOnPastEveryWrap(t *testing.T) {
	const pastWrap = 1<<16 + 10
	rails := simulate(t, &sim.Fabric{})
	first := rails.connect(latency(Write, 1))
	testkit.Check(t, first.Close())
	rails.near.runner.call(func() { rails.near.runner.scheduler.slots.generation = 1<<16 - 2 })

	for range 4 { // the slot's generation wraps among these
		link := rails.connect(latency(Write, 2))
		wantOutcome(t, link.measure(), 2, 0, "")
		testkit.Check(t, link.Close())
	}
	wantOutcome(t, rails.connect(latency(FetchAdd, pastWrap)).measure(), pastWrap, 0, "")
}
