package rc

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sysfstree"
)

// railsIn lists the ports that give rails, as "mlx5_0/1", and an EFA device by its name.
func railsIn(sysfs fs.FS, names []string) string {
	var rails []string
	for _, device := range new(Surveyor).Survey(sysfs, names) {
		if device.Role == RoleEFA {
			rails = append(rails, device.Name)
		}
		for _, port := range device.Ports {
			rails = append(rails, fmt.Sprint(device.Name, "/", port))
		}
	}
	return strings.Join(rails, " ")
}

func TestOnlyPortsThatLeadToOtherHostsGiveRails(t *testing.T) {
	type (
		device = sysfstree.Device
		ports  = []sysfstree.Port
	)
	const first, second = "0000:10:00.0", "0000:10:00.1"
	var (
		infiniBand  = ports{sysfstree.InfiniBand()}
		addressed   = ports{sysfstree.RoCE("::ffff:192.0.2.1")}
		unaddressed = ports{sysfstree.RoCE()}
		representor = sysfstree.Representor()
	)
	pf := func(p ports) device { return device{Name: "pf", PCI: first, Ports: p} }
	vf := func(number int, p ports) device {
		pci := fmt.Sprint("0000:10:01.", number)
		return device{Name: fmt.Sprint("vf", number), PCI: pci, PhysicalFunction: first, Ports: p}
	}
	elsewhere := func(d device) device {
		d.Elsewhere = true
		return d
	}
	for name, test := range map[string]struct {
		devices  []device
		unlisted string // a device that this process cannot open
		want     string
	}{
		"InfiniBand with virtual functions": {devices: []device{pf(infiniBand), vf(0, infiniBand)}, want: "pf/1"},
		"RoCE with virtual functions": {
			devices: []device{pf(addressed), vf(0, addressed), vf(1, unaddressed)}, want: "pf/1",
		},
		"nothing has an address yet": {devices: []device{pf(unaddressed), vf(0, unaddressed)}, want: "pf/1"},
		"the host's address is on a virtual function": {
			devices: []device{pf(unaddressed), vf(0, unaddressed), vf(1, addressed), elsewhere(vf(2, addressed))},
			want:    "pf/1 vf1/1",
		},
		"that address is link-local": {
			devices: []device{pf(unaddressed), vf(0, ports{sysfstree.RoCE("::ffff:169.254.1.1")})}, want: "pf/1 vf0/1",
		},
		"a virtual machine": {devices: []device{{Name: "vf", PCI: second, Ports: unaddressed}}, want: "vf/1"},
		"a pod with its own devices": {
			devices:  []device{elsewhere(pf(addressed)), vf(0, addressed), vf(1, unaddressed)},
			unlisted: "pf", want: "vf0/1 vf1/1",
		},
		"a pod on the host's network": {
			devices: []device{pf(infiniBand), vf(0, infiniBand)}, unlisted: "pf", want: "vf0/1",
		},
		"a pod with every device": {
			devices: []device{elsewhere(pf(addressed)), elsewhere(vf(0, addressed)), vf(1, addressed)},
			want:    "pf/1 vf1/1",
		},
		"a bond has taken the physical function's device": {
			devices:  []device{{Name: "bond", PCI: second, Ports: addressed}, pf(addressed), vf(0, unaddressed)},
			unlisted: "pf", want: "bond/1",
		},
		"subfunctions": {
			devices: []device{
				pf(ports{representor}),
				{Name: "sf1", PCI: first, Subfunction: 1, Ports: addressed},
				{Name: "sf2", PCI: first, Subfunction: 2, Ports: unaddressed},
			},
			want: "pf/1 sf1/1",
		},
		"representors": {
			devices: []device{pf(ports{addressed[0], representor, {LinkLayer: "Ethernet", GIDs: []string{"::", "::"}}})},
			want:    "pf/1",
		},
		"three real ports": {devices: []device{pf(slices.Concat(addressed, unaddressed, infiniBand))}, want: "pf/1 pf/2 pf/3"},
		"NVSwitch management": {
			devices: []device{
				pf(infiniBand),
				{Name: "b200", PCI: "0000:20:00.0", Ports: infiniBand, Board: "MT_0000001121"},
				{Name: "b300", PCI: "0000:21:00.0", Ports: infiniBand, Board: "NVD0000000079"},
				{Name: "later", PCI: "0000:22:00.0", Ports: infiniBand, VitalData: "\x82VA\x20MLX:SMDL=SW_MNG:MODL=X"},
			},
			want: "pf/1",
		},
		"EFA": {devices: []device{{Name: "rdmap16s27", PCI: first, Ports: ports{{LinkLayer: "Unknown"}}}}, want: "rdmap16s27"},
	} {
		tree := sysfstree.New(test.devices...)
		listed := slices.DeleteFunc(tree.Names, func(name string) bool { return name == test.unlisted })
		if got := railsIn(tree.Files, listed); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestADeviceThatSysfsHidesHasOnePort(t *testing.T) {
	if got := railsIn(fstest.MapFS{}, []string{"b", "a"}); got != "a/1 b/1" {
		t.Errorf("got %q", got)
	}
}

func TestEightPortsOf64VirtualFunctionsGiveEightRails(t *testing.T) {
	tree := sysfstree.WithVirtualFunctions(8, 64, sysfstree.InfiniBand(), sysfstree.InfiniBand())
	const want = "mlx5_0/1 mlx5_1/1 mlx5_2/1 mlx5_3/1 mlx5_4/1 mlx5_5/1 mlx5_6/1 mlx5_7/1"
	if got := railsIn(tree.Files, tree.Names); got != want || len(tree.Names) != 520 {
		t.Errorf("%d devices give %s", len(tree.Names), got)
	}
}
