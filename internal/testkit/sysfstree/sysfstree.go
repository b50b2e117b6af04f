// Package sysfstree makes up the part of /sys that describes RDMA devices.
package sysfstree

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"testing/fstest"
)

// Port is one port of a device.
type Port struct {
	LinkLayer string
	GIDs      []string // the whole table
}

// InfiniBand returns a port that a subnet manager has set up.
func InfiniBand() Port { return Port{"InfiniBand", []string{"fe80::2:1", "fe80::"}} }

// RoCE returns a port that has its default GIDs, a hole, and the addresses.
func RoCE(addresses ...string) Port {
	return Port{"Ethernet", slices.Concat([]string{"fe80::1", "fe80::1", "::"}, addresses, []string{"::"})}
}

// Representor returns a port that stands for a virtual function in switchdev mode.
func Representor() Port { return Port{LinkLayer: "Ethernet"} }

// Device is an RDMA device on a PCI function, or on a subfunction of one.
type Device struct {
	Name  string
	PCI   string
	Ports []Port

	PhysicalFunction string // of a virtual function, where the host shows it
	Subfunction      int    // from 1
	// Elsewhere means that its network interface is in another namespace.
	Elsewhere        bool
	Board, VitalData string
}

// Tree is a host's /sys.
type Tree struct {
	Files fstest.MapFS
	Names []string // of its devices
}

// New returns a host with the devices.
func New(devices ...Device) *Tree {
	t := &Tree{Files: fstest.MapFS{}}
	for _, d := range devices {
		t.Add(d)
	}
	return t
}

// WithVirtualFunctions returns a host whose ports, from mlx5_0 on, each have so many virtual functions.
func WithVirtualFunctions(ports, each int, physical, virtual Port) *Tree {
	t := New()
	for port := range ports {
		parent := fmt.Sprintf("0000:%02x:00.0", 0x10+port)
		t.Add(Device{Name: fmt.Sprint("mlx5_", port), PCI: parent, Ports: []Port{physical}})
		for function := range each {
			t.Add(Device{
				Name: fmt.Sprint("mlx5_", ports+port*each+function), PhysicalFunction: parent,
				PCI: fmt.Sprintf("0000:%02x:%02x.%d", 0x10+port, 1+function/8, function%8), Ports: []Port{virtual},
			})
		}
	}
	return t
}

// Add adds a device.
func (t *Tree) Add(d Device) {
	t.Names = append(t.Names, d.Name)
	parent := "devices/pci0000:00/" + d.PCI
	t.link("bus/pci/devices/"+d.PCI, "../../../"+parent)
	if d.Subfunction > 0 {
		parent = fmt.Sprintf("%s/mlx5_core.sf.%d", parent, d.Subfunction)
		t.write(parent+"/sfnum", fmt.Sprint(d.Subfunction))
	}
	if !d.Elsewhere {
		t.write(parent+"/net/eth0/mtu", "9000")
	}
	if d.PhysicalFunction != "" {
		t.link(parent+"/physfn", "../"+d.PhysicalFunction)
	}
	if d.VitalData != "" {
		t.write(parent+"/vpd", d.VitalData)
	}

	dir := path.Join(parent, "infiniband", d.Name)
	t.link("class/infiniband/"+d.Name, "../../"+dir)
	t.link(dir+"/device", "../../../"+path.Base(parent))
	t.write(dir+"/board_id", cmp.Or(d.Board, "MT_0000000838"))
	for i, port := range d.Ports {
		t.write(fmt.Sprintf("%s/ports/%d/link_layer", dir, i+1), port.LinkLayer)
		for index, gid := range port.GIDs {
			t.write(fmt.Sprintf("%s/ports/%d/gids/%d", dir, i+1, index), gid)
		}
	}
}

func (t *Tree) write(name, text string) { t.Files[name] = &fstest.MapFile{Data: []byte(text + "\n")} }

func (t *Tree) link(name, target string) {
	t.Files[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}
