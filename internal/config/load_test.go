package config

import (
	"encoding/binary"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var compareAll = cmp.Options{cmp.AllowUnexported(Config{}, Probe{}, Topology{}), cmpopts.EquateComparable(netip.Prefix{})}

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("f", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, compareAll); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func examplePaths(t testing.TB) []string {
	paths, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(paths) < 3 {
		t.Fatalf("found the examples %q, %v", paths, err)
	}
	return paths
}

func TestExampleConfigsLoad(t *testing.T) {
	for _, path := range examplePaths(t) {
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
	}
}

func TestExamplesKeepNoHostFileWhereARestartDeletesIt(t *testing.T) {
	var files []string
	for _, path := range examplePaths(t) {
		c := testkit.Must(Load(path))
		files = slices.Concat(files, c.PeerFiles, c.MaintenanceFiles)
	}
	if len(files) == 0 || slices.ContainsFunc(files, func(path string) bool { return strings.HasPrefix(path, "/run/") }) {
		t.Errorf("the examples name %q", files)
	}
}

func TestUnreadableFileIsOneLine(t *testing.T) {
	dir := t.TempDir()
	for path, cause := range map[string]string{dir: "is a directory", dir + "/none.yaml": "no such file or directory"} {
		want := path + ": " + cause + "; check the path of the config file"
		if _, err := Load(path); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyPeersIsNeeded(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "")
	c := mustParse(t, "peers: a")
	c.Probes, c.defaults, c.ownPeers = nil, nil, nil
	expectEqual(t, c, &Config{
		Peers:   []Peer{{Name: "a", Host: "a", Port: 14792}},
		Control: Control{Port: 14792, CMPort: 14793},
		Mesh:    Mesh{Fanout: 16, GroupLabel: "rack"},
		Limits: Limits{
			BandwidthShare: 0.001, BusyShare: 0.3, QueuePairsPerRail: 1024, MemoryPerRail: 256 << 20,
			QueuePairsPerPeer: 512, MemoryPerPeer: 128 << 20, CMPerSecond: 10,
		},
		Metrics:  Metrics{Histograms: HistogramsBoth, Scope: ScopeAuto},
		History:  History{Retention: 14 * 24 * time.Hour, MaxSize: 256 << 20},
		Topology: Topology{LLDP: Auto, Trace: Auto},
	})
}

func TestPeersTakeEveryFormOfAddress(t *testing.T) {
	c := mustParse(t, `
control: {listen: 9000}
peers:
  - n[1-2]
  - m:9001
  - "[::1]"
  - [fd00::1]
  - FD00:0::2
  - "[fd00::3]:9002"
  - {name: "st[1-2]", address: "192.0.2.[8-9]", group: 007}
  - {name: gw, address: "gw.example:9003"}
  - {address: 192.0.2.1}
`)
	expectEqual(t, c.Peers, []Peer{
		{"n1", "", "n1", 9000}, {"n2", "", "n2", 9000}, {"m", "", "m", 9001},
		{"::1", "", "::1", 9000}, {"fd00::1", "", "fd00::1", 9000},
		{"fd00::2", "", "fd00::2", 9000}, {"fd00::3", "", "fd00::3", 9002},
		{"st1", "007", "192.0.2.8", 9000}, {"st2", "007", "192.0.2.9", 9000},
		{"gw", "", "gw.example", 9003}, {"192.0.2.1", "", "192.0.2.1", 9000},
	})
}

func TestListenTakesHostOrPortOrBoth(t *testing.T) {
	for listen, want := range map[string]string{
		":1": ":1", "2": ":2", "0.0.0.0:3": ":3", `"[::]:4"`: ":4", "::1": "[::1]:14792", "mgmt:5": "mgmt:5",
	} {
		control := mustParse(t, "peers: a\ncontrol:\n  listen: "+listen).Control
		expectEqual(t, formatAddress(control.Host, control.Port), want)
	}
}

func TestRailsAreNormalizedAndNamed(t *testing.T) {
	c := mustParse(t, `
peers: a
rails:
  - {device: mlx5_0, port: 1, gid_index: 0, pkey: 0x8001, mtu: 2k, connect: CM}
  - {device: mlx5_0, port: 2, rate: 100Gbit}
  - {interface: eth0, subnet: 192.0.2.9/24, nodes: "a,b[1-2]"}
  - {pci: "3B:00.0"}
  - {transport: tcp, dscp: 0}
`)
	expectEqual(t, c.Rails, []Rail{
		{Name: "mlx5_0", PortConfig: probe.PortConfig{
			Transport: "verbs", Device: "mlx5_0", Port: 1, GIDIndex: new(0), PKey: 0x8001, MTU: 2048, Connect: "cm",
		}},
		{Name: "mlx5_0_2", PortConfig: probe.PortConfig{
			Transport: "verbs", Device: "mlx5_0", Port: 2, Connect: "auto",
		}, Rate: 12.5e9},
		{Name: "eth0", PortConfig: probe.PortConfig{
			Transport: "verbs", Interface: "eth0", Subnet: netip.MustParsePrefix("192.0.2.0/24"), Connect: "auto",
		}, Nodes: []string{"a", "b1", "b2"}},
		{Name: "verbs", PortConfig: probe.PortConfig{Transport: "verbs", PCI: "0000:3b:00.0", Connect: "auto"}},
		{Name: "tcp", PortConfig: probe.PortConfig{Transport: "tcp", Connect: "auto"}, DSCP: new(0)},
	})
}

func TestRailAppliesToItsNodesOnly(t *testing.T) {
	c := mustParse(t, onePeer+"rails: [{name: some, nodes: b1}, {name: all}]")
	expectEqual(t, testkit.Must(c.RailsOf("B1.example")), c.Rails)
	expectEqual(t, testkit.Must(c.RailsOf("b2")), c.Rails[1:])
}

func TestBucketsTakeUnitsOrTheMetricsOwn(t *testing.T) {
	c := mustParse(t, "peers: a\nmetrics: {buckets: {latency: [1e-6, 5us, 0.5], bandwidth: [1000, 1Gbit]}}")
	expectEqual(t, c.Metrics.Buckets, Buckets{Latency: []float64{1e-6, 5e-6, 0.5}, Bandwidth: []float64{1000, 125e6}})
}

func encodeUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, code := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, code)
	}
	return string(data)
}

