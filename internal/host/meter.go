package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// loadWindow is the time between the two readings.
	loadWindow = 50 * time.Millisecond
	// loadTimeout bounds a measurement: a port counter is a firmware query, which can hang.
	loadTimeout = 500 * time.Millisecond
	// restAfterError is how long a failing counter is left alone: each refused query is a line in the kernel's log.
	restAfterError = time.Hour
)

// Meter measures the traffic on a port, and only when asked.
type Meter struct {
	sysfs   fs.FS
	warn    func(error)
	hung    atomic.Bool
	sources []*counters // best first

	resent, duplicates counterSet

	mu      sync.Mutex
	reading *reading // nil unless one is under way
}

// counters are the files that count what a port sends and receives.
type counters struct {
	files    [2][]string // each direction is the sum of its files
	unit     uint64      // bytes
	failedAt atomic.Pointer[time.Time]
}

// byteCounters are where drivers count a port's RDMA traffic, under its directory.
var byteCounters = []struct {
	sent, received []string
	unit           uint64 // bytes
}{
	// These count four-byte words, whatever the link's width.
	{[]string{"counters/port_xmit_data"}, []string{"counters/port_rcv_data"}, 4},
	{[]string{"hw_counters/tx_bytes"}, []string{"hw_counters/rx_bytes"}, 1},         // bnxt_re and efa
	{[]string{"hw_counters/tx_bytes_cnt"}, []string{"hw_counters/rx_bytes_cnt"}, 1}, // erdma
	{ // irdma
		[]string{"hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets"},
		[]string{"hw_counters/ip4InOctets", "hw_counters/ip6InOctets"},
		1,
	},
}

func portDirectory(device string, port int) string {
	return path.Join("class/infiniband", device, "ports", strconv.Itoa(port))
}

// NewMeter reads the port's own counters in sysfs, or else its interface's. It
// calls warn once for each counter that cannot be read.
func NewMeter(sysfs fs.FS, info probe.PortInfo, warn func(error)) *Meter {
	m := &Meter{sysfs: sysfs, warn: warn}
	add := func(dir string, sent, received []string, unit uint64) {
		files := [2][]string{newCounterSet(dir, sent), newCounterSet(dir, received)}
		m.sources = append(m.sources, &counters{files: files, unit: unit})
	}
	if info.Device != "" {
		dir := portDirectory(info.Device, info.Port)
		for _, known := range byteCounters {
			add(dir, known.sent, known.received, known.unit)
		}
		m.resent = newCounterSet(path.Join(dir, "hw_counters"), resentCounters)
		m.duplicates = newCounterSet(path.Join(dir, "hw_counters"), duplicateCounters)
	}
	if info.Interface != "" {
		add(path.Join("class/net", info.Interface, "statistics"), []string{"tx_bytes"}, []string{"rx_bytes"}, 1)
	}
	return m
}

// UncountedTraffic says what RDMA traffic on a port a [Meter] misses, or is "". It reads no counter.
func UncountedTraffic(sysfs fs.FS, device string, port int) string {
	if InSoftware(sysfs, device) { // its packets pass through its interface
		return ""
	}
	if functions, _ := readCount(sysfs, path.Join("class/infiniband", device, "device/sriov_numvfs")); functions > 0 {
		return "its counters leave out its virtual functions' traffic"
	}
	for _, known := range byteCounters {
		if _, err := fs.Stat(sysfs, path.Join(portDirectory(device, port), known.sent[0])); err == nil {
			return ""
		}
	}
	return "its driver does not count RDMA bytes"
}

// Load returns the bytes a second in the busier direction, or 0 if that cannot be told.
// The caller runs no transfer meanwhile, so none of it is ours. Callers at the same time share one reading.
func (m *Meter) Load(ctx context.Context) float64 {
	if len(m.sources) == 0 {
		return 0
	}
	r := m.currentReading()
	select {
	case <-r.done:
		return r.load
	case <-ctx.Done():
	case <-time.After(time.Until(r.deadline)):
		if !m.hung.Swap(true) {
			m.warn(fmt.Errorf("no answer within %v", loadTimeout))
		}
	}
	return 0
}

// reading is one measurement of the load.
type reading struct {
	deadline time.Time
	done     chan struct{}
	load     float64 // valid once done is closed
}

// currentReading starts one unless one is under way. So there is at most one goroutine, however long a read hangs.
func (m *Meter) currentReading() *reading {
	r := &reading{deadline: time.Now().Add(loadTimeout), done: make(chan struct{})}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reading != nil {
		return m.reading
	}
	m.reading = r
	go func() {
		r.load = m.measure()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.reading = nil
		close(r.done)
	}()
	return r
}

func (m *Meter) measure() (load float64) {
	m.firstThatWorks(func(source *counters) (err error) {
		load, err = source.measure(m.sysfs)
		return err
	})
	return load
}

// firstThatWorks calls use with each source until it succeeds. It rests a source that fails.
func (m *Meter) firstThatWorks(use func(*counters) error) {
	for _, source := range m.sources {
		failedAt := source.failedAt.Load()
		if failedAt != nil && time.Since(*failedAt) < restAfterError {
			continue
		}
		err := use(source)
		switch {
		case err == nil, isTemporary(err):
			return
		case failedAt == nil && !errors.Is(err, fs.ErrNotExist): // many drivers have no port counters
			m.warn(err)
		}
		source.failedAt.Store(new(time.Now()))
	}
}

// isTemporary reports whether a read failed for want of a descriptor, which says nothing of the counter.
func isTemporary(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (c *counters) measure(sysfs fs.FS) (float64, error) {
	start := time.Now()
	before, err := c.read(sysfs)
	if err != nil {
		return 0, err
	}
	time.Sleep(loadWindow)
	after, err := c.read(sysfs)
	if err != nil || after[0] < before[0] || after[1] < before[1] { // somebody reset them
		return 0, err
	}
	return float64(max(after[0]-before[0], after[1]-before[1])) / time.Since(start).Seconds(), nil
}

func (c *counters) read(sysfs fs.FS) (bytes [2]uint64, err error) {
	for direction, files := range c.files {
		for _, file := range files {
			count, err := readCount(sysfs, file)
			if err != nil {
				return [2]uint64{}, err
			}
			bytes[direction] += count * c.unit
		}
	}
	return bytes, nil
}
