package store_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/historysim"
)

var start = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// rig is a small node with a directory that outlives its daemons.
type rig struct {
	*historysim.Node
	t      *testing.T
	disk   *historysim.Disk
	limits store.Limits
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, disk: &historysim.Disk{Disk: store.Directory(t.TempDir(), "n1")}, limits: historysim.DefaultLimits}
	r.startAt(start)
	t.Cleanup(r.kill)
	return r
}

func (r *rig) startAt(now time.Time) { r.Node = historysim.Start(r.disk, r.limits, now, 2, 1) }

func (r *rig) kill() {
	r.Flush(context.Background())
	r.Close()
}

func (r *rig) restartAfter(d time.Duration) {
	r.Stop(r.t.Context())
	r.startAt(r.Now.Add(d))
	r.run(time.Minute)
}

func (r *rig) run(d time.Duration) { r.Advance(r.t.Context(), d) }

// skip passes healthy time, with one record a minute.
func (r *rig) skip(d time.Duration) {
	for range d / time.Minute {
		r.Step(r.Now.Add(time.Minute))
		r.Flush(r.t.Context())
	}
}

// outage takes one link down, and returns a window inside that time.
func (r *rig) outage(d time.Duration) api.Window {
	window := api.Window{Since: r.Now, Until: r.Now.Add(4 * time.Second)}
	mend := r.Fail(r.Links()[0])
	r.run(d)
	mend()
	r.run(time.Minute)
	return window
}

func (r *rig) ask(window api.Window) *api.Report {
	return r.Ask(r.t.Context(), window.Since, window.Until)
}

func (r *rig) expectOutage(window api.Window, length time.Duration) api.Episode {
	r.t.Helper()
	report := r.ask(window)
	if len(report.Episodes) != 1 || len(report.Gaps(window)) > 0 {
		r.t.Fatalf("got %+v with the gaps %v", report.Episodes, report.Gaps(window))
	}
	e := report.Episodes[0]
	if got := e.Ended.Sub(e.Began); (got - length).Abs() > 2*time.Second {
		r.t.Errorf("it lasted %v, want %v", got, length)
	}
	return e
}

func (r *rig) expectUnknown(window api.Window) *api.Report {
	r.t.Helper()
	report := r.ask(window)
	if gaps := report.Gaps(window); len(gaps) != 1 || gaps[0] != window {
		r.t.Errorf("the gaps are %v, want all of %v", gaps, window)
	}
	return report
}

func (r *rig) files(pattern string) []string {
	return testkit.Must(filepath.Glob(filepath.Join(r.disk.Path(), pattern)))
}

func (r *rig) bytesOnDisk() (bytes int64) {
	for _, path := range r.files("*") {
		bytes += testkit.Must(os.Stat(path)).Size()
	}
	return bytes
}

func TestAnOutageThatOutlastsTheWindowHasItsOwnEnd(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	window := r.outage(3 * time.Hour)
	r.restartAfter(time.Hour)
	if e := r.expectOutage(window, 3*time.Hour); e.Unfinished {
		t.Errorf("got %+v", e)
	}
	r.expectOutage(api.Window{Since: window.Since.Add(2 * time.Hour), Until: window.Until.Add(2 * time.Hour)}, 3*time.Hour)
}

func TestAnOutageIsOpenWhileItLastsAndUnfinishedAfterAKill(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	window := api.Window{Since: r.Now, Until: r.Now.Add(time.Second)}
	r.Fail(r.Links()[0])
	r.run(2 * time.Hour)
	if episodes := r.ask(window).Episodes; len(episodes) != 1 || !episodes[0].Open() {
		t.Errorf("got %+v", episodes)
	}
	r.kill()
	r.startAt(r.Now.Add(time.Hour))
	r.run(time.Minute)
	if e := r.expectOutage(window, 2*time.Hour-3*time.Second); !e.Unfinished {
		t.Errorf("got %+v", e)
	}
	r.expectUnknown(api.Window{Since: r.Started.Add(-time.Minute), Until: r.Started.Add(-time.Second)})
}

