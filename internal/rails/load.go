package rails

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// loadWindow is the time between the two readings.
	loadWindow = 50 * time.Millisecond
	// loadPatience bounds a measurement: a port counter is a firmware query, which can hang.
	loadPatience = 500 * time.Millisecond
)

// meter measures the traffic on a port, and only when asked.
type meter struct {
	sources []counters // best first
	reading atomic.Bool
}

// counters are the files that count what a port sends and receives.
type counters struct {
	files [2]string
	unit  uint64 // bytes
}

// newMeter reads the port's own counters under sysfs, or else its interface's.
func newMeter(sysfs string, info transport.Info) *meter {
	m := &meter{}
	add := func(dir, sent, received string, unit uint64) {
		m.sources = append(m.sources, counters{[2]string{filepath.Join(dir, sent), filepath.Join(dir, received)}, unit})
	}
	if info.Device != "" { // four-byte words, whatever the link's width
		add(filepath.Join(sysfs, "class/infiniband", info.Device, "ports", strconv.Itoa(info.Port), "counters"), "port_xmit_data", "port_rcv_data", 4)
	}
	if info.Interface != "" {
		add(filepath.Join(sysfs, "class/net", info.Interface, "statistics"), "tx_bytes", "rx_bytes", 1)
	}
	return m
}

// load returns the bytes a second in the busier direction, or 0 if that cannot
// be told. The caller runs no transfer meanwhile, so none of it is ours.
func (m *meter) load(ctx context.Context) float64 {
	if len(m.sources) == 0 || !m.reading.CompareAndSwap(false, true) {
		return 0
	}
	result := make(chan float64, 1)
	go func() { // at most one, however long a read hangs
		load := m.measure()
		m.reading.Store(false)
		result <- load
	}()
	select {
	case load := <-result:
		return load
	case <-ctx.Done():
	case <-time.After(loadPatience):
	}
	return 0
}

func (m *meter) measure() float64 {
	for _, source := range m.sources {
		start := time.Now()
		before, ok := source.read()
		if !ok {
			continue
		}
		time.Sleep(loadWindow)
		after, ok := source.read()
		if ok && after[0] >= before[0] && after[1] >= before[1] {
			return float64(max(after[0]-before[0], after[1]-before[1])) / time.Since(start).Seconds()
		}
	}
	return 0
}

func (c counters) read() (bytes [2]uint64, ok bool) {
	for i, file := range c.files {
		text, err := os.ReadFile(file)
		if err != nil {
			return bytes, false
		}
		count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		if err != nil {
			return bytes, false
		}
		bytes[i] = count * c.unit
	}
	return bytes, true
}
