package health

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// relearnAfter is how many far better readings in a row show that the baseline was a fault.
	relearnAfter = 8
	// spreadMemory is over about how many readings the spread is taken.
	spreadMemory = 128
	// staleAfter is for how many intervals a link's last run still says that it is healthy.
	staleAfter = 5
)

// link is the evidence of one link.
type link struct {
	Link
	subject api.Subject
	// state is its last episode of being down or unmeasured, and slow its last of being slow. Either may be nil.
	state, slow *api.Episode
	stale       *api.Episode // open while its last figure is too old, and else nil
	ranAt       time.Time    // when it last gave a figure
	stalledAt   time.Time
	overdueFrom time.Time // zero unless the run in progress is overdue
	// attempts were made in watched seconds. Both fade within WatchedTime.
	attempts, watched float64

	// best is the best level of the reading that began at readingFrom.
	best        float64
	readingFrom time.Time
	readings    [Confirmed]float64 // newest first
	count       int                // of readings since the baseline was first learnt
	// recovered and improved count the readings in a row that are at the baseline, and far better.
	recovered, improved int

	baseline             float64
	inherited            Baseline // from before a restart or a reload
	figures              Figures  // since they were last taken
	spread               *spread
	learnedFrom, learned time.Time
	plot
}

// spread is the usual share by which readings differ from their link's level. The links of one
// probe on one rail have one together, since a link that runs seldom has too few readings.
type spread struct {
	share    float64
	readings int
}

func (s *spread) add(deviation float64) {
	s.readings = min(s.readings+1, spreadMemory)
	s.share += (deviation - s.share) / float64(s.readings)
	s.share = max(s.share, 1e-4) // 0 would be unknown
}

// describeLink adds a link, which is unmeasured until it has run.
func (n *Node) describeLink(subject api.Subject, described Link, now time.Time) {
	if n.links[subject] == nil {
		l := &link{subject: subject, state: n.add(subject, api.Unclear, now), plot: plot{origin: now}}
		bundle := api.Subject{Rail: subject.Rail, Probe: subject.Probe}
		if n.spreads[bundle] == nil {
			n.spreads[bundle] = &spread{}
		}
		l.spread = n.spreads[bundle]
		n.links[subject] = l
	}
	n.links[subject].Link = described
	n.inherit(n.links[subject])
}

func (n *Node) addRun(l *link, run Run, now time.Time) {
	n.noteShortage(run.Detail, now)
	l.figures.add(l.Kind, run)
	if l.stale != nil && (run.Attempts > run.Withheld && !run.Burst || run.Reason != "") {
		end(l.stale, now)
		l.stale = nil
	}
	failedAt := cmp.Or(l.overdueFrom, now)
	l.overdueFrom = time.Time{}
	switch {
	case run.Attempts == 0:
		l.state = n.mark(l.state, l.subject, api.Unclear, run.Reason, now)
		return
	case run.Reason.Failure():
		l.state = n.mark(l.state, l.subject, api.Down, run.Reason, failedAt)
		l.state.Host = run.Host
		l.addPoint(l.Kind, 0, now)
		return
	}
	kept := run.Attempts - run.Withheld
	if run.Burst {
		n.record(l.subject, api.Burst, now, now, flap).Count += kept
	} else if !l.state.Open() {
		l.countAttempts(kept, now)
	}
	// The run that ends an outage has waited for the repair, so its stalls are not loss.
	wasDown := l.isDown()
	end(l.state, now)
	if run.Stalls > 0 && !wasDown && !l.isSlowThroughout(run) {
		n.addStalls(l, run, now)
	}
	if run.Level > 0 {
		l.addPoint(l.Kind, run.Level, now)
	}
	// Delay under a job's load is congestion, and leaves the link's level as it was.
	if run.Level > 0 && !n.port(l.subject.Rail).busy {
		n.addLevel(l, run.Level, now)
	}
	if !run.Burst && kept > 0 {
		l.ranAt = now
	}
}

func (l *link) countAttempts(kept int, now time.Time) {
	if kept == 0 || l.ranAt.IsZero() {
		return
	}
	elapsed := now.Sub(l.ranAt)
	fade := math.Exp(-elapsed.Seconds() / WatchedTime.Seconds())
	l.attempts = fade*l.attempts + float64(kept)
	l.watched = fade*l.watched + min(elapsed, staleAfter*l.Interval).Seconds()
}

// isSlowThroughout reports whether every sample stalls because the path has become slow, and not lossy.
func (l *link) isSlowThroughout(run Run) bool {
	return run.Stalls == run.Attempts-run.Withheld && (run.Stalls > 1 || l.isSlow())
}

func (l *link) isDown() bool { return l.state.Open() && l.state.State == api.Down }

func (l *link) isSlow() bool { return l.slow != nil && l.slow.Open() }

func (l *link) tolerance() float64 { return Tolerance(l.Kind, l.Software, l.spread.share, l.baseline) }

func (n *Node) addLevel(l *link, level float64, now time.Time) {
	if l.best == 0 || Worse(l.Kind, level, l.best) < 1 {
		l.best = level
	}
	if l.readingFrom.IsZero() {
		l.readingFrom = now
	}
	if l.Kind == probe.Latency && l.count > 0 && now.Sub(l.readingFrom)+l.Interval < readingTime {
		return
	}
	reading, began := l.best, l.readingFrom
	l.best, l.readingFrom = 0, time.Time{}
	copy(l.readings[1:], l.readings[:])
	l.readings[0] = reading
	l.count++
	if l.count > Confirmed {
		n.compare(l, reading, began, now)
	}
	if !l.isSlow() {
		n.learn(l, reading, now)
	}
}