func TestAnOutageIsSyncedWithinSecondsAndHealthIsNot(t *testing.T) {
	r := newRig(t)
	r.run(2 * time.Minute)
	_, before := r.disk.Counts()
	r.run(5 * time.Minute)
	if _, syncs := r.disk.Counts(); syncs != before {
		t.Errorf("%d syncs while nothing was wrong", syncs-before)
	}
	r.Fail(r.Links()[0])
	for range 5 {
		r.run(6 * time.Second)
		if _, syncs := r.disk.Counts(); syncs != before+1 {
			t.Fatalf("%d syncs in 6 s of an outage", syncs-before)
		}
		before++
	}
}

func TestALongWindowHasItsOutagesAndTheStallsOfItsLastDay(t *testing.T) {
	r := newRig(t)
	r.Loss = 1e-3
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.skip(30 * time.Hour)
	count := func(report *api.Report, state api.State, before time.Time) (episodes int) {
		for _, e := range report.Episodes {
			if e.State == state && e.Began.Before(before) {
				episodes++
			}
		}
		return episodes
	}
	early := start.Add(4 * time.Hour)
	short := r.ask(api.Window{Since: window.Since, Until: early})
	window.Until = r.Now
	long := r.ask(window)
	if count(long, api.Down, early) != 1 || !long.Thinned || len(long.Gaps(window)) > 0 || short.Thinned {
		t.Errorf("the outage is missing, or the lack of stalls is not told: %v", long.Gaps(window))
	}
	if all := count(short, api.Lossy, early); 10*count(long, api.Lossy, early) > all || count(long, api.Lossy, r.Now) < 5*all {
		t.Errorf("%d stalls of which %d are early, against %d", count(long, api.Lossy, r.Now), count(long, api.Lossy, early), all)
	}
}

func TestAFileThatWasCutShortKeepsItsWholeRecords(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.kill()
	path := r.files("*events*")[0]
	whole := testkit.Must(os.ReadFile(path))
	for lost := 1; lost < 150; lost++ {
		for _, zeros := range []int{0, lost} {
			testkit.Check(t, os.WriteFile(path, append(whole[:len(whole)-lost:len(whole)-lost], make([]byte, zeros)...), 0o600))
			r.startAt(start.Add(time.Hour))
			r.expectOutage(window, 12*time.Second)
			if got := r.Status().Unreadable; got != 0 {
				t.Fatalf("%d files are unreadable without the last %d bytes, and with %d zeros", got, lost, zeros)
			}
			r.kill()
		}
	}
}

func TestADamagedFileIsReportedAndKeptAndItsTimeIsUnknown(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.restartAfter(time.Hour)
	path := r.files("*events*")[0]
	damaged := testkit.Must(os.ReadFile(path))
	damaged[100] ^= 0x55
	testkit.Check(t, os.WriteFile(path, damaged, 0o600))
	if report := r.expectUnknown(window); !strings.Contains(report.Unread, filepath.Base(path)) {
		t.Errorf("the report says %q", report.Unread)
	}
	if got := r.Status().Unreadable; got != 1 {
		t.Errorf("%d files are unreadable", got)
	}
	r.restartAfter(14 * 24 * time.Hour)
	r.skip(time.Hour)
	if !bytes.Equal(testkit.Must(os.ReadFile(path+".damaged")), damaged) || r.Status().Unreadable != 1 {
		t.Errorf("it was not kept: %+v", r.Status())
	}
}

func TestAFileOfALaterReleaseIsNeverTouched(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	later := filepath.Join(r.disk.Path(), fmt.Sprintf("20250101T000000.000Z-AAAAAA-events.v%d.jsonl.gz", store.Format+1))
	testkit.Check(t, os.WriteFile(later, []byte("later"), 0o600))
	r.restartAfter(30 * 24 * time.Hour)
	r.skip(25 * time.Hour)
	if r.Status().Oldest.Before(r.Started) {
		t.Errorf("this release's own files stay: %+v", r.Status())
	}
	if string(testkit.Must(os.ReadFile(later))) != "later" || r.Status().Unreadable != 1 {
		t.Errorf("it was not kept: %+v", r.Status())
	}
}

func TestFilesGoWhenTheyAreOlderThanTheRetention(t *testing.T) {
	r := newRig(t)
	r.SetLimits(store.Limits{Retention: 3 * time.Hour, MaxSize: 256 << 20})
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.skip(3 * time.Hour)
	r.expectOutage(window, 12*time.Second)
	r.skip(time.Hour)
	r.expectUnknown(window)
	if events, levels := r.files("*events*"), r.files("*levels*"); len(events) != 4 || len(levels) != 4 {
		t.Errorf("%d files of events and %d of levels", len(events), len(levels))
	}
}

