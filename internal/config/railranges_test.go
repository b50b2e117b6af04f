package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestARangeMakesARailForEachValue(t *testing.T) {
	for entry, want := range map[string]string{
		"{device: 'mlx5_[0-1,4]'}":                    "mlx5_0=mlx5_0 mlx5_1=mlx5_1 mlx5_4=mlx5_4",
		"{name: 'r[0-1]', device: 'd[4-5]'}":          "r0=d4 r1=d5",
		"{device: d, port: '[1-2]'}":                  "d=d d_2=d",
		"{interface: 'eth[1-2]', transport: tcp}":     "eth1=eth1 eth2=eth2",
		"{name: 'r[0-1]', subnet: '10.[8-9].0.0/16'}": "r0=10.8.0.0/16 r1=10.9.0.0/16",
		"{name: 'r[0-1]', subnet: '[fd00::]/64'}":     "r[0-1]=fd00::/64",
	} {
		var got []string
		for _, rail := range mustParse(t, onePeer+"rails: ["+entry+"]").Rails {
			port := rail.Device + rail.Interface
			if rail.Subnet.IsValid() {
				port += rail.Subnet.String()
			}
			got = append(got, fmt.Sprint(rail.Name, "=", port))
		}
		expectEqual(t, strings.Join(got, " "), want)
	}
}

func TestAProbeNamesRailsByARange(t *testing.T) {
	c := mustParse(t, onePeer+"rails: [{device: 'd[0-3]'}, {name: 'x[1]'}]\nprobes: [{name: p, rails: ['d[1-2]', 'x[1]']}]")
	expectEqual(t, c.Probes[0].Rails, []string{"d1", "d2", "x[1]"})
}
