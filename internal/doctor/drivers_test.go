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
