package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// writeFiles writes a config file and, beside it, pairs of name and text.
func writeFiles(t testing.TB, config string, others ...string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "config.yaml")
	rewrite(t, path, filepath.Base(path), config)
	for i := 0; i < len(others); i += 2 {
		rewrite(t, path, others[i], others[i+1])
	}
	return path
}

// rewrite writes a file beside the config, as of long enough ago to have settled.
func rewrite(t testing.TB, config, name, text string) {
	t.Helper()
	path := filepath.Join(filepath.Dir(config), name)
	past := time.Now().Add(-time.Hour)
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	testkit.Check(t, os.Chtimes(path, past, past))
}

func mustLoad(t testing.TB, path string) *Config {
	t.Helper()
	c, err := Load(path)
	testkit.Check(t, err)
	return c
}

// summary spells peers as NAME[:PORT][/GROUP], without the default port.
func summary(peers []Peer) string {
	var words []string
	for _, p := range peers {
		word := strings.TrimSuffix(fmt.Sprintf("%s:%d", p.Name, p.Port), ":14792") + "/" + p.Group
		words = append(words, strings.TrimSuffix(word, "/"))
	}
	return strings.Join(words, " ")
}

const (
	sampleJSON = "[\n\t{\"targets\": [\"a:9100\", \"b:9100\"], \"labels\": {\"job\": \"n\", \"rack\": \"r1\"}},\n" +
		"\t{\"targets\": [\"c\"]}\n]\n"
	sampleYAML = "# made by a script\n- targets: [a:9100, 'b:9100']\n  labels: {job: n, rack: r1}\n- targets:\n  - c\n"
)

var goodHostFiles = map[string]struct{ text, want string }{
	"sinfo -h -o %N":          {"a[1-2,4],b\n", "a1 a2 a4 b"},
	"sinfo -N, 2 partitions":  {"a1\na1\nb \nb \n", "a1 b"},
	"sinfo without -h":        {"NODELIST\na[1-2]\n", "a1 a2"},
	"kubectl's heading":       {"NAME\na\nb\n", "a b"},
	"a spreadsheet's column":  {"Host name\na\n", "a"},
	"a lower-case heading":    {"hostname\na\n", "a"},
	"an empty second column":  {"hostname,\na,\n", "a"},
	"quoted cells":            {"\"hostname\"\n\"a\"\n\"\"\n\"b[1,2]\"\n", "a b1 b2"},
	"from Excel":              {"sep=,\nhostname,\na,\n,\n", "a"},
	"lists of equal length":   {"n1,n2\nn3,n4\n", "n1 n2 n3 n4"},
	"lists of unlike names":   {"ada,bob\ncy,dee\n", "ada bob cy dee"},
	"lists of unequal length": {"n1,n2,login\nn3,n4\n", "n1 n2 login n3 n4"},
	"lists of two kinds":      {"c1,g[1-2]\nc2,g[3-4]\n", "c1 g1 g2 c2 g3 g4"},
	"names and an address":    {"server,client,192.0.2.1\n", "server client 192.0.2.1"},
	"Open MPI":                {"# hosts\n\na slots=8 max_slots=8\n  b\tslots = 4 # two\nc\n", "a b c"},
	"MPICH":                   {"a:8\nb:4 ifhn=b-ib\n", "a b"},
	"control ports":           {"a:15000\n[fd00::1]:15001\n", "a:15000 fd00::1:15001"},
	"IPv6 first":              {"[fd00::1]\nfd00::2", "fd00::1 fd00::2"},
	"spaces after commas":     {"a[1, 2], b", "a1 a2 b"},
	"short name and FQDN":     {"a\nA.example\n", "a"},
	"from Windows":            {encodeUTF16(binary.LittleEndian, "\ufeffa\r\nb\r\n"), "a b"},
	"JSON":                    {sampleJSON, "a/r1 b/r1 c"},
	"JSON with a BOM":         {"\ufeff" + sampleJSON, "a/r1 b/r1 c"},
	"two exporters a host": {`[{"targets": ["a:9100"]}, {"targets": ["a:9400"], "labels": {"rack": "r"}}, ` +
		`{"targets": ["a:1"]}]`, "a/r"},
	"YAML":            {sampleYAML, "a/r1 b/r1 c"},
	"JSON with names": {`[{"targets": ["192.0.2.1"], "labels": {"__meta_rdmaprobed_node": "a"}}]`, "a"},
	"YAML with names": {"- {targets: [192.0.2.1], labels: {__meta_rdmaprobed_node: a, rack: r}}", "a/r"},
	"YAML document":   {"---\n- labels: {rack: 007}\n  targets: ['[fd00::1]:9100']\n", "fd00::1/007"},
}

func TestPeerFilesAreReadInEveryFormat(t *testing.T) {
	for name, test := range goodHostFiles {
		t.Run(name, func(t *testing.T) {
			c := mustLoad(t, writeFiles(t, "peer_files: hosts", "hosts", test.text))
			expectEqual(t, summary(c.Peers), test.want)
		})
	}
}

