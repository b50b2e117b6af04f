package host

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"sync"

	"github.com/safchain/ethtool"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// SignReader reads the counters that tell why a port fails. The zero SignReader asks
// ethtool, and any goroutine may use it.
type SignReader struct {
	// Stats stands in for ethtool if it is set.
	Stats func(iface string) (map[string]uint64, error)
	// refused has the files that are not read again, since each refused query is a line in the kernel's log.
	refused sync.Map
}

// Read returns those of [health.Signs] that a port has, as "INTERFACE/NAME" or "NAME". The port may be
// down. Each reading is a command to the firmware, which can hang.
func (r *SignReader) Read(sysfs fs.FS, info probe.PortInfo) map[string]uint64 {
	counts := map[string]uint64{}
	portDir := path.Join("class/infiniband", info.Device, "ports", strconv.Itoa(info.Port))
	source := "hw_counters"
	if info.LinkLayer == probe.InfiniBand {
		source = "counters"
	}
	for _, sign := range health.Signs {
		file := path.Join(portDir, source, sign.Name)
		if _, refused := r.refused.Load(file); refused || sign.Source != source || info.Device == "" {
			continue
		}
		count, err := readCount(sysfs, file)
		if err == nil {
			counts[sign.Name] = count
		} else if !isTemporary(err) && !errors.Is(err, fs.ErrNotExist) {
			r.refused.Store(file, true)
		}
	}
	if info.LinkLayer == probe.InfiniBand {
		return counts
	}
	stats := r.Stats
	if stats == nil {
		stats = ethtool.Stats
	}
	for _, iface := range Cabled(sysfs, info.Interface) {
		all, _ := stats(iface) // a driver without statistics gives no cause
		for name, count := range all {
			if sign, known := health.SignOf(name); known && sign.Source == "ethtool" {
				counts[iface+"/"+name] = count
			}
		}
	}
	return counts
}
