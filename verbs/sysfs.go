package verbs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// These are read from sysfs because libibverbs does not offer them. Each is
// optional, so a file that is missing or odd reads as unknown.

func (d *Device) readSysfs(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(d.sysfs, filepath.Join(path...)))
	return strings.TrimSpace(string(text))
}

// PCI returns the device's PCI address, or "" for a software device.
func (d *Device) PCI() string {
	for line := range strings.Lines(d.readSysfs("device", "uevent")) {
		if address, found := strings.CutPrefix(line, "PCI_SLOT_NAME="); found {
			return strings.TrimSpace(address)
		}
	}
	return ""
}

// numaNode returns -1 if the node is unknown.
func (d *Device) numaNode() int {
	node, err := strconv.Atoi(d.readSysfs("device", "numa_node"))
	if err != nil {
		return -1
	}
	return node
}

// rate parses text such as "2.5 Gb/sec (1X SDR)" into bytes a second. The
// kernel knows speeds that an older libibverbs cannot express.
func (d *Device) rate(port int) float64 {
	number, _, _ := strings.Cut(d.readSysfs("ports", strconv.Itoa(port), "rate"), " Gb/sec")
	gigabits, _ := strconv.ParseFloat(number, 64)
	return gigabits * 1e9 / 8
}
