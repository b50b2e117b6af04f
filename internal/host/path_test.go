package host

import (
	"net/netip"
	"testing"
)

func TestAPathLeavesOnlyThroughTheInterfaceOfItsSource(t *testing.T) {
	var network Network
	loopback, elsewhere := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("192.0.2.77")
	if path, err := network.Path(loopback, loopback); err != nil || path.NoRoute || path.Interface != "lo" || path.MTU == 0 {
		t.Errorf("to itself: %+v, %v", path, err)
	}
	if path, err := network.Path(loopback, elsewhere); err != nil || !path.NoRoute {
		t.Errorf("to another host: %+v, %v", path, err)
	}
	if path, err := network.Path(elsewhere, loopback); err == nil {
		t.Errorf("from another host's address: %+v", path)
	}
}
