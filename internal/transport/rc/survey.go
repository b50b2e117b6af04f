package rc

import (
	"bytes"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Role is what a device is for. Its text names such devices to the user.
type Role string

// The roles. Only the first two give rails.
const (
	RoleVerbs Role = "verbs devices"
	// RoleEFA has no reliable connections, so libfabric drives it.
	RoleEFA Role = "EFA devices"
	// RoleVirtual shares its port with another device, and is there for a guest or a pod.
	RoleVirtual Role = "virtual functions"
	// RoleNVSwitch is on an InfiniBand subnet that never leaves the node.
	RoleNVSwitch Role = "NVSwitch management ports"
)

// Device is an RDMA device as sysfs shows it.
type Device struct {
	Name  string
	Role  Role
	Ports []int // of a verbs device, without the representors
}

// nvSwitchBoards are the firmware IDs of the management adapter on HGX B200 and B300.
var nvSwitchBoards = []string{"MT_0000001121", "NVD0000000079"}

// firstGIDs is how much of a GID table is read. The kernel fills a table from its start.
const firstGIDs = 16

// Surveyor tells from sysfs what devices are for. It opens none of them. The
// zero Surveyor is ready to use, by one goroutine at a time.
type Surveyor struct {
	// markedNVSwitch is by device. Reading the vital product data takes milliseconds.
	markedNVSwitch map[string]bool
}

// Survey describes the named devices, in the order of their names. They must be
// all that this process can open, since a pod sees its host's others in sysfs too.
func (s *Surveyor) Survey(sysfs fs.FS, names []string) []Device {
	parents := map[string]string{}
	addressed := map[string]bool{} // by PCI address, for each physical function among the devices
	for _, name := range names {
		dir := deviceDir{sysfs, name}
		parents[name] = dir.parentFunction()
		if parents[name] == "" {
			addressed[dir.function("device")] = dir.hasAddress()
		}
	}

	var devices []Device
	for _, name := range slices.Sorted(slices.Values(names)) {
		dir := deviceDir{sysfs, name}
		device := Device{Name: name}
		switch {
		case parents[name] != "" && !dir.standsFor(parents[name], addressed):
			device.Role = RoleVirtual
		case dir.linkLayer(1) == "Unknown": // no other driver leaves it unspecified
			device.Role = RoleEFA
		case s.managesNVSwitches(dir):
			device.Role = RoleNVSwitch
		default:
			device.Role = RoleVerbs
			device.Ports = dir.physicalPorts()
		}
		devices = append(devices, device)
	}
	return devices
}

// managesNVSwitches goes by the board too, since only root may read NVIDIA's mark.
func (s *Surveyor) managesNVSwitches(dir deviceDir) bool {
	if dir.linkLayer(1) != "InfiniBand" {
		return false
	}
	if slices.Contains(nvSwitchBoards, dir.read("board_id")) {
		return true
	}
	marked, known := s.markedNVSwitch[dir.name]
	if !known {
		productData, _ := fs.ReadFile(dir.sysfs, dir.path("device/vpd"))
		marked = bytes.Contains(productData, []byte("SW_MNG"))
		if s.markedNVSwitch == nil {
			s.markedNVSwitch = map[string]bool{}
		}
		s.markedNVSwitch[dir.name] = marked
	}
	return marked
}

// deviceDir is a device's directory in sysfs. A file that cannot be read is empty.
type deviceDir struct {
	sysfs fs.FS
	name  string
}

func (d deviceDir) path(parts ...string) string {
	return path.Join("class/infiniband", d.name, path.Join(parts...))
}

func (d deviceDir) read(parts ...string) string {
	text, _ := fs.ReadFile(d.sysfs, d.path(parts...))
	return strings.TrimSpace(string(text))
}

func (d deviceDir) linkLayer(port int) string {
	return d.read("ports", strconv.Itoa(port), "link_layer")
}

// function returns the PCI address that a link points at, or "".
func (d deviceDir) function(link string) string {
	target, err := fs.ReadLink(d.sysfs, d.path(link))
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// parentFunction returns the PCI address of the physical function that a virtual
// function or a subfunction belongs to, or "". A virtual machine sees no parent.
func (d deviceDir) parentFunction() string {
	if d.read("device/sfnum") == "" {
		return d.function("device/physfn")
	}
	// The device is at .../ADDRESS/mlx5_core.sf.N/infiniband/NAME.
	target, _ := fs.ReadLink(d.sysfs, d.path())
	return path.Base(path.Join(target, "../../.."))
}

// standsFor reports whether a virtual function is how this process reaches its parent's port.
func (d deviceDir) standsFor(parent string, addressed map[string]bool) bool {
	parentServes, parentIsListed := addressed[parent]
	if parentServes {
		return false
	}
	// The second member of a bond has an interface, and no device.
	onHost := parentIsListed || hasInterface(d.sysfs, path.Join("bus/pci/devices", parent))
	return !onHost || d.hasAddress()
}

// hasInterface sees only the interfaces of this network namespace.
func hasInterface(sysfs fs.FS, function string) bool {
	interfaces, _ := fs.ReadDir(sysfs, path.Join(function, "net"))
	return len(interfaces) > 0
}

// hasAddress reports whether the device's first port can be addressed from this
// network namespace. The subnet manager addresses every InfiniBand port.
func (d deviceDir) hasAddress() bool {
	if d.linkLayer(1) != "Ethernet" {
		return true
	}
	assigned := func(gid netip.Addr) bool { return gid.Is4In6() || !gid.IsLinkLocalUnicast() }
	return hasInterface(d.sysfs, d.path("device")) && d.hasGID(1, assigned)
}

func (d deviceDir) hasGID(port int, wanted func(netip.Addr) bool) bool {
	for index := range firstGIDs {
		gid, err := netip.ParseAddr(d.read("ports", strconv.Itoa(port), "gids", strconv.Itoa(index)))
		if err != nil { // the table has ended
			return false
		}
		if !gid.IsUnspecified() && wanted(gid) {
			return true
		}
	}
	return false
}

// physicalPorts leaves out representors. In switchdev mode mlx5 adds a port for
// each virtual function, and such a port never has a GID.
func (d deviceDir) physicalPorts() []int {
	ports := []int{1}
	entries, _ := fs.ReadDir(d.sysfs, d.path("ports"))
	anyGID := func(netip.Addr) bool { return true }
	for port := 2; port <= len(entries); port++ {
		if d.hasGID(port, anyGID) || d.linkLayer(port) != "Ethernet" {
			ports = append(ports, port)
		}
	}
	return ports
}
