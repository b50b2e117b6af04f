package doctor

import (
	"context"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// localTimeout bounds the wait for a tool, or for the daemon's status.
const localTimeout = 5 * time.Second

// machine is what the checks may know of a host.
type machine interface {
	// Files is the root directory, for /proc and /sys.
	Files() fs.FS
	Stat(path string) (fileInfo, error)
	// Output runs a tool that only reports.
	Output(ctx context.Context, tool string, args ...string) ([]byte, error)
	Status(ctx context.Context, url string) (api.Status, error)
	// Diagnose asks the daemon what is broken at a node.
	Diagnose(ctx context.Context, url, node string) (triage.Diagnosis, error)
	Resolve(ctx context.Context, host string) ([]netip.Addr, error)
	Interfaces() ([]transport.Interface, error)
	// Path is [host.Network.Path].
	Path(from, to netip.Addr) (control.Path, error)

	// Devices are those that libibverbs can drive.
	Devices() ([]string, error)
	Discover() ([]config.Rail, error)
	Inspect(config.Rail) (rc.Candidate, error)
	// Describe opens a rail that has no listener, and closes it again.
	Describe(config.Rail) (probe.PortInfo, error)
}

// fileInfo is what decides who may open a file.
type fileInfo struct {
	mode     fs.FileMode
	uid, gid int
	hasACL   bool
}

type thisMachine struct {
	host.Network
	ports probe.Host
}

func (*thisMachine) Files() fs.FS               { return os.DirFS("/") }
func (*thisMachine) Devices() ([]string, error) { return rc.Devices() }

func (*thisMachine) Stat(path string) (fileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileInfo{}, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	_, noACL := unix.Getxattr(path, "system.posix_acl_access", nil)
	return fileInfo{mode: info.Mode(), uid: int(owner.Uid), gid: int(owner.Gid), hasACL: noACL == nil}, nil
}

func (*thisMachine) Output(ctx context.Context, tool string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	return exec.CommandContext(ctx, tool, args...).Output()
}

func (*thisMachine) Status(ctx context.Context, url string) (api.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	return api.Fetch(ctx, url)
}

func (*thisMachine) Diagnose(ctx context.Context, url, node string) (triage.Diagnosis, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*localTimeout) // the daemon waits for its peers
	defer cancel()
	return api.FetchFleet[triage.Diagnosis](ctx, url, api.DiagnosisPath, api.Query{Nodes: []string{node}})
}

func (*thisMachine) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return control.Resolve(ctx, host)
}

func (*thisMachine) Interfaces() ([]transport.Interface, error) {
	return transport.Interfaces(func(transport.Interface) bool { return true })
}

func (m *thisMachine) Discover() ([]config.Rail, error) { return host.Discover(&m.ports) }

func (*thisMachine) Inspect(r config.Rail) (rc.Candidate, error) {
	return rc.Inspect(transport.Settings{
		Selector: transport.Selector{
			Device: r.Device, Port: r.Port, Interface: r.Interface, Subnet: r.Subnet, PCI: r.PCI,
		},
		GIDIndex: r.GIDIndex, PKey: r.PKey, MTU: r.MTU, Connect: r.Connect,
	})
}

func (m *thisMachine) Describe(rail config.Rail) (probe.PortInfo, error) {
	port, err := m.ports.Open(rail.PortConfig)
	if err != nil {
		return probe.PortInfo{}, err
	}
	return port.Info(), port.Close()
}

// read returns a small file's text. A file that cannot be read is empty, so that
// the checks that do not need it still run.
func (c *checker) read(path ...string) string {
	text, _ := fs.ReadFile(c.machine.Files(), filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// list returns the names in a directory, and none if it cannot be read.
func (c *checker) list(path ...string) []string {
	entries, _ := fs.ReadDir(c.machine.Files(), filepath.Join(path...))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

func (c *checker) exists(path ...string) bool {
	_, err := fs.Stat(c.machine.Files(), filepath.Join(path...))
	return err == nil
}

// field returns what follows key on its line of text.
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if value, has := strings.CutPrefix(line, key); has {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
