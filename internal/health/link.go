package health

import (
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// The usual level follows a sound link within minutes, and a slow one only within hours.
	soundMemory = 10 * time.Minute
	slowMemory  = 6 * time.Hour
	// afterTrouble is how long the other links of a route may take to reconnect.
	afterTrouble = 12 * time.Second
	// troubledStalls in one episode make a link lossy, and not just unlucky.
	troubledStalls = 3
	// troubledFactor is from where triage has a finding of its own for a slow link.
	troubledFactor = 4

	// spell is shorter than the interval of transfers, so each of those is one.
	spell = 10 * time.Second

	pointEvery    = 10 * time.Second
	pointsKept    = 60
	episodesShown = 20
)

// temper is how a kind of link is judged.
type temper struct {
	// A link is slow from a factor in this range, by how much it usually varies.
	// That is below what triage asks for, so that links near that are reported too.
	steadyFactor, variableFactor float64
	// change is how many runs in a row open or close an episode, and believe how
	// many make it worth keeping, or make a usual level.
	change, believe int32
}

var tempers = map[probe.Kind]temper{
	probe.Latency:   {steadyFactor: 2.8, variableFactor: 2.8, change: 2, believe: 5},
	probe.Bandwidth: {steadyFactor: 1.5, variableFactor: 2.3, change: 1, believe: 2},
	probe.CM:        {steadyFactor: 7, variableFactor: 7, change: 1, believe: 3},
}

// Link follows one link. A level is a run's rate, or the time within which a fifth of its samples came.
type Link struct {
	*Track
	kind   probe.Kind
	temper temper

	usual, recent          float64
	spread                 float64 // the mean share by which a sound run is off
	learned                int32   // runs in the usual level
	learnedFrom, learnedAt time.Time
	// Runs in a row that were slow, not slow, and far better than usual.
	slow, sound, better int32
	heldStalls          int
	slowSince           time.Time

	// The best level in each of the last few spells, newest first.
	best       [4]float32
	spellBegan time.Time

	origin time.Time
	points []point
}

type point struct {
	second uint32 // since the origin
	level  float32
}

// Link starts to follow a link. It has been unmeasured since the daemon started,
// unless the journal knows better.
func (j *Journal) Link(subject api.Subject, kind probe.Kind, started, now time.Time) *Link {
	l := &Link{Track: j.Track(subject), kind: kind, temper: tempers[kind], origin: now, spread: 0.3}
	if len(l.past) > 0 {
		started = l.past[len(l.past)-1].ended
	}
	l.open = entry{state: api.Unclear, began: started}
	return l
}

// Skipped takes a run that made no attempt.
func (l *Link) Skipped(now time.Time, reason probe.Reason) {
	l.forgetBrief()
	l.Mark(now, api.Unclear, reason)
}

// Measured takes a run that made attempts, and its level if it has one. A bad
// run that is spoiled, by trouble on its route, says nothing of its own.
func (l *Link) Measured(now time.Time, result *probe.Result, level float64, spoiled bool) {
	l.countStalls(now, result.Stalls, level)
	failed := result.Failures > 0
	if failed || level > 0 {
		l.plot(now, level, failed)
	}
	switch {
	case spoiled && (failed || l.badness(level) > l.factor() || l.learned == 0):
		l.Skipped(now, result.Reason)
	case failed:
		l.forgetBrief()
		l.Mark(now, api.Down, result.Reason)
	case level > 0:
		l.judge(now, level)
	case l.open.state != api.Slow: // it works, though this host withheld the figure
		l.Clear(now)
	}
}

// countStalls holds back those of a run that was slow throughout. If the next is
// slow too, the link is slow and not lossy.
func (l *Link) countStalls(now time.Time, stalls int, level float64) {
	switch slow := l.badness(level) > l.factor(); {
	case slow && (l.slow > 0 || l.open.state == api.Slow):
		l.heldStalls = 0
	case slow:
		l.heldStalls = stalls
	case stalls+l.heldStalls > 0:
		l.stall(now, stalls+l.heldStalls)
		l.heldStalls = 0
	}
}

func (l *Link) factor() float64 {
	return min(max(1+5*l.spread, l.temper.steadyFactor), l.temper.variableFactor)
}

// badness is how many times worse than usual a level is.
func (l *Link) badness(level float64) float64 {
	switch {
	case l.learned == 0 || level <= 0:
		return 1
	case l.kind == probe.Bandwidth:
		return l.usual / level
	default:
		return level / l.usual
	}
}

func (l *Link) judge(now time.Time, level float64) {
	badness, t := l.badness(level), l.temper
	slow := badness > l.factor() && l.learned >= t.believe-1
	if l.better++; badness >= 1/l.factor() {
		l.better = 0
	}
	if slow {
		if l.slow, l.sound = l.slow+1, 0; l.slow == 1 && l.open.state != api.Slow {
			l.slowSince, l.recent = now, level
		}
	} else {
		l.slow, l.sound = 0, l.sound+1
	}
	if l.recent == 0 || l.kind != probe.Latency || l.better > 0 {
		l.recent = level
	}
	l.noteBest(now, level)
	l.recent *= math.Sqrt(math.Sqrt(level / l.recent))

	switch {
	case slow && l.open.state != api.Slow && l.slow >= t.change:
		l.Clear(now)
		l.open = entry{state: api.Slow, began: l.slowSince, count: l.slow, level: float32(l.recent), usual: float32(l.usual)}
	case slow && l.open.state == api.Slow:
		l.open.count, l.open.level, l.open.usual = l.open.count+1, float32(l.recent), float32(l.usual)
	case l.open.state == api.Slow && l.sound < t.change, l.open.state == "":
	default:
		l.forgetBrief()
		l.Clear(now)
	}
	l.learn(now, level, slow)
}

