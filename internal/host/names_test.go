package host

import (
	"net"
	"slices"
	"testing"
)

func TestAHostIsNamedByAFewAddressesThatOthersCanReach(t *testing.T) {
	var addresses []net.Addr
	for _, text := range []string{"127.0.0.1", "::1", "fe80::1", "10.0.0.1", "fd00::1"} {
		addresses = append(addresses, &net.IPNet{IP: net.ParseIP(text), Mask: net.CIDRMask(128, 128)})
	}
	if got := namesOf("h", addresses); !slices.Equal(got, []string{"10.0.0.1", "fd00::1", "h"}) {
		t.Errorf("got %q", got)
	}
	if got := namesOf("h", slices.Repeat(addresses, 100)); len(got) != maxAddresses+1 {
		t.Errorf("got %d names", len(got))
	}
}
