package host

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// maxStacked bounds the way down from an interface, as from a VLAN over a bond to its members.
const maxStacked = 4

func readText(sysfs fs.FS, parts ...string) string {
	text, _ := fs.ReadFile(sysfs, path.Join(parts...))
	return strings.TrimSpace(string(text))
}

// DescribeNIC returns what sysfs says of the hardware under a port, without its switches. The port may be down.
func DescribeNIC(sysfs fs.FS, info probe.PortInfo) api.NIC {
	var nic api.NIC
	dir := path.Join("class/infiniband", info.Device, "device")
	if info.Interface != "" {
		nic.MAC = readText(sysfs, "class/net", info.Interface, "address")
	}
	if info.Device == "" || InSoftware(sysfs, info.Device) {
		dir = path.Join("class/net", first(Cabled(sysfs, info.Interface)), "device")
	}
	for line := range strings.Lines(readText(sysfs, dir, "uevent")) {
		if slot, found := strings.CutPrefix(line, "PCI_SLOT_NAME="); found {
			nic.PCI = strings.TrimSpace(slot)
		}
	}
	nic.PCIe, nic.BestPCIe = readPCIe(sysfs, dir, "current"), readPCIe(sysfs, dir, "max")
	return nic
}

// readPCIe is zero for a device that does not tell, as a VF.
func readPCIe(sysfs fs.FS, dir, which string) api.PCIe {
	speed, _, _ := strings.Cut(readText(sysfs, dir, which+"_link_speed"), " ")
	transfers, speedErr := strconv.ParseFloat(speed, 64)
	lanes, widthErr := strconv.Atoi(readText(sysfs, dir, which+"_link_width"))
	if speedErr != nil || widthErr != nil || lanes == 0 {
		return api.PCIe{}
	}
	return api.PCIe{Lanes: lanes, Transfers: transfers}
}

// Cabled returns the interfaces that have the cables of one: itself, or those under a VLAN or a bond.
func Cabled(sysfs fs.FS, name string) []string {
	if name == "" {
		return nil
	}
	names := []string{name}
	for range maxStacked {
		var below []string
		for _, upper := range names {
			entries, _ := fs.ReadDir(sysfs, path.Join("class/net", upper))
			before := len(below)
			for _, entry := range entries {
				if lower, isLower := strings.CutPrefix(entry.Name(), "lower_"); isLower {
					below = append(below, lower)
				}
			}
			if len(below) == before {
				below = append(below, upper)
			}
		}
		names = below
	}
	slices.Sort(names)
	return slices.Compact(names)
}