// compare opens a slow episode at the tolerance. It closes a confirmed one only
// halfway back to the baseline, and drops one of a single reading.
func (n *Node) compare(l *link, reading float64, began, now time.Time) {
	worse, tolerance := Worse(l.Kind, reading, l.baseline), l.tolerance()
	confirmed := l.isSlow() && l.slow.Count >= Confirmed
	switch {
	case worse > tolerance, confirmed && worse > math.Sqrt(tolerance):
		if !l.isSlow() {
			l.slow = n.add(l.subject, api.Slow, began)
		}
		l.recovered = 0
		l.slow.Count++
		l.slow.Usual = float32(l.baseline)
		level := cmp.Or(float64(l.slow.Level), reading)
		l.slow.Level = float32(level * math.Pow(reading/level, 1/float64(min(l.slow.Count, relearnAfter))))
	case confirmed:
		l.recovered++
		if l.recovered > 1 {
			end(l.slow, now)
		}
	case l.isSlow() && l.slow.Count > 1:
		end(l.slow, now)
	case l.isSlow():
		n.remove(l.subject, func(e *api.Episode) bool { return e == l.slow })
		l.slow = nil
	}
}

func (n *Node) learn(l *link, reading float64, now time.Time) {
	l.improved++
	if Worse(l.Kind, l.baseline, reading) <= l.tolerance() {
		l.improved = 0
	}
	if l.improved >= relearnAfter {
		// Later levels no longer show that the link was unlike others, so the history needs an episode.
		before := n.add(l.subject, api.Apart, l.learnedFrom)
		before.Ended, before.Count, before.Level = now, l.count, float32(l.baseline)
		l.count, l.improved = Confirmed, 0
	}
	if l.count <= Confirmed {
		l.baseline, l.learnedFrom, l.learned = l.level(), now, now
		l.applyInherited()
	}
	if previous := l.readings[1]; previous > 0 {
		// Two readings differ by 1.13 standard deviations on average. The bound keeps an outlier out.
		l.spread.add(min(math.Abs(math.Log(reading/previous))/1.13, math.Log(l.tolerance()), 1))
	}
	if l.count <= Confirmed || l.improved > 0 {
		return
	}
	weight := now.Sub(l.learned).Seconds() / baselineMemory.Seconds()
	if now.Sub(l.learnedFrom) < learningTime {
		weight = 1 / float64(l.count)
	}
	l.baseline *= math.Pow(reading/l.baseline, min(weight, 1.0/Confirmed))
	l.learned = now
}

// level is the median of the last readings, or the best while there are too few.
func (l *link) level() float64 {
	if l.count < Confirmed {
		return l.bestReading()
	}
	sorted := l.readings
	slices.Sort(sorted[:])
	return sorted[Confirmed/2]
}

func (l *link) bestReading() (best float64) {
	for _, reading := range l.readings {
		if best == 0 || Worse(l.Kind, reading, best) < 1 {
			best = reading
		}
	}
	return best
}

// hasFallen reports whether the last reading is far below the ones before. Noisy first readings
// can widen the tolerance past that, and the best of them would then stand for the link for minutes.
func (l *link) hasFallen() bool {
	best := l.bestReading()
	return Worse(l.Kind, l.readings[0], best) > Tolerance(l.Kind, l.Software, 0, best)
}

// isStale reports whether the link's last figure is too old to say that it is healthy.
func (l *link) isStale(now time.Time) bool {
	return !l.state.Open() && now.Sub(l.unmeasuredSince()) > max(staleAfter*l.Interval, api.Lookback)
}

// unmeasuredSince is when the link last gave a figure, or when it was added if it has given none.
func (l *link) unmeasuredSince() time.Time { return cmp.Or(l.ranAt, l.origin) }

func (n *Node) markStale(now time.Time) {
	for _, l := range n.links {
		if l.stale == nil && l.isStale(now) {
			l.stale = n.add(l.subject, api.Unclear, l.unmeasuredSince())
			l.stale.Reason = probe.Busy
		}
	}
}

// Doubt is how soon a link that runs seldom is worth another run.
type Doubt int

// The degrees of doubt.
const (
	Settled     Doubt = iota
	Abnormal          // it is known to be slow or down, and may recover
	Unconfirmed       // it has too few readings, or too few that agree, to be sure
	Changed           // its last run was the first to fail, or to be slow
)

// Doubt says how far a link's figure is in doubt.
func (n *Node) Doubt(subject api.Subject) Doubt {
	l := n.links[subject]
	down := l.isDown()
	switch {
	case down && l.state.Count == 1, l.isSlow() && l.slow.Count == 1:
		return Changed
	case down && l.state.Count < Confirmed, l.isSlow() && (l.slow.Count < 3*Confirmed || l.recovered > 0):
		return Unconfirmed
	case l.Kind == probe.Bandwidth && (l.count < Confirmed || l.hasFallen()):
		return Unconfirmed
	case down, l.isSlow(), l.improved > 0:
		return Abnormal
	default:
		return Settled
	}
}

// StalledAt is the time of a link's last stall that may have been loss, or zero.
func (n *Node) StalledAt(subject api.Subject) time.Time { return n.links[subject].stalledAt }

// Level is a link's recent level, or 0.
func (n *Node) Level(subject api.Subject) float64 { return n.links[subject].level() }
