package health

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var epoch = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// script drives one link, a run a second.
type script struct {
	*Link
	journal Journal
	now     time.Time
	spoiled bool
}

func newScript(kind probe.Kind) *script {
	s := &script{now: epoch}
	s.Link = s.journal.Link(api.Subject{Peer: "b", Probe: "p"}, kind, epoch, epoch)
	return s
}

func (s *script) run(count int, level float64, result probe.Result) *script {
	for range count {
		s.now = s.now.Add(time.Second)
		s.Measured(s.now, &result, level, s.spoiled)
	}
	return s
}

func (s *script) reads(count int, level float64) *script {
	return s.run(count, level, probe.Result{Attempts: 1})
}

func (s *script) fails(count int, reason probe.Reason) *script {
	return s.run(count, 0, probe.Result{Attempts: 1, Failures: 1, Reason: reason})
}

// expect takes each episode after the first as "state from-to ×count", in seconds.
func (s *script) expect(t *testing.T, want ...string) {
	t.Helper()
	episodes, _ := s.journal.Episodes(s.now, api.Window{Since: epoch, Until: s.now})
	slices.SortStableFunc(episodes, func(a, b api.Episode) int { return a.Began.Compare(b.Began) })
	var got []string
	for _, e := range episodes[1:] {
		end := ""
		if !e.Open() {
			end = fmt.Sprint(e.Ended.Sub(epoch).Seconds())
		}
		got = append(got, fmt.Sprintf("%s %v-%s ×%d", e.State, e.Began.Sub(epoch).Seconds(), end, e.Count))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailureLastsUntilTheNextSuccessWhateverItsReasonsByTurns(t *testing.T) {
	newScript(probe.Latency).reads(9, 1).fails(2, probe.RetryExceeded).fails(3, probe.Timeout).reads(1, 1).expect(t, "down 10-15 ×5")
}

func TestADeadDaemonIsAnotherEpisodeThanADeadPath(t *testing.T) {
	newScript(probe.Latency).reads(9, 1).fails(2, probe.RetryExceeded).fails(1, probe.PeerDown).expect(t, "down 10-12 ×2", "down 12- ×1")
}

func TestAFlapContinuesItsEpisodeAndALaterFailureDoesNot(t *testing.T) {
	newScript(probe.Latency).reads(9, 1).fails(1, probe.Timeout).reads(2, 1).fails(1, probe.Timeout).reads(6, 1).fails(1, probe.Timeout).
		expect(t, "down 10-14 ×2", "down 20- ×1")
}

func TestDriftAndBriefSlownessLeaveNoEpisode(t *testing.T) {
	newScript(probe.Latency).reads(30, 1).reads(30, 2.5).reads(30, 1).reads(4, 50).reads(5, 1).expect(t)
}

func TestLastingSlownessIsHeldAgainstTheLevelBeforeIt(t *testing.T) {
	s := newScript(probe.Latency).reads(29, 1).reads(600, 10)
	if e := s.open; e.level != 10 || e.usual > 1.1 {
		t.Errorf("after ten minutes it reads %v against %v", e.level, e.usual)
	}
	s.reads(2, 1).expect(t, "slow 30-631 ×600")
}

func TestALinkThatBeganSlowLearnsBetterAndThenNoticesARelapse(t *testing.T) {
	s := newScript(probe.Bandwidth).reads(5, 25).reads(1, 100)
	if !s.Changed() || !s.Unsettled() {
		t.Error("a fourfold rate is no news")
	}
	s.reads(3, 100).reads(2, 25).expect(t, "slow 10- ×2")
}

func TestStallsAddUpUntilTheyPause(t *testing.T) {
	stalled := probe.Result{Attempts: 5, Stalls: 2}
	newScript(probe.Latency).reads(9, 1).run(1, 1, stalled).reads(20, 1).run(1, 1, stalled).reads(40, 1).run(1, 1, stalled).expect(t, "lossy 10-31 ×4", "lossy 72-72 ×2")
}

func TestABadTransferOnATroubledRouteSaysNothing(t *testing.T) {
	s := newScript(probe.Bandwidth).reads(9, 100)
	s.spoiled = true
	s.reads(1, 100).reads(1, 5).fails(1, "").reads(1, 100).expect(t, "unclear 11-13 ×2")
}

func TestTroubleLingersForAsLongAsOtherLinksTakeToReconnect(t *testing.T) {
	s := newScript(probe.Latency).reads(9, 1).fails(1, probe.Timeout).reads(5, 1)
	if !s.Troubled(s.now) || s.Troubled(s.now.Add(afterTrouble)) {
		t.Error("it is not troubled now, or stays so")
	}
}

func TestALinkThatFlapsForEverEvictsOnlyItsOwnEpisodes(t *testing.T) {
	s := newScript(probe.Latency)
	quiet := s.journal.Track(api.Subject{Peer: "quiet"})
	quiet.Mark(epoch, api.Absent, probe.NoControl)
	quiet.Release(epoch.Add(time.Second))
	for range 2 * mostEntries {
		s.fails(1, probe.Timeout).fails(1, probe.Corrupt)
	}
	episodes, cut := s.journal.Episodes(s.now, api.Window{Since: epoch, Until: s.now})
	if !cut || len(episodes) > mostEntries+1 || !slices.ContainsFunc(episodes, func(e api.Episode) bool { return e.Peer == "quiet" }) {
		t.Errorf("%d episodes are left, and cut is %v", len(episodes), cut)
	}
	if _, cut := s.journal.Episodes(s.now, api.Window{Since: s.now.Add(-time.Minute), Until: s.now}); cut {
		t.Error("the last minute is called incomplete")
	}
}

func TestADepartedSubjectIsKeptForADayAndNoLonger(t *testing.T) {
	s := newScript(probe.Latency).fails(1, probe.Timeout)
	s.Release(s.now)
	s.journal.Expire(s.now.Add(api.Kept - time.Minute))
	s.expect(t, "down 1-1 ×1")
	if s.journal.Expire(s.now.Add(api.Kept + time.Minute)); len(s.journal.tracks)+s.journal.entries != 0 {
		t.Errorf("it holds %+v", s.journal)
	}
}

func TestAHostIsLateWhileManyOfItsTimersAreAndNotForOne(t *testing.T) {
	var journal Journal
	host := journal.Host()
	lateAfter := func(count int, late time.Duration) bool {
		for range count {
			host.Tick(epoch, late)
		}
		return host.open.state == api.Late
	}
	got := []bool{lateAfter(20, time.Millisecond), lateAfter(1, time.Second), lateAfter(12, 20*time.Millisecond), lateAfter(7, 0), lateAfter(12, 0)}
	if !slices.Equal(got, []bool{false, false, true, true, false}) {
		t.Errorf("got %v", got)
	}
}

func TestHalfTheRateIsNewsOnlyOnALinkThatIsUsuallySteady(t *testing.T) {
	newScript(probe.Bandwidth).reads(9, 100).reads(2, 50).expect(t, "slow 10- ×2")
	variable := newScript(probe.Bandwidth)
	for range 5 {
		variable.reads(1, 120).reads(1, 85)
	}
	variable.reads(2, 50).expect(t)
}

func TestASlowStartIsNotHeldAgainstALinkThatIsBetterNow(t *testing.T) {
	if level, _ := newScript(probe.CM).reads(2, 900).reads(1, 40).Standing(); level != 40 {
		t.Errorf("it stands at %v", level)
	}
}

func TestADelayBeyondTheStallThresholdIsSlownessAndNotLoss(t *testing.T) {
	stalled := probe.Result{Attempts: 1, Stalls: 1}
	newScript(probe.Latency).reads(9, 1).run(20, 5000, stalled).expect(t, "slow 10- ×20")
	newScript(probe.Latency).reads(9, 1).run(1, 5000, stalled).reads(1, 1).expect(t, "lossy 11-11 ×1")
}

func TestOneGoodRunIsALinksBestForAFewSpells(t *testing.T) {
	for kind, good := range map[probe.Kind]float64{probe.Bandwidth: 50, probe.Latency: 30} {
		s := newScript(kind).reads(5, 40).reads(1, good).reads(30, 40)
		if standing, _ := s.Standing(); s.Best() != good || standing == good {
			t.Errorf("%s: after 30 s its best is %v, and it stands at %v", kind, s.Best(), standing)
		}
		if s.reads(10, 40).Best() == good {
			t.Errorf("%s: it is still its best after 40 s", kind)
		}
	}
}
