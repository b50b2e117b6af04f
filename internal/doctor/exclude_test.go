package doctor

import (
	"errors"
	"testing"
)

func TestAnExcludedPortIsNamedAndNotChecked(t *testing.T) {
	broken := roce("mlx5_1", "eno1", "198.51.100.1/24")
	broken.Unusable = errors.New("is broken; mend it")
	m := newMachine(t, first, broken)
	m.write(sysfsDevices+"/mlx5_1/ports/1/gid_attrs/ndevs/0", "eno1\n")
	m.addDevice("irdma0")
	m.examine(alone).is("unfit", "is broken", "irdma0")
	m.examine(alone+"discovery: {exclude: [eno*, irdma0]}").
		is("fit", "left out by discovery.exclude: mlx5_1").lacks("irdma0")
	m.examine(alone+"discovery: {exclude: eno2}").is("unfit", "discovery.exclude matches no port")
	m.examine(alone+"discovery: {exclude: 'mlx5_[0-1]'}").is("unfit", "problem rail discovery.exclude leaves out every")
}
