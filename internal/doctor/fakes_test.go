package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

const (
	alone      = "peers: [me]\n"
	tcpRail    = "rails: [{name: r0, transport: tcp}]\n"
	daemonUser = 54321
)

// fakeMachine is a host where root runs the doctor, and nothing else runs.
type fakeMachine struct {
	t        *testing.T
	files    fstest.MapFS
	modes    map[string]fileInfo
	outputs  map[string]string // by the start of a command
	status   *api.Status
	findings []triage.Finding
	ports    []rc.Candidate
	timeout  time.Duration
}

func newMachine(t *testing.T, ports ...rc.Candidate) *fakeMachine {
	m := &fakeMachine{
		t: t, files: fstest.MapFS{}, modes: map[string]fileInfo{cmNode: {mode: 0o666}}, outputs: map[string]string{},
		ports: ports, timeout: time.Minute,
	}
	m.addProcess("1", "init", 0, "unlimited")
	m.addProcess("self", program, 0, "65536")
	for _, port := range ports {
		m.addDevice(port.Device)
	}
	return m
}

func (m *fakeMachine) write(path, text string) { m.files[path] = &fstest.MapFile{Data: []byte(text)} }

func (m *fakeMachine) link(path, target string) {
	m.files[path] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

func (m *fakeMachine) addDevice(name string) {
	m.write(sysfsDevices+"/"+name+"/node_type", "1: CA\n")
	m.write(sysfsVerbs+"/uverbs_"+name+"/ibdev", name+"\n")
	m.modes[nodeDirectory+"/uverbs_"+name] = fileInfo{mode: 0o666}
}

func (m *fakeMachine) addProcess(pid, name string, uid int, memlock string, args ...string) {
	capabilities := "0000000000000000"
	if uid == 0 {
		capabilities = "000001ffffffffff"
	}
	m.write("proc/"+pid+"/status", fmt.Sprintf("Name:\t%s\nState:\tS (sleeping)\nPPid:\t7\n"+
		"Uid:\t%d\t%[2]d\t%[2]d\t%[2]d\nGid:\t%[2]d\t%[2]d\t%[2]d\t%[2]d\nGroups:\t44 \nCapEff:\t%s\n",
		name, uid, capabilities))
	m.write("proc/"+pid+"/limits", "Max locked memory         "+memlock+"                unlimited            bytes\n")
	m.write("proc/"+pid+"/uid_map", "         0          0 4294967295\n")
	m.write("proc/"+pid+"/cmdline", strings.Join(append([]string{name}, args...), "\x00")+"\x00")
}

// listen has a user hold the control port on every address, as socket 900.
func (m *fakeMachine) listen(uid int) {
	m.write("proc/net/tcp6", fmt.Sprintf("  sl  local_address\n   0: %s:39C8 %[1]s:0000 "+
		"0A 00000000:00000000 00:00000000 00000000 %d 0 900 1\n", strings.Repeat("0", 32), uid))
}

// runDaemon starts process 90, without privileges.
func (m *fakeMachine) runDaemon(memlock string, status api.Status) {
	m.addProcess("90", program, daemonUser, memlock)
	m.listen(daemonUser)
	m.link("proc/90/fd/3", "socket:[900]")
	status.Node = "me"
	m.status = &status
}

// installUnit is given the properties that differ from the shipped unit's.
func (m *fakeMachine) installUnit(properties ...string) {
	m.write("run/systemd/system/x", "")
	m.write("proc/90/cgroup", "0::/system.slice/"+unitName+"\n")
	m.outputs["systemctl show --property="+unitProperties] = strings.Join(properties, "\n") +
		"\nLoadState=loaded\nActiveState=inactive\nUser=rdmaprobed\nLimitMEMLOCKSoft=infinity\nPrivateDevices=no\n"
	m.outputs["id"] = fmt.Sprintln(daemonUser)
}

func (m *fakeMachine) Files() fs.FS { return m.files }

func (m *fakeMachine) Stat(path string) (fileInfo, error) {
	if info, exists := m.modes[path]; exists {
		return info, nil
	}
	return fileInfo{}, fs.ErrNotExist
}

func (m *fakeMachine) Output(_ context.Context, tool string, args ...string) ([]byte, error) {
	for start, output := range m.outputs {
		if strings.HasPrefix(tool+" "+strings.Join(args, " "), start) {
			return []byte(output), nil
		}
	}
	return nil, errors.New("exit status 1")
}

func (m *fakeMachine) Status(context.Context, string) (api.Status, error) {
	if m.status == nil {
		return api.Status{}, errors.New("no status; point --url at it")
	}
	return *m.status, nil
}

func (m *fakeMachine) Diagnose(context.Context, string, string) (triage.Diagnosis, error) {
	return triage.Diagnosis{Findings: m.findings}, nil
}

// Resolve knows literal addresses alone.
func (m *fakeMachine) Resolve(_ context.Context, host string) ([]netip.Addr, error) {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %s; add it", host)
	}
	return []netip.Addr{address}, nil
}

