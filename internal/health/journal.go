package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// maxEpisodes, of about 250 bytes, bounds a journal. Past it the subject that has
// the most loses its oldest, so one that flaps evicts no other's.
const maxEpisodes = 20_000

// kept is how long a journal holds an episode after its end. Package store has the older ones.
const kept = 2 * api.LossLookback

// journal holds the episodes of all of a node's subjects, each subject's oldest first.
type journal struct {
	episodes map[api.Subject][]*api.Episode
	count    int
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
		e.Ended, e.Unfinished = time.Time{}, false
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
	left := slices.DeleteFunc(j.episodes[subject], drop)
	j.count -= len(j.episodes[subject]) - len(left)
	j.episodes[subject] = left
	if len(left) == 0 {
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
		return true
	})
}

func (j *journal) expire(now time.Time) {
	for subject := range j.episodes {
		j.remove(subject, func(e *api.Episode) bool { return !e.Open() && now.Sub(e.Ended) > kept })
	}
}

// list returns the episodes that bear on the present.
func (j *journal) list(now time.Time) (listed []api.Episode) {
	for _, episodes := range j.episodes {
		for _, e := range episodes {
			if e.Open() || now.Sub(e.Ended) < e.Lookback() {
				listed = append(listed, byWallClock(e, now))
			}
		}
	}
	return listed
}

// Episodes returns copies of the episodes that are open, or that ended since a time within the last
// hour. Their times are those of the observations, so that an episode always has the same start.
func (n *Node) Episodes(since, now time.Time) (listed []api.Episode) {
	n.markStale(now)
	for _, episodes := range n.episodes {
		for _, e := range episodes {
			if e.Open() || !e.Ended.Before(since) {
				listed = append(listed, *e)
				listed[len(listed)-1].Stalls = slices.Clone(e.Stalls)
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
