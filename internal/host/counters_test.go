package host

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func portWith(counters map[string]string) fstest.MapFS {
	sysfs := fstest.MapFS{}
	for name, text := range counters {
		sysfs["class/infiniband/d/ports/1/hw_counters/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return sysfs
}

func TestRetransmissionsAreTheSumOfWhatEachDriverCounts(t *testing.T) {
	for driver, c := range map[string]struct {
		counters map[string]string
		want     Totals
	}{
		"mlx5": {
			map[string]string{"local_ack_timeout_err": "1", "roce_adp_retrans": "20", "duplicate_request": "7", "rp_cnp_handled": "9"},
			Totals{Counted: true, Resent: 21, Duplicates: 7},
		},
		"bnxt_re":         {map[string]string{"to_retransmits": "3", "seq_err_naks_rcvd": "4"}, Totals{Counted: true, Resent: 7}},
		"irdma":           {map[string]string{"cnpHandled": "3"}, Totals{}},
		"one is not read": {map[string]string{"local_ack_timeout_err": "0", "roce_adp_retrans": "N/A"}, Totals{}},
	} {
		meter := NewMeter(portWith(c.counters), probe.PortInfo{Device: "d", Port: 1}, func(err error) { t.Error(err) })
		for range 2 {
			if got := meter.Totals(); got != c.want {
				t.Errorf("%s: got %+v, want %+v", driver, got, c.want)
			}
		}
	}
}

func TestADeviceWithoutHardwareOrOnAnInterfaceIsSoftware(t *testing.T) {
	sysfs := fstest.MapFS{
		"class/infiniband/mlx5_0/device": {Mode: fs.ModeDir},
		"class/infiniband/rxe0/device":   {Mode: fs.ModeDir},
		"class/infiniband/rxe0/parent":   {},
		"class/infiniband/siw0/ports":    {Mode: fs.ModeDir},
	}
	for device, want := range map[string]bool{"mlx5_0": false, "rxe0": true, "siw0": true} {
		if InSoftware(sysfs, device) != want {
			t.Errorf("%s is not %v", device, want)
		}
	}
}