func TestFilesAsPeopleWriteThemReadLikeTheCleanOne(t *testing.T) {
	const clean = "peers: [a, b]\nprobes:\n  - {name: é, op: write, size: 4096, rails: [r]}\n"
	with := func(old, instead string) string { return strings.Replace(clean, old, instead, 1) }
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"joined with a BOM": with("probes", "\ufeffprobes"),
		"UTF-16LE":          encodeUTF16(binary.LittleEndian, "\ufeff"+clean),
		"UTF-16BE":          encodeUTF16(binary.BigEndian, "\ufeff"+clean),
		"empty documents":   "---\n# nothing\n---\n" + clean + "---\n",
		"empty sections":    clean + "rails:\nlimits:\ncontrol: {}\n",
		"size with a unit":  with("4096", "4 KiB"),
		"quoted number":     with("4096", `"4096"`),
		"verbs spelling":    with("write", "RDMA_WRITE"),
		"capital":           with("write", "Write"),
		"string for a list": with("[r]", "r"),
		"one host list":     with("[a, b]", "a,b"),
		"peer twice":        with("[a, b]", "[a, b, A, {name: b}, a.example, 'b:14792']"),
		"merge keys": "x-a: &a {op: read, size: 4k}\nx-b: &b {size: 1, rails: r}\n" +
			with("size: 4096, rails: [r]", "<<: [*a, *b]"),
		"empty values": clean + "peer_files: []\nmaintenance_files: []\nmesh: {}\ncontrol: {secret_file: ''}\n",
	} {
		t.Run(name, func(t *testing.T) { expectEqual(t, mustParse(t, text), mustParse(t, clean)) })
	}
}
