package doctor

import "testing"

func TestDevicesThatGiveNoRailAreListedAndNotChecked(t *testing.T) {
	m := newMachine(t, infiniBand("mlx5_0"), uncabled("mlx5_1"), uncabled("rdmap16s27"))
	m.write(sysfsDevices+"/mlx5_1/ports/1/link_layer", "InfiniBand\n")
	m.write(sysfsDevices+"/mlx5_1/board_id", "MT_0000001121\n")
	m.write(sysfsDevices+"/rdmap16s27/ports/1/link_layer", "Unknown\n")
	m.examine(alone).
		is("fit", "not rails, since they are NVSwitch management ports: mlx5_1", "rdmap16s27: fabric").
		lacks("spare")
}

func TestAPortWhoseJobsCannotBeSeenIsNamed(t *testing.T) {
	const device = sysfsDevices + "/mlx5_0/"
	m := newMachine(t, infiniBand("mlx5_0"))
	m.write(device+"device/sriov_numvfs", "0\n")
	m.examine(alone).is("fit", "mlx5_0: its driver does not count RDMA bytes")
	m.examine(alone + "probes: [{name: ping}]\n").lacks("RDMA bytes")

	m.write(device+"ports/1/counters/port_xmit_data", "0\n")
	m.examine(alone).lacks("run into jobs")

	m.write(device+"device/sriov_numvfs", "8\n")
	m.examine(alone).is("fit", "mlx5_0: its counters leave out its virtual functions' traffic")
}

func TestAThor2NeedsANewerProvider(t *testing.T) {
	m := newMachine(t, infiniBand("bnxt_re0"), infiniBand("bnxt_re1"))
	for name, id := range map[string]string{"bnxt_re0": "0x1750", "bnxt_re1": "0x1760"} {
		m.write(sysfsDevices+"/"+name+"/device/vendor", "0x14e4\n")
		m.write(sysfsDevices+"/"+name+"/device/device", id+"\n")
	}
	const mapped = "7f00-7f10 r-xp 0 fe:00 9 /usr/lib/x86_64-linux-gnu/libibverbs.so.1.14."
	m.write("proc/self/maps", mapped+"44.0\n")
	m.examine(alone).is("fit", " bnxt_re1: rdma-core 44 opens a Broadcom Thor 2").lacks("bnxt_re0, bnxt_re1: rdma-core")
	m.write("proc/self/maps", mapped+"50.0\n")
	m.examine(alone).lacks("Thor 2")
}
