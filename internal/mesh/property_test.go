package mesh

import (
	"context"
	"flag"
	"testing"
	"time"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// The same cases on every run, unless -rapid.seed says otherwise.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

var epoch = time.Unix(1_700_000_000, 0)

func drawDuration(t *rapid.T, label string, least, most time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, label))
}

func TestATimetableIsDueSoonAndThenOnceAnInterval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		interval := drawDuration(t, "interval", 10*time.Millisecond, time.Hour)
		table := newTimetable(epoch, interval, rapid.Uint64().Draw(t, "hash"))
		if first := table.next.Sub(epoch); first < 0 || first >= min(interval, firstRunWithin) {
			t.Fatalf("the first run is after %v", first)
		}
		for i := range 10 {
			due := table.next
			now := due.Add(drawDuration(t, "late", 0, interval-1))
			if table.due(due.Add(-1)) || !table.due(now) || table.due(now) {
				t.Fatalf("run %d is not due exactly once", i)
			}
			if gap := table.next.Sub(due); gap < interval/2 || gap > 2*interval || i > 0 && gap != interval {
				t.Fatalf("run %d is followed after %v", i, gap)
			}
		}
		woken := table.next.Add(drawDuration(t, "suspended", 0, 1000*interval))
		if !table.due(woken) || table.due(woken) || table.next.Sub(table.phase)%interval != 0 {
			t.Fatal("missed runs were made up, or the phase was lost")
		}
	})
}

func TestABudgetIsOverdrawnByOneCostAtMostAndRefillsOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const dearest = 1e6
		perSecond, most := rapid.Float64Range(1, 1e6).Draw(t, "rate"), rapid.Float64Range(0, 1e6).Draw(t, "most")
		var b budget
		b.setRate(epoch, perSecond, most)
		// Counting starts after a long rest, which saves up no more than most.
		start := epoch.Add(1000 * time.Hour)
		now, spent := start, 0.0
		for range 100 {
			now = now.Add(drawDuration(t, "pause", 0, 5*time.Second))
			if rapid.Bool().Draw(t, "rail reopened") {
				b.setRate(now, perSecond, most)
			}
			if b.allows(now) {
				cost := rapid.Float64Range(0, dearest).Draw(t, "cost")
				b.charge(now, cost)
				if earned := most + perSecond*now.Sub(start).Seconds(); spent > earned+1 {
					t.Fatalf("work started with %g spent of %g", spent, earned)
				}
				spent += cost
			} else if later := b; !later.allows(now.Add(b.debt() + time.Millisecond)) {
				t.Fatalf("a debt of %v is not repaid by then", b.debt())
			}
		}
	})
}

func TestBackoffRetriesAtOnceAndThenDoublesToItsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		longest := drawDuration(t, "longest", firstBackoff, time.Minute)
		var b backoff
		for range 2 {
			var want time.Duration
			for range rapid.IntRange(1, 100).Draw(t, "retries") {
				if got := b.next(longest); got < want/2 || got > want {
					t.Fatalf("paused for %v, want from half of %v to all of it", got, want)
				}
				want = min(longest, max(firstBackoff, 2*want))
			}
			b.reset()
		}
	})
}

func TestWhateverIsDueEndsExactlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		metrics := exporter.New(exporter.Options{})
		p := &prober{node: &node{log: zap.NewNop(), metrics: metrics, clock: systemClock{}, running: context.Background()}}
		p.callers = &responder{}
		id := probe.LinkID{Kind: probe.CM}
		var port Port = &fakePort{}
		l := &link{
			id: id, spec: setupSpec, peer: &peer{}, far: control.Rail{Up: true},
			rail:      &proberRail{rail: &rail{port: port}, rechecked: map[probe.Kind]time.Time{}},
			timetable: newTimetable(epoch, time.Second, 0),
			metrics:   metrics.Link(id),
		}
		p.health = health.NewNode(epoch)
		p.observe(health.Observation{Time: epoch, Subject: subjectOf(id), Link: health.Link{Kind: id.Kind}})
		now, timetable, due := epoch, l.timetable, uint64(0)
		limit := rapid.SampledFrom([]probe.Reason{probe.Busy, probe.Budget})
		whileRunning := func(action func(*rapid.T)) func(*rapid.T) {
			return func(t *rapid.T) {
				if l.state == running {
					action(t)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"tick": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "ticks") {
					now = now.Add(plan.MaxTick)
					if timetable.due(now) {
						due++
					}
					l.extraRunAt = time.Time{} // an extra run is not due
					switch {
					case !p.advance(l, now):
					case rapid.Bool().Draw(t, "held"):
						l.heldBy = limit.Draw(t, "by")
					default:
						l.start(now)
					}
				}
			},
			"end": whileRunning(func(t *rapid.T) {
				results := []probe.Result{
					{Attempts: 1}, {Attempts: 1, Failures: 1, Reason: probe.Timeout}, {Reason: probe.NoControl},
				}
				p.finishRun(l, new(rapid.SampledFrom(results).Draw(t, "result")), now)
			}),
			"refuse": whileRunning(func(t *rapid.T) {
				l.postpone(limit.Draw(t, "by"), now.Add(drawDuration(t, "pause", time.Second, pauseForLimit)))
			}),
			"peer": func(t *rapid.T) {
				causes := []error{nil, nil, errStopping, probe.Errorf(probe.PeerDown, "")}
				l.peer.controlErr = rapid.SampledFrom(causes).Draw(t, "control")
				p.restart(l)
			},
			"rail": func(t *rapid.T) {
				l.rail.port = rapid.SampledFrom([]Port{port, port, nil}).Draw(t, "port")
				p.restart(l)
			},
			"": func(t *rapid.T) {
				status := l.metrics.Status(now)
				accounted := status.Attempts + status.Skips
				if l.state != idle {
					accounted++
				}
				if accounted != due {
					t.Fatalf("%d were due, and the state is %d after %+v", due, l.state, status)
				}
			},
		})
	})
}