func TestHoursWithAWrongDateRemoveNothing(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.restartAfter(10 * 365 * 24 * time.Hour)
	r.skip(3 * time.Hour)
	r.restartAfter(window.Until.Add(time.Hour).Sub(r.Now))
	r.expectOutage(window, 12*time.Second)
}

func TestATimeThatTheClockRepeatedIsUnknown(t *testing.T) {
	r := newRig(t)
	r.skip(20 * time.Minute)
	r.restartAfter(-10 * time.Minute)
	r.skip(20 * time.Minute)
	want := api.Window{Since: start.Add(10 * time.Minute), Until: start.Add(20 * time.Minute)}
	all := api.Window{Since: start, Until: r.Now}
	if gaps := r.ask(all).Gaps(all); len(gaps) != 1 || gaps[0] != want {
		t.Errorf("the gaps are %v, want %v", gaps, want)
	}
}

func TestAReadThatFailsForAWhileLosesNoBaselineAndDamagesNoFile(t *testing.T) {
	r := newRig(t)
	r.limits.Retention = time.Hour
	r.skip(10 * time.Minute)
	r.disk.FailReads(syscall.EMFILE)
	r.restartAfter(time.Minute)
	if _, err := r.Baselines(t.Context()); err == nil {
		t.Error("there seem to be no baselines")
	}
	r.disk.FailReads(nil)
	r.run(time.Minute)
	if baselines, err := r.Baselines(t.Context()); err != nil || len(baselines) != len(r.Links()) {
		t.Errorf("got %d baselines: %v", len(baselines), err)
	}
	r.disk.FailReads(syscall.EMFILE)
	r.skip(3 * time.Hour)
	r.disk.FailReads(nil)
	r.run(time.Minute)
	if status := r.Status(); !status.OnDisk || status.Unreadable > 0 || len(r.files("*events*")) != 2 {
		t.Errorf("got %+v and %q", status, r.files("*"))
	}
}

// immutable is a disk whose files may not be removed.
type immutable struct{ store.Disk }

func (immutable) Remove(string) error { return syscall.EPERM }

func TestAFileThatMayNotBeRemovedHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.kill()
	r.disk, r.limits.Retention = &historysim.Disk{Disk: immutable{r.disk.Disk}}, time.Hour
	r.startAt(start)
	r.skip(3 * time.Hour)
	window := r.outage(12 * time.Second)
	r.restartAfter(time.Minute)
	r.expectOutage(window, 12*time.Second)
}

// gated is a disk that counts the files that are opened, and opens none until a gate is closed.
type gated struct {
	store.Disk
	gate   chan struct{}
	opened atomic.Int32
}

func (g *gated) Open(name string) (io.ReadCloser, error) {
	<-g.gate
	g.opened.Add(1)
	return g.Disk.Open(name)
}

func TestQuestionsAboutOneWindowThatWaitTogetherCostOneReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &gated{Disk: &historysim.Disk{Disk: store.Directory(t.TempDir(), "n1")}, gate: make(chan struct{})}
		n := historysim.Start(disk, historysim.DefaultLimits, start, 2, 1)
		defer n.Close()
		n.Fail(n.Links()[0])
		n.Advance(t.Context(), 5*time.Minute)
		var askers sync.WaitGroup
		for i := range 200 {
			present, moved := n.Present(), time.Duration(i)*time.Millisecond
			askers.Go(func() {
				window := api.Window{Since: start.Add(moved), Until: start.Add(time.Minute + moved)}
				if report := n.Report(t.Context(), window, present); len(report.Episodes) != 1 {
					t.Errorf("got %+v", report)
				}
			})
		}
		synctest.Wait()
		close(disk.gate)
		askers.Wait()
		if opened := disk.opened.Load(); opened != 2 {
			t.Errorf("%d files were opened, want one of events and one of levels", opened)
		}
	})
}

