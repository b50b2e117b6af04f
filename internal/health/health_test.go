package health

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	start = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	ping  = api.Subject{Peer: "b", Rail: "r0", PeerRail: "r0", Probe: "ping"}
	bulk  = api.Subject{Peer: "b", Rail: "r0", PeerRail: "r0", Probe: "bulk"}
)

const (
	roundTrip = 3e-6
	rate      = 48e9
)

// rig is a node with one latency link and one bandwidth link, both with baselines.
type rig struct {
	*Node
	t   *testing.T
	now time.Time
}

func newRig(t *testing.T) *rig {
	r := &rig{Node: NewNode(start), t: t, now: start}
	r.Add(Observation{Time: start, Subject: ping, Link: Link{Kind: probe.Latency, Interval: time.Second}})
	r.Add(Observation{Time: start, Subject: bulk, Link: Link{Kind: probe.Bandwidth, Interval: 2 * time.Minute}})
	r.transfers(8, rate)
	r.pings(60, Run{Attempts: 5, Level: roundTrip})
	return r
}

func (r *rig) add(after time.Duration, o Observation) {
	r.now = r.now.Add(after)
	o.Time = r.now
	r.Add(o)
}

func (r *rig) pings(count int, run Run) {
	for range count {
		r.add(time.Second, Observation{Subject: ping, Run: run})
	}
}

func (r *rig) transfers(count int, level float64) {
	for range count {
		r.add(2*time.Minute, Observation{Subject: bulk, Run: Run{Attempts: 1, Level: level}})
	}
}

func (r *rig) stall() {
	r.pings(1, Run{Attempts: 5, Level: roundTrip, Stalls: 1, Longest: 67 * time.Millisecond, Took: 67 * time.Millisecond})
}

func (r *rig) readPort(read Port) {
	read.Over = time.Second
	r.add(100*time.Millisecond, Observation{Subject: api.Subject{Rail: "r0"}, Port: read})
}

func (r *rig) ticks(count int, tick Tick) {
	tick.Period = time.Second / 4
	for range count {
		r.add(tick.Period, Observation{Tick: tick})
	}
}

// report covers all of the node's time.
func (r *rig) report() *api.Report {
	report := &api.Report{Bundles: []api.Bundle{
		{Rail: "r0", Probe: "ping", Kind: probe.Latency, PerSecond: 5}, {Rail: "r0", Probe: "bulk", Kind: probe.Bandwidth},
	}}
	r.Fill(report, r.now)
	report.Episodes = slices.DeleteFunc(report.Episodes, func(e api.Episode) bool { return e.State != api.Apart })
	report.Episodes = append(report.Episodes, r.Episodes(start, r.now)...)
	return report
}

func (r *rig) episodes(state api.State, want int) []api.Episode {
	r.t.Helper()
	found := slices.DeleteFunc(r.report().Episodes, func(e api.Episode) bool { return e.State != state })
	if len(found) != want {
		r.t.Fatalf("got %d %s episodes, want %d: %+v", len(found), state, want, found)
	}
	return found
}

func failure(reason probe.Reason) Run { return Run{Attempts: 5, Reason: reason} }

func TestAFailureLastsUntilTheNextSuccessWhateverItsReasonsByTurns(t *testing.T) {
	r := newRig(t)
	r.pings(2, failure(probe.RetryExceeded))
	r.pings(3, failure(probe.Timeout))
	r.pings(1, Run{Attempts: 5, Level: roundTrip})
	if e := r.episodes(api.Down, 1)[0]; e.Count != 5 || e.Ended.Sub(e.Began) != 5*time.Second {
		t.Errorf("got %+v", e)
	}
}

func TestAnOverdueRunIsAnOutageFromThenOnOnlyIfItFails(t *testing.T) {
	r := newRig(t)
	r.add(time.Second, Observation{Subject: ping, Overdue: time.Second / 4})
	var present api.Report
	r.Fill(&present, r.now)
	if !slices.ContainsFunc(present.Episodes, func(e api.Episode) bool { return e.State == api.Down && e.Overdue }) {
		t.Errorf("got %+v", present.Episodes)
	}
	r.pings(1, Run{Attempts: 5, Level: roundTrip})
	r.episodes(api.Down, 0)

	r.add(time.Second, Observation{Subject: ping, Overdue: time.Second / 4})
	r.pings(1, failure(probe.RetryExceeded))
	if e := r.episodes(api.Down, 1)[0]; r.now.Sub(e.Began) != 1250*time.Millisecond {
		t.Errorf("got %+v at %v", e, r.now)
	}
}