// forgetBrief drops a slow episode that was only drift.
func (l *Link) forgetBrief() {
	if l.open.state == api.Slow && l.open.count < l.temper.believe {
		l.open = entry{}
	}
}

func (l *Link) learn(now time.Time, level float64, slow bool) {
	if l.learned == 0 || l.better >= l.temper.believe { // what it took for usual was a fault
		l.usual, l.learned, l.better, l.learnedFrom, l.learnedAt = level, 1, 0, now, now
		return
	}
	weight := float64(now.Sub(l.learnedAt)) / float64(slowMemory)
	if !slow {
		l.learned = min(l.learned+1, math.MaxInt32-1)
		weight = max(1/float64(l.learned), float64(now.Sub(l.learnedAt))/float64(soundMemory))
	}
	if l.learnedAt = now; l.better == 0 {
		step := min(max(level/l.usual, 1/l.factor()), l.factor())
		weight = min(weight, 0.5)
		l.usual, l.spread = l.usual*math.Pow(step, weight), l.spread+weight*(max(step, 1/step)-1-l.spread)
	}
}

// Usual is the level that the link has when it is sound, or 0 if that is not known yet.
func (l *Link) Usual() float64 {
	if l.learned < l.temper.believe {
		return 0
	}
	return l.usual
}

// Standing is the level by which to compare it with other links, and since when
// it has had that: its usual one, unless it has lately been better.
func (l *Link) Standing() (level float64, since time.Time) {
	if level = l.Usual(); level > 0 && l.badness(l.recent) < 1 {
		level = l.recent
	}
	return level, l.learnedFrom
}

func (l *Link) noteBest(now time.Time, level float64) {
	if now.Sub(l.spellBegan) >= spell {
		l.best, l.spellBegan = [...]float32{float32(level), l.best[0], l.best[1], l.best[2]}, now
	} else if l.badness(level) < l.badness(float64(l.best[0])) {
		l.best[0] = float32(level)
	}
}

// Best is its standing, or any better run of late. Noise only ever worsens a run,
// so one good one shows that the path is not to blame for the others.
func (l *Link) Best() float64 {
	level, _ := l.Standing()
	for _, lately := range l.best {
		if level > 0 && l.badness(float64(lately)) < l.badness(level) {
			level = float64(lately)
		}
	}
	return level
}

// Recent is its level in the last few runs.
func (l *Link) Recent() float64 { return l.recent }

// Sound reports whether it has no open episode.
func (l *Link) Sound() bool { return l.open.state == "" }

// Changed reports whether its last run was the first to fail, or to be far from usual.
func (l *Link) Changed() bool {
	return (l.open.state == api.Down || l.open.state == api.Slow) && l.open.count == 1 || l.better == 1
}

// Unsettled reports whether its figure is in doubt, and worth another run soon.
func (l *Link) Unsettled() bool { return !l.Sound() || l.better > 0 }

// Troubled reports whether it fails, is slow or loses packets, or did so just now.
func (l *Link) Troubled(now time.Time) bool {
	bad := func(e *entry) bool {
		lately := e.ended.IsZero() || now.Sub(e.ended) < afterTrouble
		return lately && (e.state == api.Down || e.state == api.Slow && e.count >= l.temper.believe && e.level >= troubledFactor*e.usual || e.state == api.Lossy && e.count >= troubledStalls)
	}
	return bad(&l.open) || bad(&l.stalls) || len(l.past) > 0 && bad(&l.past[len(l.past)-1])
}

// plot keeps the worst of each ten seconds.
func (l *Link) plot(now time.Time, level float64, failed bool) {
	p := point{uint32(now.Sub(l.origin) / time.Second), float32(level)}
	if failed {
		p.level = 0
	}
	last := len(l.points) - 1
	switch {
	case last >= 0 && time.Duration(p.second-l.points[last].second)*time.Second < pointEvery:
		if old := l.points[last].level; old != 0 && (failed || (p.level > old) != (l.kind == probe.Bandwidth)) {
			l.points[last].level = p.level
		}
	case len(l.points) == pointsKept:
		copy(l.points, l.points[1:])
		l.points[last] = p
	default:
		l.points = append(l.points, p)
	}
}

// Detail fills in what the page shows of a link.
func (l *Link) Detail(detail *api.PairLink, subject api.Subject, now time.Time) {
	detail.Usual = float32(l.Usual())
	for _, p := range l.points {
		detail.History = append(detail.History, api.Point{Ago: float32(now.Sub(l.origin).Seconds() - float64(p.second)), Level: p.level})
	}
	l.each(subject, now, func(e api.Episode) {
		if e.State != api.Unclear || e.Reason != "" {
			detail.Episodes = append(detail.Episodes, e)
		}
	})
	slices.SortStableFunc(detail.Episodes, func(a, b api.Episode) int { return a.Began.Compare(b.Began) })
	detail.Episodes = detail.Episodes[max(0, len(detail.Episodes)-episodesShown):]
}