var badHostFiles = []struct{ text, want string }{
	{"", "hosts: there are no peers"},
	{"a\nb rack1\n", `hosts:2: "b rack1" has several columns`},
	{"a\nb[1-", `hosts:2: host list "b[1-" has a "[" that is not closed`},
	{"a\nsinfo:error\n", "hosts:2: "},
	{"a\n\x00\x00\x00", "hosts:2: "},
	{encodeUTF16(binary.LittleEndian, "a\nb\n"), "hosts:1: the file has zero bytes"},
	{sampleJSON[:len(sampleJSON)-8], "hosts:3: the JSON is cut short"},
	{sampleJSON[:len(sampleJSON)-2], "the JSON is cut short"},
	{"[", "the JSON is cut short"},
	{sampleJSON + sampleJSON, "hosts:5: there is more after the JSON list"},
	{`{"targets": ["a"]}`, "hosts:1: the file is not a JSON list"},
	{`["a", "b"]`, "a JSON string out of place"},
	{`[{"target": ["a"]}]`, `unknown field "target"`},
	{"[\n{\"targets\": [\"a\"]},\n]", "hosts:2: JSON allows no comment, and no comma after a last item"},
	{"[{\"targets\":\n[\"a\"]} // one\n]", "hosts:2: JSON allows no comment"},
	{"a\n\x1b[32mb\x1b[0m\n", "hosts:2: this line has a terminal's colour codes"},
	{"- targets: [a]\n  labels:\n    rack:\u00a0r\n", "hosts:3: a no-break space"},
	{"- {targets: [a], labels: {__meta_rdmaprobed_node: \"b\\e\"}}", "hosts:1: label __meta_rdmaprobed_node"},
	{"- a\n", "hosts:1: a file_sd entry has a single value where keys belong"},
	{"- target: [a]\n", `did you mean "targets"?`},
	{"- targets: [a]\n  labels: [r]\n", "hosts:2: labels has a list"},
	{"- {targets: [a], labels: {rack: x}}\n- {targets: [a], labels: {rack: y}}",
		`hosts:2: peer "a" has group "y" here and "x" at `},
}

func TestABadPeerFileIsOneLineWithPlaceCauseAndRemedy(t *testing.T) {
	for _, test := range badHostFiles {
		_, err := Load(writeFiles(t, "peer_files: hosts", "hosts", test.text))
		if got := fmt.Sprint(err); !isOneProblem(got, test.want) {
			t.Errorf("%q:\n got %s\nwant %s", test.text, got, test.want)
		}
	}
}

func TestATableIsRefusedAsPeersAndAsMaintenance(t *testing.T) {
	for name, text := range map[string]string{
		"heading":             "Name,Status,Rack,IP\ngpu1,Active,r1,192.0.2.1\ngpu2,Active,r2,192.0.2.2\n",
		"heading-alone":       "hostname, rack\n",
		"unknown-heading.csv": "Rechner,Ort\nada,Bonn\n",
		"quoted":              `"Name","IP"` + "\n" + `"gpu1","192.0.2.1"`,
		"addresses":           "gpu1,192.0.2.1\ngpu2,192.0.2.2\n",
		"racks":               "gpu1,r1\ngpu2,r2,spare\n",
		"lettered-racks":      "gpu1,rackA\ngpu2,rackB\n",
		"missing-cell":        "gpu1,r1\ngpu2\ngpu3,r2\n",
		"unknown-heading":     "Rechner,Ort\ngpu1,r1\ngpu2,r2\n",
		"semicolons":          "gpu1;r1\n",
		"tabs":                "gpu1\tr1\n",
		"sinfo":               "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\ngpu* up infinite 2 idle gpu[1-2]\n",
		"sinfo-with-commas":   "gpu[1-2],drained\n",
	} {
		for _, key := range []string{"peer_files", "maintenance_files"} {
			_, err := Load(writeFiles(t, onePeer+key+": "+name, name, text))
			got := fmt.Sprint(err)
			isNamed := strings.Contains(got, name+":1: ") && strings.Contains(got, "table")
			if !isNamed || !strings.Contains(got, "sinfo -h -o %N") || strings.Contains(got, "\n") {
				t.Errorf("%s as %s: got %s", name, key, got)
			}
		}
	}
}

func TestPeerFilesAddToTheConfigsPeers(t *testing.T) {
	c := mustLoad(t, writeFiles(t, "peers: [{name: a, address: '192.0.2.1:2'}]\n"+
		"peer_files: [sd.yml, more, none]\nmesh: {group_label: job}",
		"sd.yml", sampleYAML, "more", "b.example\nd", "none", ""))
	expectEqual(t, summary(c.Peers), "a:2/n b/n c d")
	expectEqual(t, c.Peers[0].Host, "192.0.2.1")
	effective, err := c.YAML()
	testkit.Check(t, err)
	expectEqual(t, mustLoad(t, writeFiles(t, string(effective))).Peers, c.Peers)
}

func TestMaintenanceIsSpeltAsThePeersAre(t *testing.T) {
	path := writeFiles(t, "peers: a.x,a.y,B,c\nmaintenance_files: [drained, down, absent]",
		"drained", "a\nb.x\nz", "down", "z.x,b")
	expectEqual(t, mustLoad(t, path).Maintenance, []string{"B", "a.x", "a.y", "z"})
}

