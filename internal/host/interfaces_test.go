package host

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestAPortsInterfacesAreItsOwnAndNotThoseOnTop(t *testing.T) {
	sysfs := fstest.MapFS{}
	write := func(path, text string) { sysfs["class/"+path] = &fstest.MapFile{Data: []byte(text + "\n")} }
	addInterface := func(dir, address, index, lower string) {
		write(dir+"/address", address)
		write(dir+"/ifindex", index)
		write(dir+"/iflink", lower)
	}
	write("infiniband/roce/ports/1/gid_attrs/ndevs/0", "bond0")
	write("infiniband/roce/ports/1/gid_attrs/ndevs/4", "bond0.10")
	addInterface("infiniband/roce/device/net/representor0", "02:00:00:00:00:09", "9", "9")

	const ipoib = "00:00:10:49:fe:80:00:00:00:00:00:00:02:00:00:00:00:00:00:0"
	write("infiniband/ib/ports/1/gids/0", "fe80:0000:0000:0000:0200:0000:0000:0001")
	write("infiniband/ib/ports/2/gids/0", "fe80:0000:0000:0000:0200:0000:0000:0002")
	addInterface("infiniband/ib/device/net/ib0", ipoib+"1", "2", "2")
	addInterface("infiniband/ib/device/net/ib0.8001", ipoib+"1", "3", "2")
	addInterface("infiniband/ib/device/net/ib1", ipoib+"2", "4", "4")

	write("infiniband/siw0/ports/1/gids/0", "0200:0000:0005:0000:0000:0000:0000:0000")
	addInterface("net/veth0", "02:00:00:00:00:05", "5", "77")
	addInterface("net/veth0.10", "02:00:00:00:00:05", "6", "5")
	addInterface("net/eth1", "02:00:00:00:00:07", "7", "7")

	for _, test := range []struct {
		device string
		port   int
		want   []string
	}{
		{"roce", 1, []string{"bond0"}},
		{"ib", 1, []string{"ib0"}},
		{"ib", 2, []string{"ib1"}},
		{"siw0", 1, []string{"veth0"}},
		{"gone", 1, nil},
	} {
		if got := InterfacesOf(sysfs, test.device, test.port); !slices.Equal(got, test.want) {
			t.Errorf("%s port %d has %q, want %q", test.device, test.port, got, test.want)
		}
	}
}
