package doctor

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var first = roce("mlx5_0", "eth0", "192.0.2.1/24")

func TestAHostWithoutRDMAIsFitOnlyForTCPRails(t *testing.T) {
	m := newMachine(t)
	m.examine(alone).is("unfit", "no RDMA device", "set: rails: [{name: tcp, transport: tcp}]", "1 problem")
	m.examine(alone+"rails: [{name: a, device: mlx5_0}]").is("unfit", "no RDMA device", "1 problem")
	m.examine(alone + tcpRail).is("fit").lacks("devices")
}

func TestADeviceWithoutAProviderMattersOnlyIfItIsNeeded(t *testing.T) {
	m := newMachine(t, first)
	m.addDevice("irdma0")
	m.examine(alone).is("fit", "advice devices the kernel has irdma0, but no provider")
	m.examine(alone+"rails: [{name: a, device: irdma0}]").
		is("unfit", "problem devices the kernel has irdma0", "1 problem")

	m = newMachine(t)
	m.write(sysfsDevices+"/irdma0/node_type", "")
	m.examine(alone).is("unfit", "run: modprobe ib_uverbs", "1 problem")
}

func TestAnUncabledPortIsSpareUnlessItIsNamedUsedOrAlone(t *testing.T) {
	m := newMachine(t, first, uncabled("mlx5_1"))
	m.examine(alone).is("fit", "ok rail spare, without a link or an address: mlx5_1")
	m.examine(alone+"rails: [{name: a, device: mlx5_1}]").
		is("unfit", "a: mlx5_1 port 1 is not active fix: check its cable")
	m.ports[1].Interfaces = first.Interfaces
	m.examine(alone).is("fit", "advice rail mlx5_1", "though it has an address")
	m.runDaemon("unlimited", api.Status{Rails: []api.RailStatus{{Name: "mlx5_1"}}})
	m.examine(aloneAndAnswering(t)).is("unfit", "problem rail mlx5_1", "1 problem")
	newMachine(t, uncabled("mlx5_1")).examine(alone).is("unfit", "problem rail mlx5_1")
}

func TestInfiniBandNeedsASubnetManagerButNoIPoIBOrDSCP(t *testing.T) {
	m := newMachine(t, infiniBand("mlx5_0"))
	m.examine(alone).is("fit", "InfiniBand, LID 7, pkey 0x8002", "advice rdma_cm cm probes are skipped on mlx5_0").
		lacks("no DSCP")
	m.examine(alone+"rails: [{name: a, device: mlx5_0, connect: cm}]").is("unfit", "needs IPoIB")

	initializing, noLID := infiniBand("mlx5_1"), infiniBand("mlx5_1")
	initializing.Port.Active, initializing.Port.State = false, "init"
	initializing.Unusable = errors.New("is not active (init)")
	noLID.Port.LID, noLID.Unusable = 0, errors.New("has no LID")
	for _, port := range []rc.Candidate{initializing, noLID} {
		newMachine(t, infiniBand("mlx5_0"), port).examine(alone).is("unfit", port.Unusable.Error(), "no subnet manager")
	}
}

func TestNoDSCPOnRoCEIsAdviceThatTheSettingEnds(t *testing.T) {
	m := newMachine(t, first)
	m.examine(alone).is("fit", "advice dscp", "set: defaults: {dscp: 26}")
	m.write("sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos", "162\n")
	m.examine(alone).is("fit", "set: defaults: {dscp: 40}")
	m.examine(alone + "defaults: {dscp: 40}").is("fit").lacks("no DSCP")
	m.examine(alone + "rails: [{name: a, device: mlx5_0, dscp: 0}]").is("fit").lacks("no DSCP")
}

func TestRailsInOneSubnetNeedARPSettings(t *testing.T) {
	const conf = "proc/sys/net/ipv4/conf/"
	second := roce("mlx5_1", "eth1.7", "192.0.2.2/24")
	m := newMachine(t, first, second)
	m.write(conf+"eth0/arp_ignore", "1")
	m.write(conf+"all/rp_filter", "1")
	m.examine(alone).is("unfit",
		"run: sysctl -w net/ipv4/conf/eth1.7/arp_ignore=1 net/ipv4/conf/eth1.7/arp_announce=2 "+
			"net/ipv4/conf/eth1.7/rp_filter=2 me is not")

	for _, setting := range []string{"all/arp_ignore", "all/arp_filter"} {
		m = newMachine(t, first, second)
		m.write(conf+setting, "1")
		m.examine(alone).is("fit")
	}
	m = newMachine(t, first, second)
	m.link("sys/class/net/eth0/master", "../vrf0")
	m.examine(alone).is("fit")
	newMachine(t, first, roce("mlx5_1", "eth1", "198.51.100.1/24")).examine(alone).is("fit")
	newMachine(t, first).examine(alone + "rails: [{name: a, device: mlx5_0}, {name: b, device: mlx5_0}]").is("fit")
}

func TestASmallerMTUThanWasMeantIsAdvice(t *testing.T) {
	m := newMachine(t, first)
	m.examine(alone+"rails: [{name: a, device: mlx5_0, mtu: 4096}]").is("fit", "run: ip link set dev eth0 mtu 4192")
	m.runDaemon("unlimited", api.Status{Links: []probe.LinkStatus{
		{LinkID: probe.LinkID{SrcRail: "mlx5_0", Dst: "small"}, PathMTU: 512},
		{LinkID: probe.LinkID{SrcRail: "mlx5_0", Dst: "alike"}, PathMTU: 1024},
	}})
	m.examine(aloneAndAnswering(t)).is("fit", "its links to small a smaller one")
}

func TestADeviceClosedToThisUserAloneIsNoProblem(t *testing.T) {
	m := newMachine(t, rc.Candidate{Device: "mlx5_0", Unusable: fs.ErrPermission})
	m.addProcess("self", program, 1000, "unlimited")
	m.modes[nodeDirectory+"/uverbs_mlx5_0"] = fileInfo{mode: 0o660, gid: daemonUser}
	m.examine(alone).is("unfit", "this shell (user ", "run: chmod a+rw /dev/infiniband/uverbs_mlx5_0")
	m.installUnit()
	m.examine(alone).is("unknown", "this user may not open mlx5_0")
	m.runDaemon("unlimited", api.Status{Rails: []api.RailStatus{{Name: "mlx5_0", Up: true}}})
	m.examine(aloneAndAnswering(t)).is("fit", "the daemon has it up")
}
