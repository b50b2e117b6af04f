package host

import (
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	portSent     = "class/infiniband/mlx5_0/ports/2/counters/port_xmit_data"
	portReceived = "class/infiniband/mlx5_0/ports/2/counters/port_rcv_data"
	netSent      = "class/net/eth1/statistics/tx_bytes"
	netReceived  = "class/net/eth1/statistics/rx_bytes"
)

var portInfo = probe.PortInfo{Device: "mlx5_0", Port: 2, Interface: "eth1"}

// sysfs has counters. One given as "1>2" reads 1 and 2 in turn, and "hangs" takes an hour.
type sysfs struct {
	files map[string]string
	reads map[string]*atomic.Int32
}

func newSysfs(files map[string]string) sysfs {
	s := sysfs{files, map[string]*atomic.Int32{}}
	for name := range files {
		s.reads[name] = new(atomic.Int32)
	}
	return s
}

func (s sysfs) Open(name string) (fs.File, error) {
	text, exists := s.files[name]
	if !exists {
		return nil, fs.ErrNotExist
	}
	values := strings.Split(text, ">")
	value := values[int(s.reads[name].Add(1)-1)%len(values)]
	if text == "hangs" {
		time.Sleep(time.Hour)
	}
	return fstest.MapFS{name: {Data: []byte(value + "\n")}}.Open(name)
}

func TestLoadIsOfTheBusierDirectionOfTheBestCounters(t *testing.T) {
	type files = map[string]string
	const hw = "class/infiniband/mlx5_0/ports/2/hw_counters/"
	for name, test := range map[string]struct {
		files files
		bytes float64
	}{
		"a port counts words":   {files{portSent: "5>1005", portReceived: "0>10", netSent: "0", netReceived: "0"}, 4000},
		"it receives more":      {files{portSent: "0>10", portReceived: "0>1000"}, 4000},
		"no port counters":      {files{netSent: "0>1000", netReceived: "7"}, 1000},
		"unreadable counters":   {files{portSent: "N/A (no PMA)", netSent: "0>1000", netReceived: "7"}, 1000},
		"a counter that resets": {files{portSent: "1000>3", portReceived: "0"}, 0},
		"bnxt_re and efa":       {files{hw + "tx_bytes": "0>700", hw + "rx_bytes": "0", netSent: "0", netReceived: "0"}, 700},
		"erdma":                 {files{hw + "tx_bytes_cnt": "0", hw + "rx_bytes_cnt": "0>700"}, 700},
		"irdma counts by family": {
			files{hw + "ip4OutOctets": "0>700", hw + "ip6OutOctets": "5>55", hw + "ip4InOctets": "0", hw + "ip6InOctets": "0"}, 750,
		},
		"no counters at all": {nil, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			load := NewMeter(newSysfs(test.files), portInfo, func(error) {}).Load(t.Context())
			if want := test.bytes / loadWindow.Seconds(); load != want {
				t.Errorf("%s: the load is %g, want %g", name, load, want)
			}
		})
	}
}

func TestACallerDuringAReadingWaitsForItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newSysfs(map[string]string{portSent: "0>1000", portReceived: "0"})
		meter := NewMeter(files, portInfo, func(err error) { t.Error(err) })
		first := make(chan float64, 1)
		go func() { first <- meter.Load(t.Context()) }()
		time.Sleep(loadWindow / 2)
		second := meter.Load(t.Context())
		if want := <-first; second != want || want == 0 || files.reads[portSent].Load() != 2 {
			t.Errorf("the loads are %g and %g, after %d reads", want, second, files.reads[portSent].Load())
		}
	})
}

func TestACounterThatHangsReadsAsIdleAndIsNotReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newSysfs(map[string]string{portSent: "hangs"})
		var warnings atomic.Int32
		meter := NewMeter(files, portInfo, func(error) { warnings.Add(1) })
		began := time.Now()
		load := meter.Load(t.Context()) + meter.Load(t.Context())
		if reads := files.reads[portSent].Load(); load != 0 || reads != 1 || warnings.Load() != 1 {
			t.Errorf("the load is %g after %d reads and %d warnings", load, reads, warnings.Load())
		}
		if took := time.Since(began); took != loadTimeout {
			t.Errorf("it waited %v", took)
		}
		time.Sleep(time.Hour)
	})
}

func TestABadCounterIsReportedOnceAndLeftAloneForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newSysfs(map[string]string{portSent: "N/A (no PMA)", netSent: "0>1000", netReceived: "0"})
		warnings := 0
		meter := NewMeter(files, portInfo, func(error) { warnings++ })
		for _, wantReads := range []int32{1, 1, 2} {
			if load := meter.Load(t.Context()); load == 0 || files.reads[portSent].Load() != wantReads || warnings != 1 {
				t.Errorf("the load is %g after %d reads and %d warnings", load, files.reads[portSent].Load(), warnings)
			}
			time.Sleep(restAfterError / 2)
		}
	})
}

func TestAMissingPortCounterIsNoWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		NewMeter(newSysfs(nil), portInfo, func(err error) { t.Error(err) }).Load(t.Context())
	})
}
