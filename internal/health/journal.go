package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// maxEpisodes, of about 250 bytes, bounds a journal. Past it the subject that has
// the most loses its oldest, so one that flaps evicts no other's.
const maxEpisodes = 20_000

// journal holds the episodes of all of a node's subjects, each subject's oldest first.
type journal struct {
	episodes map[api.Subject][]*api.Episode
	count    int
	// evicted is the end of the latest episode of a fault that was dropped for room.
	evicted time.Time
}

// latest returns a subject's last episode in a state, or nil.
func (j *journal) latest(subject api.Subject, state api.State) *api.Episode {
	for _, e := range slices.Backward(j.episodes[subject]) {
		if e.State == state {
			return e
		}
	}
	return nil
}

// open returns an open episode: the subject's last in that state, if that had not ended
// a gap before began, and else a new one.
func (j *journal) open(subject api.Subject, state api.State, began time.Time, gap time.Duration) *api.Episode {
	if e := j.latest(subject, state); e != nil && (e.Open() || began.Sub(e.Ended) <= gap) {
		e.Ended = time.Time{}
		return e
	}
	return j.add(subject, state, began)
}

func (j *journal) add(subject api.Subject, state api.State, began time.Time) *api.Episode {
	e := &api.Episode{Subject: subject, State: state, Began: began}
	j.episodes[subject] = append(j.episodes[subject], e)
	j.count++
	if j.count > maxEpisodes {
		j.evict()
	}
	return e
}

// record adds a stretch that is over, and joins it to the last if that is within a gap.
func (j *journal) record(subject api.Subject, state api.State, began, ended time.Time, gap time.Duration) *api.Episode {
	e := j.open(subject, state, began, gap)
	e.Ended = ended
	return e
}

// end closes an episode, which may be nil or closed.
func end(e *api.Episode, now time.Time) {
	if e != nil && e.Open() {
		e.Ended = now
	}
}

func (j *journal) remove(subject api.Subject, drop func(*api.Episode) bool) {
	kept := slices.DeleteFunc(j.episodes[subject], drop)
	j.count -= len(j.episodes[subject]) - len(kept)
	j.episodes[subject] = kept
	if len(kept) == 0 {
		delete(j.episodes, subject)
	}
}

// evict makes room for a while, since it goes through every subject.
func (j *journal) evict() {
	var fullest api.Subject
	for subject, episodes := range j.episodes {
		if len(episodes) > len(j.episodes[fullest]) {
			fullest = subject
		}
	}
	room := len(j.episodes[fullest])/8 + 1
	j.remove(fullest, func(e *api.Episode) bool {
		if room == 0 || e.Open() {
			return false
		}
		room--
		isFault := e.State == api.Down || e.State == api.Absent || e.State == api.Slow ||
			e.State == api.Lossy && e.Count > 1
		if isFault && e.Ended.After(j.evicted) {
			j.evicted = e.Ended
		}
		return true
	})
}

func (j *journal) expire(now time.Time) {
	for subject := range j.episodes {
		j.remove(subject, func(e *api.Episode) bool { return !e.Open() && now.Sub(e.Ended) > api.Kept })
	}
}

// lookback is for how long after its end an episode bears on a verdict.
func lookback(e *api.Episode) time.Duration {
	switch e.State {
	case api.Unclear:
		return 0
	case api.Down: // a part that fails three times, a minute apart, is down again and again
		return Confirmed * api.Lookback
	case api.Absent, api.Slow:
		return api.Lookback
	default:
		return api.LossLookback
	}
}

// list returns the episodes that bear on the present and on a window.
func (j *journal) list(now time.Time, window api.Window) (listed []api.Episode) {
	for _, episodes := range j.episodes {
		for _, e := range episodes {
			margin := max(lookback(e), api.LossWindow)
			inWindow := !window.IsZero() && e.Overlaps(window.Since.Add(-margin), window.Until.Add(margin))
			if e.Open() || now.Sub(e.Ended) < lookback(e) || inWindow {
				listed = append(listed, byWallClock(e, now))
			}
		}
	}
	return listed
}

// byWallClock copies an episode, with its times by today's wall clock, even if that has been set since.
func byWallClock(e *api.Episode, now time.Time) api.Episode {
	wall := func(at time.Time) time.Time { return now.Round(0).Add(at.Sub(now)).Truncate(time.Millisecond) }
	copied := *e
	copied.Stalls = slices.Clone(e.Stalls)
	copied.Began = wall(e.Began)
	if !e.Open() {
		copied.Ended = wall(e.Ended)
	}
	return copied
}
