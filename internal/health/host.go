package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

const (
	ticksJudged = 12
	// lateTimer is well above the millisecond by which Go's timers miss on an idle host.
	lateTimer = 4 * time.Millisecond
)

// Host follows how late a node's own timers fire.
type Host struct {
	*Track
	ticks [ticksJudged]time.Duration
	next  int
}

// Host starts to follow the node itself.
func (j *Journal) Host() *Host { return &Host{Track: j.Track(api.Subject{})} }

// Tick takes one timer. The host is late from when half of the last few were,
// until hardly any is.
func (h *Host) Tick(now time.Time, late time.Duration) {
	h.ticks[h.next], h.next = late, (h.next+1)%ticksJudged
	sorted := h.ticks
	slices.Sort(sorted[:])
	switch median := sorted[ticksJudged/2]; {
	case median >= lateTimer:
		h.Mark(now, api.Late, "")
		h.open.level = max(h.open.level, float32(median.Seconds()))
	case sorted[ticksJudged-2] < lateTimer && h.open.state != "":
		h.Clear(now)
	}
}
