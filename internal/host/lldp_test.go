package host

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

func neighbour(iface, name, capability, port string) string {
	return fmt.Sprintf(`{"name": %q, "chassis": [{"id": [{"type": "mac", "value": "02:00:00:00:00:01"}], "name": [{"value": %q}],
		"capability": [{"type": %q, "enabled": true}]}], "port": [%s]}`, iface, name, capability, port)
}

func TestAnInterfaceHasTheOneSwitchPortThatItHears(t *testing.T) {
	const named = `{"id": [{"type": "ifname", "value": "Ethernet1/1"}], "descr": [{"value": "to gpu001"}]}`
	got, err := parseNeighbours([]byte(`{"lldp": [{"interface": [` + strings.Join([]string{
		neighbour("named", "leaf1", "Bridge", named),
		neighbour("named", "gpu002", "Station", named),
		neighbour("by-mac", "leaf1", "Router", `{"id": [{"type": "mac", "value": "02:00:00:00:00:02"}], "descr": [{"value": "swp2"}]}`),
		neighbour("by-index", "", "Bridge", `{"id": [{"type": "local", "value": "515"}], "descr": [{"value": "et-0/0/1"}]}`),
		neighbour("two", "leaf1", "Bridge", named),
		neighbour("two", "leaf2", "Bridge", named),
	}, ",") + `]}]}`))
	const chassis = "02:00:00:00:00:01"
	want := map[string]config.SwitchPort{
		"named":    {Switch: "leaf1", Chassis: chassis, Port: "Ethernet1/1"},
		"by-mac":   {Switch: "leaf1", Chassis: chassis, Port: "swp2"},
		"by-index": {Switch: chassis, Chassis: chassis, Port: "et-0/0/1"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := parseNeighbours([]byte(`{"lldp": [{}]}`)); err != nil || len(got) > 0 {
		t.Errorf("no neighbour gave %v, %v", got, err)
	}
}

func TestTheCablesOfAVLANOnABondAreThoseOfItsMembers(t *testing.T) {
	sysfs := fstest.MapFS{
		"class/net/bond0.7/lower_bond0": {}, "class/net/bond0/lower_eth1": {}, "class/net/bond0/lower_eth0": {},
		"class/net/eth0/upper_bond0": {},
	}
	if got := fmt.Sprint(Cabled(sysfs, "bond0.7"), Cabled(sysfs, "eth0")); got != "[eth0 eth1] [eth0]" {
		t.Errorf("got %s", got)
	}
}
