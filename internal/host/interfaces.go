package host

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// InterfacesOf names the network interfaces that an RDMA port is, without the VLANs and
// partitions on top of them. It opens no device, and works for a port that is down.
func InterfacesOf(sysfs fs.FS, device string, port int) []string {
	deviceDir := path.Join("class/infiniband", device)
	portDir := fmt.Sprintf("%s/ports/%d", deviceDir, max(port, 1))
	// The first GID of a RoCE port is that of its own interface, or of the bond.
	if name := readText(sysfs, portDir, "gid_attrs/ndevs/0"); name != "" {
		return []string{name}
	}

	netDir := path.Join(deviceDir, "device/net")
	if InSoftware(sysfs, device) {
		netDir = "class/net"
	}
	gid := strings.ReplaceAll(readText(sysfs, portDir, "gids/0"), ":", "")
	entries, _ := fs.ReadDir(sysfs, netDir)
	var names, indexes []string
	for _, entry := range entries {
		if isAddressOf(strings.ReplaceAll(readText(sysfs, netDir, entry.Name(), "address"), ":", ""), gid) {
			names = append(names, entry.Name())
			indexes = append(indexes, readText(sysfs, netDir, entry.Name(), "ifindex"))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		lower := readText(sysfs, netDir, name, "iflink")
		return lower != readText(sysfs, netDir, name, "ifindex") && slices.Contains(indexes, lower)
	})
}

// isAddressOf reports whether a hardware address belongs to the port that has a GID. Both are
// hexadecimal digits. An IPoIB address ends in the port's GUID, and an iWARP GID starts with the MAC.
func isAddressOf(hardware, gid string) bool {
	const macDigits, ipoibDigits, gidDigits, guidDigits = 12, 40, 32, 16
	switch {
	case len(gid) != gidDigits:
		return false
	case len(hardware) == ipoibDigits:
		return strings.HasSuffix(hardware, gid[gidDigits-guidDigits:])
	default:
		return len(hardware) == macDigits && strings.HasPrefix(gid, hardware)
	}
}