func (m *fakeMachine) Interfaces() ([]transport.Interface, error) { return nil, nil }

// Path has routes only within a /24.
func (m *fakeMachine) Path(from, to netip.Addr) (control.Path, error) {
	return control.Path{Interface: "eth", MTU: 1500, NoRoute: !netip.PrefixFrom(from, 24).Contains(to)}, nil
}

func (m *fakeMachine) Devices() (names []string, err error) {
	for _, port := range m.ports {
		names = append(names, port.Device)
	}
	if len(names) == 0 {
		err = rc.ErrNoDevice
	}
	return names, err
}

func (m *fakeMachine) Discover() (rails []config.Rail, err error) {
	names, _ := m.Devices()
	for _, device := range new(rc.Surveyor).Survey(testkit.Must(fs.Sub(m.files, "sys")), names) {
		port := probe.PortConfig{Device: device.Name, Transport: probe.TransportVerbs}
		if device.Role == rc.RoleEFA {
			port.Transport = probe.TransportFabric
		}
		if device.Role == rc.RoleEFA || device.Role == rc.RoleVerbs {
			rails = append(rails, config.Rail{Name: device.Name, PortConfig: port})
		}
	}
	return rails, nil
}

func (m *fakeMachine) Inspect(rail config.Rail) (rc.Candidate, error) {
	if i := slices.IndexFunc(m.ports, func(c rc.Candidate) bool { return c.Device == rail.Device }); i >= 0 {
		return m.ports[i], nil
	}
	return rc.Candidate{}, errors.New("no port matches; compare them")
}

func (m *fakeMachine) Describe(config.Rail) (probe.PortInfo, error) { return probe.PortInfo{}, nil }

func roce(device, iface, address string) rc.Candidate {
	prefixes := []netip.Prefix{netip.MustParsePrefix(address)}
	return rc.Candidate{
		Device: device, Port: verbs.Port{Number: 1, Active: true},
		Interfaces: []transport.Interface{{Name: iface, Addresses: prefixes}},
		Info: transport.Info{Device: device, Port: 1, Interface: iface, Addresses: prefixes,
			LinkLayer: transport.Ethernet, MTU: 1024, Multipath: true},
	}
}

func infiniBand(device string) rc.Candidate {
	return rc.Candidate{
		Device: device, Port: verbs.Port{Number: 1, Active: true, State: "active", InfiniBand: true, LID: 7},
		PKey: 0x8002,
		Info: transport.Info{Device: device, Port: 1, LinkLayer: transport.InfiniBand, MTU: 4096},
	}
}

func uncabled(device string) rc.Candidate {
	return rc.Candidate{
		Device: device, Port: verbs.Port{Number: 1, State: "down"},
		Unusable: transport.ErrSpare.Because("%s port 1 is not active; check its cable", device),
	}
}

func writeFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// WriteReport is view.WriteDoctor. TestMain sets it, since view imports this package.
var WriteReport func(io.Writer, Report) error

// outcome is a Report as it is printed.
type outcome struct {
	t *testing.T
	Report
	text string
}

func (m *fakeMachine) examine(configText string) outcome {
	identify := func(context.Context, *config.Config) config.Peer { return config.Peer{Name: "me"} }
	request := Request{ConfigFile: writeFile(m.t, configText), Timeout: m.timeout, Identify: identify}
	r := examine(m.t.Context(), request, m)
	var text strings.Builder
	testkit.Check(m.t, WriteReport(&text, r))
	return outcome{m.t, r, text.String()}
}

// is checks the verdict, and that each of texts is printed, whatever the spacing.
func (o outcome) is(verdict string, texts ...string) outcome {
	o.t.Helper()
	if o.Verdict != verdict {
		o.t.Errorf("want the verdict %s:\n%s", verdict, o.text)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(o.text), " "), text) {
			o.t.Errorf("want %q in:\n%s", text, o.text)
		}
	}
	return o
}

func (o outcome) lacks(text string) {
	o.t.Helper()
	if strings.Contains(o.text, text) {
		o.t.Errorf("want no %q in:\n%s", text, o.text)
	}
}