// Reports list a stall for longer than the outage that caused it.
func TestWaitingForAnOutageToEndIsNoLoss(t *testing.T) {
	r := newRig(t)
	r.pings(2, failure(probe.RetryExceeded))
	r.stall()
	r.readPort(Port{Counted: true, Resent: 1})
	r.episodes(api.Lossy, 0)
	r.stall()
	r.readPort(Port{Counted: true, Resent: 1})
	r.episodes(api.Lossy, 1)
}

func TestInSoftwareAStallShorterThanAResendIsNoLossWhateverThePortResent(t *testing.T) {
	for resend, want := range map[float32]int{0.067: 1, 0.268: 0} {
		r := newRig(t)
		method := api.Method{Op: probe.Write, Software: true, Resend: resend}
		r.add(0, Observation{Subject: ping, Link: Link{Kind: probe.Latency, Interval: time.Second, Method: method}})
		r.stall()
		r.readPort(Port{Counted: true, Resent: 1})
		r.episodes(api.Lossy, want)
	}
}

func TestADeadDaemonIsAnotherEpisodeThanADeadPath(t *testing.T) {
	r := newRig(t)
	r.pings(2, failure(probe.RetryExceeded))
	r.pings(2, failure(probe.PeerDown))
	r.episodes(api.Down, 2)
}

func TestAFlapContinuesItsEpisodeAndALaterFailureDoesNot(t *testing.T) {
	for healthy, want := range map[int]int{2: 1, 10: 2} {
		r := newRig(t)
		r.pings(2, failure(probe.Timeout))
		r.pings(healthy, Run{Attempts: 5, Level: roundTrip})
		r.pings(2, failure(probe.Timeout))
		r.episodes(api.Down, want)
	}
}

func TestAStallIsLossOnlyIfNoCounterRulesThatOut(t *testing.T) {
	for name, c := range map[string]struct {
		read           Port
		stalls, resent int
	}{
		"a still counter":              {Port{Counted: true}, 0, 0},
		"one retransmission":           {Port{Counted: true, Resent: 1}, 1, 1},
		"more than a probe could make": {Port{Counted: true, Resent: 500}, 1, 0},
		"a job on the port":            {Port{Counted: true, Resent: 1, Busy: true}, 1, 0},
		"no counter":                   {Port{}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.stall()
			r.readPort(c.read)
			for _, e := range r.episodes(api.Lossy, c.stalls) {
				if e.Stalls[0].Resent != (c.resent > 0) {
					t.Errorf("got %+v", e)
				}
			}
		})
	}
}

func TestASocketThatResentNothingWasOnlyPaused(t *testing.T) {
	for resent := range 2 {
		r := newRig(t)
		r.pings(1, Run{Attempts: 5, Level: roundTrip, Stalls: 2, Counted: true, Resent: resent})
		for _, e := range r.episodes(api.Lossy, resent) {
			if e.Count != 1 {
				t.Errorf("one retransmission accounts for %d stalls", e.Count)
			}
		}
	}
}

func TestARetransmissionThatWasReadBeforeItsRunEndedStillCounts(t *testing.T) {
	r := newRig(t)
	r.readPort(Port{Counted: true, Resent: 1})
	r.add(10*time.Millisecond, Observation{Subject: ping, Run: Run{Attempts: 5, Stalls: 1, Took: 70 * time.Millisecond}})
	r.readPort(Port{Counted: true})
	r.episodes(api.Lossy, 1)
}

func TestAStallCountsUnconfirmedIfTheCountersHang(t *testing.T) {
	r := newRig(t)
	r.stall()
	r.ticks(4, Tick{})
	r.episodes(api.Lossy, 0)
	r.ticks(8, Tick{})
	r.episodes(api.Lossy, 1)
}

func TestStallsAddUpUntilTheyPauseAndTheLastKeepTheirTimes(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.stall()
		r.readPort(Port{Counted: true, Resent: 1})
	}
	e := r.episodes(api.Lossy, 1)[0]
	if e.Count != 20 || len(e.Stalls) != stallsListed || math.Abs(float64(e.Stalls[0].Before)-7*1.1) > 0.01 {
		t.Errorf("got %+v", e)
	}
	r.pings(40, Run{Attempts: 5, Level: roundTrip})
	r.stall()
	r.readPort(Port{Counted: true, Resent: 1})
	r.episodes(api.Lossy, 2)
}

func TestADelayBeyondTheStallThresholdIsSlownessAndNotLoss(t *testing.T) {
	r := newRig(t)
	r.pings(20, Run{Attempts: 5, Level: 0.02, Stalls: 5})
	r.readPort(Port{})
	r.episodes(api.Lossy, 0)
	if e := r.episodes(api.Slow, 1)[0]; e.Level != 0.02 || e.Usual != roundTrip {
		t.Errorf("got %+v", e)
	}
}

func TestBriefSlownessLeavesNoEpisode(t *testing.T) {
	r := newRig(t)
	r.pings(8, Run{Attempts: 5, Level: 10 * roundTrip})
	r.pings(8, Run{Attempts: 5, Level: roundTrip})
	r.episodes(api.Slow, 0)
}

