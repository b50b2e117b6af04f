package config

import (
	"net/netip"
	"strings"
	"testing"
)

const withTopology = "peers: ['n[1-4]']\ntopology: {files: [fabric]}\n"

func TestSlurmsLeavesAreTheGroupsWhereNoneAreTyped(t *testing.T) {
	for _, text := range []string{
		"# leaves\nSwitchName=s0 Nodes=n[1-2]\nswitchname=s1 \\\n  NODES=n3,other # n4\nSwitchName=top Switches=s[0-1]\n",
		"\ufeffSwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1-2]\r\nSwitchName=s1 Level=0 Nodes=n3\r\n" +
			"SwitchName=top Level=1 Nodes=n[1-4] Switches=s[0-1]\r\nSwitchName=rail2 Nodes=n[1-3]\r\n",
		"---\n- topology: nvl\n  cluster_default: true\n  block: {blocks: [{block: b1, nodes: 'n[1-4]'}]}\n" +
			"- topology: net\n  tree:\n    switches:\n      - {switch: top, children: 's[0-1]'}\n" +
			"      - switch: s0\n        nodes: n[1-2]\n      - {switch: s1, nodes: n3}\n",
	} {
		expectEqual(t, summary(mustLoad(t, writeFiles(t, withTopology, "fabric", text)).Peers), "n1/s0 n2/s0 n3/s1 n4")
		typed := strings.Replace(withTopology, "'n[1-4]'", "{name: n1, group: rack}, n2", 1)
		expectEqual(t, summary(mustLoad(t, writeFiles(t, typed, "fabric", text)).Peers), "n1/rack n2")
	}
}

func TestIbnetdiscoverGivesEachAdapterItsSwitchPortByGUID(t *testing.T) {
	c := mustLoad(t, writeFiles(t, withTopology, "fabric", `switchguid=0xa1(a1)
Switch	41 "S-00000000000000a1"		# "MF0;leaf-7:MQM8700/U1" enhanced port 0 lid 3 lmc 0
[3]	"H-00000000000000b0"[2](b2) 		# "MT4123 ConnectX6" lid 9 4xHDR
[21]	"S-00000000000000a2"[1]		# "Quantum" lid 4 4xHDR

Switch	41 "S-00000000000000a2"		# "Quantum" base port 0 lid 4 lmc 0
[7][ext 2]	"H-00000000000000c0"[1](c1) 		# "n2 mlx5_0" lid 10 4xHDR

Ca	1 "H-00000000000000d0"		# "n3 mlx5_0"
[1](d1) 	"H-00000000000000e0"[1](e1)		# lid 11 lmc 0 "n4 mlx5_0" lid 12 4xHDR
`))
	expectEqual(t, c.Topology.adapters, map[uint64]SwitchPort{
		0xb2: {"leaf-7", "0x00000000000000a1", "3"}, 0xc1: {"Quantum", "0x00000000000000a2", "7"},
	})
}

func TestACSVNamesTheHopsHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{
		"10.0.0.1,spine 1,Eth1/1\n",
		"\ufeffAddress;Switch;Port\r\n10.0.0.1/31;spine 1;Eth1/1\r\n;;\r\n",
		"# cabling\n\"address\",\"switch\",\"port\",\"note\"\n\"10.0.0.1\", \"spine 1\",Eth1/1 ,new\n\n",
		"address\tswitch\tport\n10.0.0.1\tspine 1\tEth1/1",
	} {
		c := mustLoad(t, writeFiles(t, withTopology, "fabric", text))
		expectEqual(t, c.Topology.hops, map[netip.Addr]SwitchPort{netip.MustParseAddr("10.0.0.1"): {Switch: "spine 1", Port: "Eth1/1"}})
	}
}

func TestATopologyFileThatCannotBeUsedIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "the file is empty",
		"n1\nn2\n":                            "names no switch",
		"BlockName=b1 Nodes=n[1-4]\n":         "blocks say nothing of the network",
		"SwitchName=s0 Nodes=n[1-\n":          "fabric:1:",
		"SwitchName=s0\n":                     "fabric:1: switch \"s0\" has neither",
		"SwitchName=s0 Nodes=n1\nInclude x\n": "fabric:2: Include is not followed",
		"topology: [\n":                       "not Slurm's topology.yaml",
		"Switch 41 \"S-a1\" # \"leaf\"\n":     "no switch in the file has an adapter",
		"address,port,switch\n10.0.0.1,a,b\n": "order the columns",
		"10.0.0.1,a,1\nleaf1,b,2\n":           "fabric:2: \"leaf1\" is not an address",
		"10.0.0.1,a,1\n10.0.0.1,b,2\n":        "fabric:2: 10.0.0.1 is also that of",
		"10.0.0.1,a,1\n10.0.0.2,\"b,2\n":      "fabric:2:",
	} {
		if _, err := Load(writeFiles(t, withTopology, "fabric", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