// watchedFiles are the files of a config, and the updates that follow from changing them.
type watchedFiles struct {
	t       *testing.T
	path    string
	updates <-chan Update
}

func watchFiles(t *testing.T, config string, others ...string) (watchedFiles, *Config) {
	path := writeFiles(t, config, others...)
	loaded := mustLoad(t, path)
	return watchedFiles{t, path, Watch(t.Context(), loaded)}, loaded
}

func (w watchedFiles) write(name, text string) watchedFiles {
	rewrite(w.t, w.path, name, text)
	return w
}

// gives awaits an update with those peers and nodes in maintenance, and with an error that has that text.
func (w watchedFiles) gives(nodes, problem string) {
	w.t.Helper()
	select {
	case update := <-w.updates:
		expectEqual(w.t, fmt.Sprint(summary(update.Config.Peers), update.Config.Maintenance), nodes)
		if (update.Err == nil) != (problem == "") || !strings.Contains(fmt.Sprint(update.Err), problem) {
			w.t.Errorf("got the error %v, want %q", update.Err, problem)
		}
	case <-time.After(time.Minute):
		w.t.Fatalf("no update to %s", nodes)
	}
}

func TestAnUpdateRereadsOnlyTheListsAndLeavesTheOldConfigAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, old := watchFiles(t, "peers: a\npeer_files: hosts\nmaintenance_files: drained",
			"hosts", sampleJSON, "drained", "b")
		w.write("config.yaml", "not: [valid").write("hosts", "d").write("drained", "").gives("a d[]", "")
		expectEqual(t, fmt.Sprint(summary(old.Peers), old.Maintenance), "a/r1 b/r1 c[b]")
	})
}

func TestAPeerFileThatIsEmptiedOrRemovedIsAnErrorUnlessItSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := watchFiles(t, "peers: a\npeer_files: hosts", "hosts", "b")
		w.write("hosts", "# made by a script\n").gives("a b[]", "the file is now empty")
		testkit.Check(t, os.Remove(c.PeerFiles[0]))
		w.gives("a b[]", "hosts: no such file or directory; check its path")
		w.write("hosts", "[]").gives("a[]", "")
	})
}

func TestABadFileKeepsItsLastListAndHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watchFiles(t, "peer_files: [hosts, more]\nmaintenance_files: drained", "hosts", "a", "more", "b")
		w.write("hosts", "a[1-").gives("a b[]", "hosts:1: ")
		w.write("drained", "a").gives("a b[a]", "hosts:1: ")
		w.write("more", "b,c").gives("a b c[a]", "hosts:1: ")
		w.write("hosts", "d[1-2]").write("drained", "?").gives("d1 d2 b c[a]", "drained:1: ")
	})
}

func TestPeerFilesThatContradictEachOtherLeaveThePeersButNotMaintenance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watchFiles(t, "peer_files: [hosts, more]\nmaintenance_files: drained", "hosts", "a:2000", "more", "b")
		w.write("more", "b,a:3000").write("drained", "b").gives("a:2000 b[b]", "list it once")
		w.write("hosts", "c:2000").gives("c:2000 b a:3000[b]", "")
	})
}

func TestAPeerFileThatOutgrowsAFullMeshKeepsTheLastPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watchFiles(t, "peer_files: hosts\nmesh: {fanout: all}", "hosts", "a")
		w.write("hosts", "n[1-5000]").gives("a[]", "hosts: each node would probe 4999 peers")
	})
}

func TestAFileWithANewCommentEverySecondStillSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watchFiles(t, "peer_files: hosts\nmaintenance_files: drained", "hosts", "a")
		time.Sleep(time.Second / 2) // so that no poll sees a file half written
		w.write("drained", "a")
		for second := range 5 {
			w.write("hosts", strings.Repeat("# written\n", second)+"a\nb\n")
			time.Sleep(time.Second)
		}
		select {
		case update := <-w.updates:
			expectEqual(t, fmt.Sprint(summary(update.Config.Peers), update.Config.Maintenance), "a b[a]")
		default:
			t.Error("no update while the comments change")
		}
	})
}

func FuzzHostFileIsRefusedClearlyOrGivesValidPeers(f *testing.F) {
	for _, test := range goodHostFiles {
		f.Add([]byte(test.text))
	}
	for _, test := range badHostFiles {
		f.Add([]byte(test.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		list := parseHostFile("f", data, "rack")
		if list.err != nil {
			for line := range strings.SplitSeq(list.err.Error(), "\n") {
				if !problemLine.MatchString(line) {
					t.Fatalf("%q is not FILE:LINE: cause; remedy", line)
				}
			}
		}
		for _, host := range list.hosts[:min(len(list.hosts), 100)] {
			again, err := newPeer(host.Name, host.Host, host.Group, host.Port)
			if _, badGroup := parseName(host.Group); err != nil || badGroup != nil || again != host.Peer {
				t.Fatalf("%+v is not a valid peer: %+v, %v, %v", host, again, err, badGroup)
			}
		}
	})
}
