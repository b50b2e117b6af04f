package config

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

const onePeer = "peers: a\n"

// mistakes are files with one mistake, the line of it, and a part of the message.
var mistakes = []struct {
	text string
	line int
	want string
}{
	{"", 0, "the file is empty"},
	{"# only a comment\n", 0, "the file is empty"},
	{"- a\n", 1, "the file has a list where keys belong"},
	{"node: a\n", 1, "there are no peers"},
	{"peer: [a]\n", 1, `did you mean "peers"?`},
	{onePeer + "zzz: 1", 2, "use one of node, peers"},
	{onePeer + "peers: b", 2, "already given on line 1"},
	{onePeer + "---\npeers: b", 3, "second YAML document"},
	{onePeer + "limits: 5", 2, "limits has a single value where keys belong"},
	{onePeer + "limits: {<<: 5}", 2, "cannot merge"},

	{"peers: [gpu[1-4]]\n", 1, "put host lists and addresses in quotes"},
	{onePeer + "control:\n  listen: [::1]:80\n", 3, "in quotes"},
	{onePeer + "control:\n  listen: [::1]\n", 3, "in quotes"},
	{onePeer + "limits:\n\tqps_per_rail: 1\n", 3, "not tabs"},
	{"#\n" + onePeer + "limits:\n    busy_share: 1%\n  qps_per_rail: 1\nnode: a\n", 5, "check the indentation"},
	{onePeer + "# caf\xe9 noir\nnode: a\n", 2, "UTF-8 text"},
	{encodeUTF16(binary.BigEndian, onePeer), 1, "UTF-16 without a byte order mark do; save it as UTF-8"},
	{"node:\u00a0a\n" + onePeer, 1, "no-break spaces"},
	{onePeer + "mesh:\n  fanout:\u00a04\n", 3, "no-break spaces"},
	{"```yaml\n" + onePeer + "```\n", 1, "Markdown code fence"},
	{onePeer + "limits: *none\nnode: a\n", 2, "define each &anchor"},
	{onePeer + "x-a: &a [*a]", 2, "nest more than 32 deep"},

	{"peers: 5", 1, "not a host name or IP address"},
	{"peers: true", 1, "where a host belongs"},
	{"peers: {name: a}", 1, "must be a list"},
	{"peers:\n  - a\n  -\n", 3, "empty entry"},
	{"peers: “a”", 1, "not a host name"},
	{"peers: http://a", 1, "not a host name"},
	{"peers: 10.0.0.[01-20]", 1, `"10.0.0.01" is not a host name`},
	{"peers: a:70000", 1, "no valid port"},
	{"peers: n[4-1]", 1, "runs backwards"},
	{"peers: [{group: g}]", 1, "has no name"},
	{"peers: [{name: 'n[1-2]', address: a}]", 1, "2 peers and address for 1"},
	{"peers:\n- n[1-9]\n- {name: 'n[1-9]', group: g}", 3, `group "g" here and "" on line 2`},
	{"peers:\n- a\n- a:1", 3, "address a:1 here and a:14792 on line 2"},
	{"peers: [a.x, a.y, a]", 1, "several domains"},
	{`peers: [{name: "a\e", address: b}]`, 1, "control or invisible character"},
	{"peers: [{name: a, group: " + strings.Repeat("g", 254) + "}]", 1, "at most 253"},

	{onePeer + "control: {cm_port: many}", 2, "not a whole number"},
	{onePeer + "control: {cm_port: [1]}", 2, "a list where a single value belongs"},
	{onePeer + "control: {cm_port: 14792}\nrails: [{transport: tcp}]", 2, "both 14792"},
	{onePeer + "limits: {busy_share: 0.3}", 2, "ambiguous"},
	{onePeer + "limits: {cm_per_second: NaN}", 2, "above 0"},
	{onePeer + "metrics: {scope: all}", 2, "one of auto, peer, rail"},
	{onePeer + "metrics: {buckets: {cm: [2s, 1s]}}", 2, "rising order"},
	{onePeer + "history: {directory: state}", 2, `directory "state" is not an absolute path`},
	{onePeer + "history: {retention: 59m}", 2, "retention is 59m; it must be at least 1h"},
	{onePeer + "history: {retention: 14}", 2, "such as 36h, 14d or 4w"},
	{onePeer + "history: {max_size: 256}", 2, "max_size is 256 bytes; it must be at least 4MiB"},

	{onePeer + "rails:\n- {device: d}\n- {name: d, nodes: a}", 4, "already used on line 3"},
	{onePeer + "rails:\n- {nodes: a}\n- {nodes: b}\n- {nodes: B.example}", 5, "already used on line 4"},
	{onePeer + "rails:\n- transport: tcp\n  mtu: 1024", 4, "mtu does not apply to a tcp rail"},
	{onePeer + "rails: [{mtu: 9000}]", 2, "not an RDMA path MTU"},
	{onePeer + "rails: [{pkey: 8001}]", 2, "0x8001"},
	{onePeer + "rails: [{device: 'mlx5_0:1'}]", 2, "port: 1 apart"},
	{onePeer + "rails: [{device: 'mlx5_*'}]", 2, `several as in "mlx5_[0-7]"`},
	{onePeer + "rails: [{device: mlx5_0 mlx5_1}]", 2, "not the name of one RDMA device"},
	{onePeer + "rails: [{interface: 'eth0,eth1'}]", 2, "not the name of one interface"},
	{onePeer + "rails: [{device: 'd[7-0]'}]", 2, "runs backwards"},
	{onePeer + "rails: [{device: 'd[0-300]'}]", 2, "more than 256 rails"},
	{onePeer + "rails: [{device: 'd[0-7]', name: r}]", 2, `cannot share a name; leave name out, or write it as in "rail[0-7]"`},
	{onePeer + "rails: [{device: 'd[0-7]', name: 'r[1-7]'}]", 2, "device stands for 8 rails and name for 7"},
	{onePeer + "rails: [{device: 'd[0-7]', mtu: 9000}]", 2, "not an RDMA path MTU"},
	{onePeer + "rails:\n- device: d[0-7]\n- device: d[6-9]", 4, `"d6" is already used on line 3`},
	{onePeer + "rails: [{device: 'd[0-1]'}]\ndefaults: {rails: 'd[0-7]'}", 3, `no rail is named "d2"`},
	{onePeer + "rails: [{dscp: 106}]", 2, "write 26"},

	{onePeer + "defaults: {interval: 5}", 2, `interval "5" is ambiguous`},
	{onePeer + "defaults: {interval: 9ms}", 2, "at least 10ms"},
	{onePeer + "defaults: {dscp: 010}", 2, "octal"},
	{onePeer + "defaults: {paths: 257}", 2, "from 1 to 256"},
	{onePeer + "defaults: {rx_depth: 0}", 2, "rx_depth is 0"},
	{onePeer + "defaults: {op: wrote}", 2, `op is "wrote"`},
	{onePeer + "defaults:\n  dscp: 1\n  bytes: 1k", 4, "less than one message"},
	{onePeer + "defaults:\n  post_list: 9\nprobes: [{name: p, kind: bandwidth, depth: 8}]", 3, "post_list is 9"},
	{onePeer + "probes: [{kind: cm}]", 2, "has no name"},
	{onePeer + "probes:\n- {name: p}\n- {name: p}", 4, "already used on line 3"},
	{onePeer + "probes: [{name: p, knid: bandwidth, depth: 4}]", 2, `did you mean "kind"?`},
	{onePeer + "probes: [{name: p, kind: speed, depth: 4}]", 2, "one of latency, bandwidth, cm"},
	{onePeer + "probes:\n- name: p\n  samples: 0", 4, "samples is 0"},
	{onePeer + "probes:\n- name: p\n  depth: 4", 4, "depth does not apply to a latency probe"},
	{onePeer + "probes: [{name: p, op: read, inline: 0}]", 2, "inline does not apply to op read"},
	{onePeer + "probes: [{name: p, kind: cm, op: read}]", 2, "op does not apply to a cm probe"},
	{onePeer + "probes: [{name: p, built_in: true}]", 2, "built_in marks only"},
	{onePeer + "rails: [{name: rail0}]\nprobes: [{name: p, rails: rial0}]", 3, `did you mean "rail0"?`},

	{onePeer + "peer_files: ['*.json']", 2, "name each file"},
	{onePeer + "maintenance_files: {a: b}", 2, "must be a list"},
	{onePeer + "control: {secret_file: x}", 2, "not an absolute path"},
	{"peers: n[1-65536]\nmesh: {fanout: all}", 2, "would probe 65535 peers, and the most is 4096"},
	{"peers: n[1-999]\nmesh: {fanout: 99}\ndefaults: {paths: 256}", 2, "links, and the most is 65536"},
	{"peers: n[1-4000]\nmesh: {fanout: all}\nrails: [{device: 'd[0-255]'}]", 2, "256 rails would have 4094976 links"},
	{onePeer + "mesh: {fanout: 0}", 2, "write all, or a number of peers"},
	{onePeer + "mesh: {group_label: ''}", 2, "group_label is empty"},
	{onePeer + "rails: [{transport: psm2, subnet: 192.0.2.0/24}]", 2, "subnet does not apply to a psm2 rail"},
	{onePeer + "rails: [{provider: verbs}]", 2,
		"provider does not apply to a verbs rail; remove it, or use transport fabric"},
	{onePeer + "rails: [{transport: fabric}]", 2, "a fabric rail needs a provider"},
	{onePeer + "rails: [{transport: fabric, provider: 'tcp,verbs'}]", 2, "is not one provider"},
}

