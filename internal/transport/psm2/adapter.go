//go:build psm2

package psm2

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// adapter is a port as sysfs shows it. The library looks only once, and remembers
// a port that was down, so it is not started until a port is active.
type adapter struct {
	device         string // empty for the shared-memory device alone
	unit, port     int
	lid            string
	bytesPerSecond float64
}

// findAdapter is given the root of the file system, and the library's setting PSM2_DEVICES.
func findAdapter(s transport.Selector, root fs.FS, devices string) (adapter, error) {
	var present []string
	for unit := 0; ; unit++ {
		name := "hfi1_" + strconv.Itoa(unit)
		if _, err := fs.Stat(root, "dev/"+name); err != nil {
			break
		}
		present = append(present, name)
	}
	switch {
	case len(present) == 0:
		return adapter{}, errors.New("there is no Omni-Path adapter, as /dev/hfi1_0 is missing; " +
			"if one is fitted, run `modprobe hfi1`")
	case devices != "" && !strings.Contains(devices, "hfi"):
		return adapter{unit: -1}, nil
	case s.Device != "" && !slices.Contains(present, s.Device):
		return adapter{}, fmt.Errorf("there is no Omni-Path adapter %s; choose from %s",
			s.Device, strings.Join(present, ", "))
	}
	var problem error
	for unit, name := range present {
		if s.Device != "" && s.Device != name {
			continue
		}
		found := adapter{device: name, unit: unit, port: max(s.Port, 1)}
		err := found.read(root)
		if err == nil {
			return found, nil
		}
		problem = cmp.Or(problem, err)
	}
	return adapter{}, problem
}

func (a *adapter) read(root fs.FS) error {
	port := path.Join("sys/class/infiniband", a.device, "ports", strconv.Itoa(a.port))
	attribute := func(name string) string {
		text, _ := fs.ReadFile(root, path.Join(port, name))
		return strings.TrimSpace(string(text))
	}
	_, state, _ := strings.Cut(attribute("state"), ": ") // as in "4: ACTIVE"
	if state != "ACTIVE" {
		return fmt.Errorf("port %d of %s is %s; check its cable and the fabric manager with `opainfo`",
			a.port, a.device, cmp.Or(state, "missing"))
	}
	rate, _, _ := strings.Cut(attribute("rate"), " ") // as in "100 Gb/sec (4X EDR)"
	gigabits, _ := strconv.ParseFloat(rate, 64)
	a.lid = attribute("lid")
	a.bytesPerSecond = gigabits * 1e9 / 8
	return nil
}

// checkRoom fails if a context for this process would leave too few for a job that fills the node.
// The driver has one for each core unless told otherwise, and PSM2 plans a job as if all were free.
// jobLimit is the library's setting PSM2_MAX_CONTEXTS_PER_JOB.
func checkRoom(root fs.FS, jobLimit string) error {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(text))
	}
	needed, err := strconv.Atoi(jobLimit)
	if err != nil {
		cores := map[string]bool{}
		cpus, _ := fs.Glob(root, "sys/devices/system/cpu/cpu*/topology/thread_siblings_list")
		for _, cpu := range cpus {
			cores[read(cpu)] = true
		}
		needed = len(cores)
	}

	var contexts, adapters int
	counts, _ := fs.Glob(root, "sys/class/infiniband/hfi1_*/nctxts")
	for _, file := range counts {
		count, err := strconv.Atoi(read(file))
		if err == nil && strings.HasSuffix(read(path.Join(path.Dir(file), "ports/1/state")), "ACTIVE") {
			contexts += count
			adapters++
		}
	}
	if adapters == 0 || contexts-adapters >= needed { // each adapter may be a rail
		return nil
	}
	return fmt.Errorf("the Omni-Path adapters have %d contexts and a job may need %d, so a rail would keep it from "+
		"starting; load hfi1 with num_user_contexts=%d, or set PSM2_MAX_CONTEXTS_PER_JOB lower for jobs and "+
		"for this daemon", contexts, needed, (needed+adapters-1)/adapters+spareContexts)
}

// spareContexts are for a rail, for its replacement while it reopens, and for the probe command.
const spareContexts = 3