func TestSlownessIsReportedForAsLongAsTheStallsThatItExcuses(t *testing.T) {
	r := newRig(t)
	r.pings(20, Run{Attempts: 5, Level: 0.03})
	r.pings(10*60, Run{Attempts: 5, Level: roundTrip})
	var present api.Report
	r.Fill(&present, r.now)
	if !slices.ContainsFunc(present.Episodes, func(e api.Episode) bool { return e.State == api.Slow }) {
		t.Errorf("got %+v", present.Episodes)
	}
}

func TestAQuickSetupMayWaitMillisecondsForItsHosts(t *testing.T) {
	const usual, paused, broken = 285e-6, 8e-3, 100e-3
	if longest := usual * Tolerance(probe.CM, true, 0.1, usual); longest < paused || longest > broken {
		t.Errorf("a setup of %v s is still healthy", longest)
	}
}

func TestTheBaselineDoesNotLearnAFault(t *testing.T) {
	r := newRig(t)
	r.transfers(30*24, 0.8*rate)
	if e := r.episodes(api.Slow, 1)[0]; !e.Open() || e.Usual != rate {
		t.Errorf("after a day: %+v", e)
	}
}

func TestTheBaselineDoesNotFollowAFallThatTakesHours(t *testing.T) {
	r := newRig(t)
	for percent := range 15 {
		r.transfers(10, rate*float64(100-percent)/100)
	}
	r.episodes(api.Slow, 1)
}

func TestASlowLinkRecoversOnlyHalfwayBackAndTwiceRunning(t *testing.T) {
	r := newRig(t)
	r.transfers(3, 0.8*rate)
	r.transfers(5, 0.92*rate)
	r.transfers(1, rate)
	r.transfers(1, 0.8*rate)
	if !r.episodes(api.Slow, 1)[0].Open() {
		t.Error("it ended without a recovery")
	}
	r.transfers(2, rate)
	if r.episodes(api.Slow, 1)[0].Open() {
		t.Error("it goes on after a recovery")
	}
}

func TestALinkThatBeganSlowLearnsBetterAndThenNoticesARelapse(t *testing.T) {
	r := newRig(t)
	r.transfers(12, 2*rate)
	r.transfers(3, rate)
	if e := r.episodes(api.Slow, 1)[0]; e.Usual != 2*rate {
		t.Errorf("got %+v", e)
	}
}

func TestAFifthLessIsNewsOnlyOnALinkThatIsUsuallySteady(t *testing.T) {
	for spread, want := range map[float64]int{0.01: 1, 0.3: 0} {
		r, dice := newRig(t), rand.New(rand.NewPCG(1, 1))
		for range 200 {
			r.transfers(1, rate*math.Exp(spread*dice.NormFloat64()))
		}
		r.transfers(2, 2*rate)
		r.transfers(5, 0.8*rate)
		open := slices.DeleteFunc(r.report().Episodes, func(e api.Episode) bool { return e.State != api.Slow || !e.Open() })
		if len(open) != want {
			t.Errorf("with a spread of %v: %+v", spread, open)
		}
	}
}

func TestDelayUnderAJobsLoadIsNeitherSlownessNorRecovery(t *testing.T) {
	r := newRig(t)
	r.readPort(Port{Busy: true})
	r.pings(60, Run{Attempts: 5, Level: 30 * roundTrip})
	r.episodes(api.Slow, 0)
	r.readPort(Port{})
	r.pings(20, Run{Attempts: 5, Level: 30 * roundTrip})
	r.readPort(Port{Busy: true})
	r.pings(60, Run{Attempts: 5, Level: roundTrip})
	if !r.episodes(api.Slow, 1)[0].Open() {
		t.Error("a job's time cleared it")
	}
}

func TestOnlyWhatWasMeasuredLatelyIsEvidence(t *testing.T) {
	r := newRig(t)
	r.pings(3600, Run{Attempts: 5, Withheld: 4, Level: roundTrip})
	report := r.report()
	if got := report.Bundles[0].PerSecond; got > 1.1 {
		t.Errorf("%v attempts a second count, though four of five were withheld", got)
	}
	stale := func(e api.Episode) bool { return e.Subject == bulk && e.State == api.Unclear && e.Open() }
	if report.Bundles[1].Inside != 0 || !slices.ContainsFunc(report.Episodes, stale) {
		t.Errorf("a transfer of an hour ago still counts: %+v", report)
	}
	r.now = r.now.Add(time.Hour)
	if got := r.report().Bundles[0].Watched; got > 30 {
		t.Errorf("%v s count as watched after an hour without a run", got)
	}
}

