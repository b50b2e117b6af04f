package rc

import (
	"testing"
	"testing/fstest"
)

func TestABondGivesItsPortItsMembersAndItsSpeed(t *testing.T) {
	sysfs := fstest.MapFS{
		"class/net/bond0/bonding/slaves":                {Data: []byte("eth0 eth1\n")},
		"class/net/bond0/speed":                         {Data: []byte("400000\n")},
		"class/net/eth0/device/infiniband/mlx5_0/ports": {},
	}
	bonded := rocePort(0, netdev(2, "bond0.7", "192.0.2.1/24"), netdev(3, "bond0"))
	if got := bondUnder(sysfs, bonded); got != (bond{members: 2, bytesPerSecond: 50e9}) {
		t.Errorf("got %+v", got)
	}
	if got := bondUnder(sysfs, rocePort(0, netdev(2, "eth2"))); got != (bond{}) {
		t.Errorf("a plain port is %+v", got)
	}
	sysfs["class/net/eth1/device/infiniband/mlx5_1/ports"] = &fstest.MapFile{}
	if got := bondUnder(sysfs, bonded); got != (bond{}) {
		t.Errorf("one of two devices under a bond is %+v", got)
	}
}
