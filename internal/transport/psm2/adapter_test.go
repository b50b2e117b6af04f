//go:build psm2

package psm2

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func hostWith(states ...string) fstest.MapFS {
	root := fstest.MapFS{}
	for unit, state := range states {
		root[fmt.Sprint("dev/hfi1_", unit)] = &fstest.MapFile{}
		for name, text := range map[string]string{"state": state, "lid": "0x2a", "rate": "100 Gb/sec (4X EDR)"} {
			path := fmt.Sprintf("sys/class/infiniband/hfi1_%d/ports/1/%s", unit, name)
			root[path] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return root
}

func TestTheFirstActivePortIsTakenUnlessTheRailNamesOne(t *testing.T) {
	host := hostWith("2: INIT", "4: ACTIVE")
	want := adapter{device: "hfi1_1", unit: 1, port: 1, lid: "0x2a", bytesPerSecond: 100e9 / 8}
	if got, err := findAdapter(transport.Selector{}, host, ""); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	for settings, want := range map[transport.Selector]string{
		{Device: "hfi1_0"}:          "port 1 of hfi1_0 is INIT",
		{Device: "hfi1_1", Port: 2}: "port 2 of hfi1_1 is missing",
		{Device: "hfi1_2"}:          "choose from hfi1_0, hfi1_1",
	} {
		if _, err := findAdapter(settings, host, "self,shm,hfi"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", settings, err, want)
		}
	}
}

func TestAnIDThatWouldAbortTheLibraryIsRefusedFirst(t *testing.T) {
	const (
		own          endpointID = 0x0001_0000_002a_0302
		neighbour    endpointID = 0x0001_0000_002b_0502
		otherSubnet  endpointID = 0x0002_0000_002b_0502
		laterFormat  endpointID = 0x0001_0000_002b_0503
		process      endpointID = 0x0000_1234_0000_000a
		laterProcess endpointID = 0x0003_1234_0000_000a
	)
	for pair, want := range map[[2]endpointID]bool{
		{own, neighbour}: true, {process, laterProcess}: true,
		{own, otherSubnet}: false, {own, laterFormat}: false, {own, process}: false,
	} {
		if err := pair[0].checkReachable(pair[1]); (err == nil) != want {
			t.Errorf("%#x: got %v", pair, err)
		}
	}
}

func TestARailLeavesAContextForEveryCore(t *testing.T) {
	const active, cores = "4: ACTIVE", 8
	for name, test := range map[string]struct {
		states           []string
		contexts         int
		jobLimit, remedy string
	}{
		"the driver's default":    {[]string{active}, cores, "", "num_user_contexts=11"},
		"one to spare":            {[]string{active}, cores + 1, "", ""},
		"jobs are held to fewer":  {[]string{active}, cores, "7", ""},
		"two adapters":            {[]string{active, active}, cores, "", ""},
		"the second has no cable": {[]string{active, "1: DOWN"}, cores, "", "num_user_contexts=11"},
	} {
		host := hostWith(test.states...)
		for unit := range test.states {
			host[fmt.Sprintf("sys/class/infiniband/hfi1_%d/nctxts", unit)] = &fstest.MapFile{Data: fmt.Appendln(nil, test.contexts)}
		}
		for cpu := range 2 * cores {
			siblings := fmt.Appendf(nil, "%d,%d\n", cpu%cores, cpu%cores+cores)
			host[fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: siblings}
		}
		err := checkRoom(host, test.jobLimit)
		if (err == nil) != (test.remedy == "") || err != nil && !strings.Contains(err.Error(), test.remedy) {
			t.Errorf("%s: got %v, want %q", name, err, test.remedy)
		}
	}
}
