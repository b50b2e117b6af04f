package rails

import (
	"context"
	"errors"
	"fmt"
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
	// restAfterError spares a device whose every refused query is a line in the kernel's log.
	restAfterError = time.Hour
)

// meter measures the traffic on a port, and only when asked.
type meter struct {
	warn    func(error) // called once for each thing that cannot be read
	reading atomic.Bool
	hung    atomic.Bool
	sources []*counters // best first; they belong to whoever set reading
}

// counters are the files that count what a port sends and receives.
type counters struct {
	files    [2]string
	unit     uint64 // bytes
	failedAt time.Time
}

// newMeter reads the port's own counters under sysfs, or else its interface's.
func newMeter(sysfs string, info transport.Info, warn func(error)) *meter {
	m := &meter{warn: warn}
	add := func(dir, sent, received string, unit uint64) {
		m.sources = append(m.sources, &counters{files: [2]string{filepath.Join(dir, sent), filepath.Join(dir, received)}, unit: unit})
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
		if !m.hung.Swap(true) {
			m.warn(fmt.Errorf("no answer within %v", loadPatience))
		}
	}
	return 0
}

func (m *meter) measure() float64 {
	for _, source := range m.sources {
		neverFailed := source.failedAt.IsZero()
		if !neverFailed && time.Since(source.failedAt) < restAfterError {
			continue
		}
		load, err := source.measure()
		if err == nil {
			return load
		}
		if neverFailed && !errors.Is(err, os.ErrNotExist) { // many drivers have no port counters
			m.warn(err)
		}
		source.failedAt = time.Now()
	}
	return 0
}

func (c *counters) measure() (float64, error) {
	start := time.Now()
	before, err := c.read()
	if err != nil {
		return 0, err
	}
	time.Sleep(loadWindow)
	after, err := c.read()
	if err != nil || after[0] < before[0] || after[1] < before[1] { // somebody reset them
		return 0, err
	}
	return float64(max(after[0]-before[0], after[1]-before[1])) / time.Since(start).Seconds(), nil
}

func (c *counters) read() (bytes [2]uint64, err error) {
	for i, file := range c.files {
		text, err := os.ReadFile(file)
		if err != nil {
			return bytes, err
		}
		count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		if err != nil {
			return bytes, fmt.Errorf("%s: %w", file, err)
		}
		bytes[i] = count * c.unit
	}
	return bytes, nil
}
