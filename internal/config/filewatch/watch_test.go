package filewatch

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// The tests run on synctest's clock, so their waits take no time.

func write(t testing.TB, path, text string) {
	t.Helper()
	testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	testkit.Check(t, os.Chtimes(path, time.Now(), time.Now()))
}

type watcher struct {
	t       *testing.T
	changes <-chan struct{}
}

// watch returns once the watcher has stopped reading the files at every poll.
func watch(t *testing.T, paths ...string) watcher {
	t.Helper()
	var versions []Version
	for _, path := range paths {
		_, version, _ := Read(path)
		versions = append(versions, version)
	}
	w := watcher{t, Watch(t.Context(), versions)}
	w.expect(false, time.Minute+pollInterval/2)
	return w
}

func (w watcher) expect(signal bool, within time.Duration) {
	w.t.Helper()
	time.Sleep(within)
	got := len(w.changes) > 0
	if got != signal {
		w.t.Fatalf("signalled within %v: %t, want %t", within, got, signal)
	}
	if got {
		<-w.changes
	}
}

func TestEveryWayOfReplacingAFileSignalsOnce(t *testing.T) {
	for name, replace := range map[string]func(t *testing.T, dir string){
		"in place": func(t *testing.T, dir string) { write(t, dir+"/hosts", "b\n") },
		"by rename": func(t *testing.T, dir string) {
			write(t, dir+"/new", "b")
			testkit.Check(t, os.Rename(dir+"/new", dir+"/hosts"))
		},
		"as Kubernetes does": func(t *testing.T, dir string) {
			write(t, dir+"/..2/hosts", "b\n")
			testkit.Check(t, os.Symlink("..2", dir+"/..data_tmp"))
			testkit.Check(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
			testkit.Check(t, os.RemoveAll(dir+"/..1"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				write(t, dir+"/..1/hosts", "a\n")
				testkit.Check(t, os.Symlink("..1", dir+"/..data"))
				testkit.Check(t, os.Symlink("..data/hosts", dir+"/hosts"))
				w := watch(t, dir+"/hosts")
				replace(t, dir)
				w.expect(true, settleTime+pollInterval)
				w.expect(false, time.Minute)
			})
		})
	}
}

// withFile runs a test on a watched file of three lines.
func withFile(t *testing.T, test func(t *testing.T, path string, w watcher)) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/hosts"
		write(t, path, "a\nb\nc\n")
		test(t, path, watch(t, path))
	})
}

func TestASlowRewriteOfTheSameListIsNoChange(t *testing.T) {
	withFile(t, func(t *testing.T, path string, w watcher) {
		for _, text := range []string{"", "a\n", "a\nb"} {
			write(t, path, text)
			w.expect(false, truncatedSettleTime-pollInterval)
		}
		write(t, path, "a\nb\nc\n")
		w.expect(false, time.Minute)
	})
}

func TestAGrowingFileSignalsOnlyOnceSettled(t *testing.T) {
	withFile(t, func(t *testing.T, path string, w watcher) {
		for text := "a\nb\nc\nd\n"; len(text) < 40; text += "e\n" {
			write(t, path, text)
			w.expect(false, pollInterval)
		}
		w.expect(true, settleTime)
	})
}

func TestAFileThatStaysShortOrGoneOrComesBackSignals(t *testing.T) {
	withFile(t, func(t *testing.T, path string, w watcher) {
		write(t, path, "")
		w.expect(true, truncatedSettleTime+pollInterval)
		testkit.Check(t, os.Remove(path))
		w.expect(false, truncatedSettleTime-pollInterval)
		w.expect(true, 2*pollInterval)
		w.expect(false, time.Minute)
		write(t, path, "a\n")
		w.expect(true, settleTime+pollInterval)
	})
}

func TestOneFileBeingWrittenHoldsBackTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := t.TempDir()+"/from", t.TempDir()+"/to"
		write(t, from, "a\nb\n")
		w := watch(t, from, to)
		write(t, to, "b\n")
		write(t, from, "")
		w.expect(false, truncatedSettleTime-pollInterval)
		write(t, from, "a\n")
		w.expect(true, truncatedSettleTime+pollInterval)
	})
}

func TestRereadRefusesAFileThatIsStillBeingWritten(t *testing.T) {
	withFile(t, func(t *testing.T, path string, _ watcher) {
		_, last, _ := Read(path)
		write(t, path, "x\n")
		time.AfterFunc(settleTime/2, func() { write(t, path, "x\ny\n") })
		if data, _, err := Reread(last); !errors.Is(err, ErrUnsettled) {
			t.Errorf("got %q, %v while it was being written", data, err)
		}
		if data, _, err := Reread(last); err != nil || string(data) != "x\ny\n" {
			t.Errorf("got %q, %v once settled", data, err)
		}
	})
}

func TestOnlyARegularFileOfBoundedSizeIsRead(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	write(t, dir+"/huge", "")
	testkit.Check(t, os.Truncate(dir+"/huge", MaxBytes+1))
	refused := map[string]error{dir: ErrNotRegular, dir + "/pipe": ErrNotRegular, dir + "/huge": ErrTooLarge}
	for path, want := range refused {
		if _, _, err := Read(path); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func BenchmarkPollOfAnUnchangedFile(b *testing.B) {
	path := b.TempDir() + "/hosts"
	write(b, path, string(make([]byte, 1<<20)))
	_, version, err := Read(path)
	testkit.Check(b, err)
	files := []watched{{signalled: version, latest: version, stamped: time.Now().Add(-time.Hour)}}
	for b.Loop() {
		poll(files)
	}
}
