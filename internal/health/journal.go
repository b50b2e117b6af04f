// Package health is a node's memory for triage: what is usual for each link,
// and a day of abnormal episodes, in bounded space. Its owner serialises calls.
package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// mostEntries, of about 100 bytes, bounds a journal. Past it the subject
	// that has the most loses its oldest, so one that flaps evicts no other's.
	mostEntries = 20_000
	// flap is the longest pause after which an episode goes on, and is not a new one.
	flap = 3 * time.Second
)

// Journal holds the episodes of all of a node's subjects, past ones included.
type Journal struct {
	tracks  map[api.Subject]*Track
	entries int
	// evicted is the end of the latest episode that was dropped for room.
	evicted time.Time
}

// Track is the episodes of one subject.
type Track struct {
	journal *Journal
	inUse   bool
	open    entry // its state is empty if there is none
	stalls  entry // the latest lossy episode, which goes on beside others
	past    []entry
}

type entry struct {
	state        api.State
	reason       probe.Reason
	began, ended time.Time
	count        int32
	level, usual float32
}

// Track starts, or takes up again, the record of a subject.
func (j *Journal) Track(subject api.Subject) *Track {
	if j.tracks == nil {
		j.tracks = map[api.Subject]*Track{}
	}
	if j.tracks[subject] == nil {
		j.tracks[subject] = &Track{journal: j}
	}
	j.tracks[subject].inUse = true
	return j.tracks[subject]
}

// Release ends the record of a subject that is gone. Its episodes stay for their day.
func (t *Track) Release(now time.Time) {
	t.Clear(now)
	t.shelve(t.stalls)
	t.stalls, t.inUse = entry{}, false
}

// Mark records that the subject is in a state, in a new episode if it was not
// so before. Another reason makes another episode too.
func (t *Track) Mark(now time.Time, state api.State, reason probe.Reason) {
	if t.open.state != state || blame(t.open.reason) != blame(reason) {
		t.Clear(now)
		t.open = entry{state: state, began: now}
		if last := len(t.past) - 1; last >= 0 && t.past[last].state == state && blame(t.past[last].reason) == blame(reason) && now.Sub(t.past[last].ended) <= flap {
			t.open, t.past = t.past[last], t.past[:last]
			t.journal.entries--
		}
	}
	t.open.reason, t.open.ended = reason, time.Time{}
	t.open.count++
}

// blame is the same for the reasons that one fault of a path gives by turns.
func blame(reason probe.Reason) probe.Reason {
	switch reason {
	case probe.Timeout, probe.Unreachable, probe.Disconnected, probe.LocalError, probe.RemoteError:
		return probe.RetryExceeded
	default:
		return reason
	}
}

// Clear records that the subject is sound.
func (t *Track) Clear(now time.Time) {
	t.open.ended = now
	t.shelve(t.open)
	t.open = entry{}
}

func (t *Track) stall(now time.Time, count int) {
	if t.stalls.state == "" || now.Sub(t.stalls.ended) > api.LossWindow {
		t.shelve(t.stalls)
		t.stalls = entry{state: api.Lossy, began: now}
	}
	t.stalls.ended, t.stalls.count = now, t.stalls.count+int32(count)
}

func (t *Track) shelve(e entry) {
	if e.state == "" {
		return
	}
	t.past = append(t.past, e)
	if t.journal.entries++; t.journal.entries > mostEntries {
		t.journal.evict()
	}
}

// evict makes room for a while, since it goes through every track.
func (j *Journal) evict() {
	var longest *Track
	for _, t := range j.tracks {
		if longest == nil || len(t.past) > len(longest.past) {
			longest = t
		}
	}
	dropped := longest.past[:len(longest.past)/8+1]
	for _, e := range dropped {
		if e.ended.After(j.evicted) && e.state != api.Unclear && (e.state != api.Lossy || e.count > 1) {
			j.evicted = e.ended
		}
	}
	j.entries -= len(dropped)
	longest.past = slices.Clone(longest.past[len(dropped):])
}

// Expire forgets what is more than a day old.
func (j *Journal) Expire(now time.Time) {
	for subject, t := range j.tracks {
		j.entries -= len(t.past)
		t.past = slices.DeleteFunc(t.past, func(e entry) bool { return now.Sub(e.ended) > api.Kept })
		if j.entries += len(t.past); len(t.past) == 0 {
			if t.past = nil; !t.inUse {
				delete(j.tracks, subject)
			}
		}
	}
}

// Episodes returns those that bear on the present and on a window, and whether
// some that do have been evicted.
func (j *Journal) Episodes(now time.Time, window api.Window) (episodes []api.Episode, cut bool) {
	since, until := window.Since.Add(-api.LossWindow), window.Until.Add(api.LossWindow)
	for subject, t := range j.tracks {
		t.each(subject, now, func(e api.Episode) {
			recent := e.Open() || e.State != api.Unclear && now.Sub(e.Ended) <= api.Lookback
			if recent || !window.IsZero() && e.Overlaps(since, until) {
				episodes = append(episodes, e)
			}
		})
	}
	return episodes, !window.IsZero() && j.evicted.After(window.Since)
}

// each gives times by today's wall clock, even if that has been set since.
func (t *Track) each(subject api.Subject, now time.Time, visit func(api.Episode)) {
	wall := func(at time.Time) time.Time {
		if at.IsZero() {
			return at
		}
		return now.Round(0).Add(at.Sub(now)).Truncate(time.Millisecond)
	}
	one := func(e *entry) {
		if e.state != "" {
			visit(api.Episode{Subject: subject, State: e.state, Reason: e.reason, Began: wall(e.began), Ended: wall(e.ended), Count: int(e.count), Level: e.level, Usual: e.usual})
		}
	}
	for i := range t.past {
		one(&t.past[i])
	}
	one(&t.stalls)
	one(&t.open)
}
