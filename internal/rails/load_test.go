package rails

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	portSent     = "class/infiniband/mlx5_0/ports/2/counters/port_xmit_data"
	portReceived = "class/infiniband/mlx5_0/ports/2/counters/port_rcv_data"
	netSent      = "class/net/eth1/statistics/tx_bytes"
	netReceived  = "class/net/eth1/statistics/rx_bytes"
)

var portInfo = transport.Info{Device: "mlx5_0", Port: 2, Interface: "eth1"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// fakeSysfs makes counters. One given as "1>2" reads 1 once, and from then on 2.
func fakeSysfs(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		first, then, changes := strings.Cut(text, ">")
		if !changes {
			must(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
			continue
		}
		must(t, syscall.Mkfifo(path, 0o644))
		go answer(t, path, first, then)
	}
	return root
}

// answer waits for the reader of a FIFO, and leaves a plain file in its place.
func answer(t *testing.T, fifo, first, then string) {
	pipe, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	must(t, err)
	must(t, os.Remove(fifo))
	must(t, os.WriteFile(fifo, []byte(then+"\n"), 0o644))
	_, err = pipe.WriteString(first + "\n")
	must(t, err)
	pipe.Close()
}

func TestLoadIsOfTheBusierDirectionOfTheBestCounters(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		files map[string]string
		bytes float64
	}{
		"a port counts words":   {map[string]string{portSent: "5>1005", portReceived: "0>10", netSent: "0", netReceived: "0"}, 4000},
		"it receives more":      {map[string]string{portSent: "0>10", portReceived: "0>1000"}, 4000},
		"no port counters":      {map[string]string{netSent: "0>1000", netReceived: "7"}, 1000},
		"unreadable counters":   {map[string]string{portSent: "N/A (no PMA)", portReceived: "0", netSent: "0>1000", netReceived: "7"}, 1000},
		"a counter that resets": {map[string]string{portSent: "1000>3", portReceived: "0"}, 0},
		"no counters at all":    {nil, 0},
	} {
		m, started := newMeter(fakeSysfs(t, test.files), portInfo, func(error) {}), time.Now()
		load := m.measure()
		if least, most := test.bytes/time.Since(started).Seconds(), test.bytes/loadWindow.Seconds(); load < least || load > most {
			t.Errorf("%s: the load is %g, want from %g to %g", name, load, least, most)
		}
	}
}

func TestACounterThatHangsReadsAsIdleAndIsNotReadAgain(t *testing.T) {
	t.Parallel()
	root := fakeSysfs(t, map[string]string{portReceived: "0"})
	stuck := filepath.Join(root, portSent)
	must(t, syscall.Mkfifo(stuck, 0o644))
	var warnings atomic.Int32 // the hung read warns too, once the test lets it end
	m := newMeter(root, portInfo, func(error) { warnings.Add(1) })
	if load := m.load(t.Context()); load != 0 || !m.reading.Load() {
		t.Fatalf("the load is %g, or the read did not hang", load)
	}

	// A second read would find a plain file, end, and clear the mark.
	hung := filepath.Join(root, "hung")
	writer, err := os.OpenFile(stuck, os.O_WRONLY, 0) // returns once the first reader has it open
	must(t, err)
	defer writer.Close()
	must(t, os.Rename(stuck, hung))
	must(t, os.WriteFile(stuck, []byte("0"), 0o644))
	if load := m.load(t.Context()); load != 0 || !m.reading.Load() {
		t.Errorf("the load is %g, or another read has run", load)
	}
	if count := warnings.Load(); count != 1 {
		t.Errorf("it warned %d times", count)
	}
}

func TestAPortIsBusyAboveItsShareOfTheRate(t *testing.T) {
	t.Parallel()
	check := func(rate float64) probe.Reason {
		port := &Port{meter: newMeter(fakeSysfs(t, map[string]string{netSent: "0>1000", netReceived: "0"}), portInfo, func(error) {})}
		refusal := port.BusyCheck(config.Rail{Rate: rate}, 0.3, "a")(t.Context())
		for port.meter.reading.Load() { // on a slow host it outlasts the check
			time.Sleep(time.Millisecond)
		}
		if refusal == nil {
			return ""
		}
		return refusal.Reason
	}
	if got := check(100_000); got != "" { // it carries at most 20,000 bytes a second
		t.Errorf("below its share: %s", got)
	}
	for tries := 1; check(1000) != probe.Busy; tries++ {
		if tries == 50 {
			t.Fatal("above its share, it is never busy")
		}
	}
}

func TestABadCounterIsReportedOnceAndThenLeftAlone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		files    map[string]string
		warnings int
	}{
		"text":            {map[string]string{portSent: "N/A (no PMA)"}, 1},
		"a failing read":  {map[string]string{portSent + "/is-a-directory": ""}, 1},
		"no such counter": {map[string]string{}, 0},
	} {
		test.files[netSent], test.files[netReceived] = "0>1000", "0"
		root, warnings := fakeSysfs(t, test.files), 0
		m := newMeter(root, portInfo, func(error) { warnings++ })
		if m.measure() == 0 {
			t.Errorf("%s: the interface's counters were not used", name)
		}
		failedAt := m.sources[0].failedAt
		if m.measure(); warnings != test.warnings || m.sources[0].failedAt != failedAt {
			t.Errorf("%s: %d warnings, or it was read again", name, warnings)
		}
	}
}

func TestAPortsWordsAreFourBytesWhateverItsWidth(t *testing.T) {
	t.Parallel()
	for _, rate := range []string{"25 Gb/sec (1X EDR)", "100 Gb/sec (2X HDR)", "400 Gb/sec (4X NDR)"} {
		root := fakeSysfs(t, map[string]string{portSent: "1000", portReceived: "1000", "class/infiniband/mlx5_0/ports/2/rate": rate})
		if bytes, err := newMeter(root, portInfo, nil).sources[0].read(); err != nil || bytes != [2]uint64{4000, 4000} {
			t.Errorf("%s: got %v, %v", rate, bytes, err)
		}
	}
}
