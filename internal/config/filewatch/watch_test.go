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

// contents is a file's text or error.
type contents struct {
	text string
	err  error
}

func (c contents) Equal(other contents) bool {
	return c.text == other.text && errors.Is(c.err, other.err)
}

func readText(path string) File[contents] {
	return Read(path, func(data []byte, err error) contents { return contents{string(data), err} })
}

type watcher struct {
	t       *testing.T
	changes <-chan map[int]contents
}

// watch returns once the watcher has stopped reading the files at every poll.
func watch(t *testing.T, paths ...string) watcher {
	t.Helper()
	var files []File[contents]
	for _, path := range paths {
		files = append(files, readText(path))
	}
	w := watcher{t, Watch(t.Context(), files)}
	w.expect(false, time.Minute+pollInterval/2)
	return w
}

func (w watcher) expect(signal bool, within time.Duration) (changed map[int]contents) {
	w.t.Helper()
	time.Sleep(within)
	synctest.Wait()
	select {
	case changed = <-w.changes:
	default:
	}
	if got := changed != nil; got != signal {
		w.t.Fatalf("signalled within %v: %t, want %t", within, got, signal)
	}
	return changed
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

func TestAFileThatKeepsChangingHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, quiet := t.TempDir()+"/busy", t.TempDir()+"/quiet"
		w := watch(t, busy, quiet)
		write(t, quiet, "a\n")
		for _, text := range []string{"1", "2", "3", "4"} {
			write(t, busy, text)
			time.Sleep(pollInterval)
		}
		if changed := w.expect(true, 0); len(changed) != 1 || changed[1].text != "a\n" {
			t.Errorf("got %v, want the quiet file alone", changed)
		}
	})
}

func TestFilesThatAreWrittenTogetherChangeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := t.TempDir()+"/from", t.TempDir()+"/to"
		w := watch(t, from, to)
		write(t, from, "a\n")
		time.Sleep(pollInterval)
		write(t, to, "b\n")
		if changed := <-w.changes; len(changed) != 2 {
			t.Errorf("got %v, want both files", changed)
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
		if err := readText(path).Value.err; !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func BenchmarkPollOfAnUnchangedFile(b *testing.B) {
	path := b.TempDir() + "/hosts"
	write(b, path, string(make([]byte, 1<<20)))
	file := readText(path)
	w := watched[contents]{signalled: file, latest: file, stamped: time.Now().Add(-time.Hour)}
	for b.Loop() {
		w.poll()
	}
}