func TestAFlappingFleetStaysWithinTheSizeAndLeavesTheLevels(t *testing.T) {
	r := newRig(t)
	r.kill()
	r.limits.MaxSize = 4 << 20
	r.Node = historysim.Start(r.disk, r.limits, start, 8, 8)
	var window api.Window
	for hour := range 6 {
		window = api.Window{Since: r.Now.Add(10 * time.Second), Until: r.Now.Add(20 * time.Second)}
		for !strings.Contains(r.Status().Problem, "its share") || r.Now.Before(window.Until) {
			mend := r.Fail(r.Links()...)
			r.run(2 * time.Second)
			mend()
			r.run(2 * time.Second)
		}
		r.skip(start.Add(time.Duration(hour+1)*time.Hour + time.Minute).Sub(r.Now))
		if got := r.bytesOnDisk(); got > r.limits.MaxSize {
			t.Fatalf("%d bytes in hour %d", got, hour)
		}
	}
	if report := r.ask(window); len(report.Episodes) == 0 || len(report.Gaps(window)) > 0 || report.Bundles[0].Inside == 0 {
		t.Errorf("the latest is not kept: %v", report.Gaps(window))
	}
	r.expectUnknown(api.Window{Since: window.Since.Add(55 * time.Minute), Until: window.Until.Add(55 * time.Minute)})
	if events, levels := r.files("*events*"), r.files("*levels*"); len(events) > 4 || len(levels) < 6 {
		t.Errorf("%d files of events and %d of levels", len(events), len(levels))
	}
}

func TestWithoutADiskTheHistoryIsInMemoryAndSaysSo(t *testing.T) {
	r := newRig(t)
	r.kill()
	r.Node = historysim.Start(nil, r.limits, start, 32, 8)
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.skip(12 * time.Hour)
	r.expectOutage(window, 12*time.Second)
	if status := r.Status(); status.OnDisk || !strings.Contains(status.Problem, "memory") || status.Bytes > 4200<<10 {
		t.Errorf("got %+v", status)
	}
}

func TestADirectoryThatIsRemovedIsMadeAgain(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute)
	testkit.Check(t, os.RemoveAll(r.disk.Path()))
	r.run(time.Minute)
	window := r.outage(12 * time.Second)
	r.restartAfter(time.Hour)
	r.expectOutage(window, 12*time.Second)
}

func TestNodesThatShareADirectoryKeepTheirHistoriesApart(t *testing.T) {
	shared := t.TempDir()
	paths := map[string]bool{}
	for _, node := range []string{"n1", "n1.example", "../n1", "a/b", "2001:db8::1"} {
		path := store.Directory(shared, node).Path()
		if filepath.Dir(path) != shared || paths[path] {
			t.Errorf("%s has %s", node, path)
		}
		paths[path] = true
	}
}

// TestMain lets the test binary be a daemon that does nothing but write outages.
func TestMain(m *testing.M) {
	if dir := os.Getenv("FLAP_IN"); dir != "" {
		ctx, began := context.Background(), time.UnixMilli(testkit.Must(strconv.ParseInt(os.Getenv("FLAP_AT"), 10, 64)))
		n := historysim.Start(store.Directory(dir, "n1"), historysim.DefaultLimits, began, 4, 1)
		n.Flap(ctx, func() time.Time {
			n.Flush(ctx)
			return n.Now.Add(store.AddInterval)
		}, os.Stdout)
	}
	os.Exit(m.Run())
}

func TestKillsDuringWritesLoseNoOutageThatWasWritten(t *testing.T) {
	t.Parallel()
	dir, dice, now := t.TempDir(), rand.New(rand.NewPCG(1, 2)), start
	for kill := range 200 {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), "FLAP_IN="+dir, fmt.Sprint("FLAP_AT=", now.UnixMilli()))
		lines := bufio.NewScanner(testkit.Must(writer.StdoutPipe()))
		testkit.Check(t, writer.Start())
		var last time.Time
		for left := dice.IntN(8); lines.Scan(); left-- {
			last = time.UnixMilli(testkit.Must(strconv.ParseInt(lines.Text(), 10, 64)))
			if left == 0 {
				testkit.Check(t, writer.Process.Signal(syscall.SIGKILL))
			}
		}
		_ = writer.Wait() // it was killed

		now = last.Add(2 * time.Hour)
		reader := historysim.Start(store.Directory(dir, "n1"), historysim.DefaultLimits, now, 4, 1)
		if !reader.Knows(t.Context(), last) || reader.Status().Unreadable > 0 {
			t.Fatalf("kill %d lost the outage of %v: %+v", kill, last, reader.Status())
		}
		reader.Close()
	}
}