// isOneProblem reports whether a message is one line that has want and a remedy.
func isOneProblem(message, want string) bool {
	return strings.Contains(message, want) && strings.Contains(message, "; ") && !strings.Contains(message, "\n")
}

func errorOf(text string) string {
	_, err := Parse("f", []byte(text))
	return fmt.Sprint(err)
}

func TestOneMistakeIsOneLineWithPlaceCauseAndRemedy(t *testing.T) {
	for _, mistake := range mistakes {
		place := fmt.Sprintf("f:%d: ", mistake.line)
		if mistake.line == 0 {
			place = "f: "
		}
		got := errorOf(mistake.text)
		if !strings.HasPrefix(got, place) || !isOneProblem(got, mistake.want) {
			t.Errorf("%q:\n got %s\nwant %s… %s …", mistake.text, got, place, mistake.want)
		}
	}
}

func TestAllProblemsComeTogetherInLineOrder(t *testing.T) {
	text := "metrics: {scop: peer}\nprobes: [{name: p, interval: 5}]\npeers: a\ncontrol: {cm_port: 0}\n"
	expectEqual(t, errorOf(text),
		`f:1: unknown key "scop" in metrics; did you mean "scope"?
f:2: interval "5" is ambiguous without a unit; write 5s or 5ms
f:4: cm_port is 0; it must be from 1 to 65535`)
}

func TestOversizedFilesAreRefused(t *testing.T) {
	aliases := onePeer + "x-0: &a0 {k: v}\n"
	for i := range 12 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for want, text := range map[string]string{
		"larger than 4 MiB":           onePeer + strings.Repeat("#", maxFileBytes),
		"expands to more than 32 MiB": aliases,
		"nest more than 32 deep":      "peers: " + strings.Repeat("[", 40) + strings.Repeat("]", 40),
		"limit of 65536 peers":        "peers:\n- a[1-65536]\n- b",
	} {
		if got := errorOf(text); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