func TestALinkThatFlapsForEverEvictsOnlyItsOwnEpisodes(t *testing.T) {
	r := newRig(t)
	r.add(0, Observation{Subject: bulk, Run: failure(probe.Timeout)})
	r.transfers(1, rate)
	for range maxEpisodes + 100 {
		r.pings(1, failure(probe.Timeout))
		r.add(0, Observation{Subject: ping, Run: Run{Attempts: 5, Withheld: 5}})
		r.now = r.now.Add(flap)
	}
	report := r.report()
	kept := slices.ContainsFunc(report.Episodes, func(e api.Episode) bool { return e.Subject == bulk && e.State == api.Down })
	if !kept || r.count > maxEpisodes {
		t.Errorf("the other link's is kept: %v; %d episodes", kept, r.count)
	}
}

func TestADepartedLinkIsKeptForAnHourAndNoLonger(t *testing.T) {
	r := newRig(t)
	r.pings(2, failure(probe.Timeout))
	r.add(0, Observation{Subject: ping, Gone: true})
	r.add(50*time.Minute, Observation{Tick: Tick{Period: time.Second}})
	if r.episodes(api.Down, 1)[0].Open() {
		t.Error("it goes on")
	}
	r.add(20*time.Minute, Observation{Tick: Tick{Period: time.Second}})
	r.episodes(api.Down, 0)
}

func TestAHostIsLateWhileManyOfItsTimersAreAndNotForOne(t *testing.T) {
	r := newRig(t)
	r.ticks(1, Tick{Late: 3 * time.Second})
	r.ticks(20, Tick{})
	r.episodes(api.Late, 0)
	if e := r.episodes(api.Paused, 1)[0]; e.Ended.Sub(e.Began) != 3*time.Second {
		t.Errorf("got %+v", e)
	}
	r.ticks(20, Tick{Late: 10 * time.Millisecond, Stolen: 0.6})
	r.ticks(20, Tick{})
	r.episodes(api.Busy, 1)
	if r.episodes(api.Late, 1)[0].Open() {
		t.Error("it is still late")
	}
}

func TestOnlyTheDaemonsOwnShortageIsHeldAgainstIt(t *testing.T) {
	r := newRig(t)
	r.pings(1, Run{Reason: probe.NoResources, Detail: "the peer says: accept: too many open files"})
	r.episodes(api.Starved, 0)
	r.pings(1, Run{Attempts: 5, Reason: probe.LocalError, Detail: "socket: too many open files"})
	r.episodes(api.Starved, 1)
}

func TestOnlyAPeerThatMissedTheFirstCallIsAbsentSinceTheStart(t *testing.T) {
	r := &rig{Node: NewNode(start), t: t, now: start}
	late, crashed := api.Subject{Peer: "late"}, api.Subject{Peer: "crashed"}
	r.add(time.Second/4, Observation{Subject: crashed, Control: Control{Up: true}})
	r.add(time.Second/4, Observation{Subject: late, Control: Control{Reason: probe.PeerDown}})
	r.add(time.Second/4, Observation{Subject: crashed, Control: Control{Reason: probe.PeerDown}})
	for _, e := range r.episodes(api.Absent, 2) {
		if e.Began.Equal(start) != (e.Subject == late) {
			t.Errorf("%s is absent from %v after the start", e.Peer, e.Began.Sub(start))
		}
	}
}

func TestALinkWhoseFirstSamplesWereWithheldIsUnmeasuredOnlyFromItsStart(t *testing.T) {
	r := &rig{Node: NewNode(start), t: t, now: start}
	r.add(0, Observation{Subject: ping, Link: Link{Kind: probe.Latency, Interval: time.Second}})
	for _, runs := range []int{1, 120} {
		r.pings(runs, Run{Attempts: 5, Withheld: 5})
		for _, e := range r.report().Episodes {
			if e.Began.Before(start) {
				t.Fatalf("got %+v", e)
			}
		}
	}
	if unclear := r.episodes(api.Unclear, 2); !slices.ContainsFunc(unclear, func(e api.Episode) bool { return e.Open() }) {
		t.Errorf("got %+v", unclear)
	}
}

func TestALinkThatFallsAmongNoisyFirstReadingsRunsAgainUntilTheyAgree(t *testing.T) {
	r := &rig{Node: NewNode(start), t: t, now: start}
	r.Add(Observation{Time: start, Subject: bulk, Link: Link{Kind: probe.Bandwidth, Interval: 2 * time.Minute}})
	r.transfers(1, 18)
	r.transfers(1, 38)
	for i, want := range []Doubt{Unconfirmed, Unconfirmed, Settled} {
		r.transfers(1, 6)
		if got := r.Doubt(bulk); got != want {
			t.Errorf("after %d low readings the doubt is %d, want %d", i+1, got, want)
		}
	}
}
