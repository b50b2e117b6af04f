// Package sharedmem lets programs on this machine talk over shared memory of
// their own, with PSM2 too, which wants to see an adapter even for that.
package sharedmem

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// Host is a /dev with an empty shm and a stand-in for an adapter's node.
type Host struct{ dir string }

// New makes one. The caller closes it.
func New() (*Host, error) {
	dir, err := os.MkdirTemp("/dev/shm", "rdmaprobed-lab")
	if err != nil {
		return nil, err
	}
	h := &Host{dir}
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "shm"), 0o700), os.Mkdir(h.sysfs(dir), 0o700),
		os.WriteFile(filepath.Join(dir, "hfi1_0"), nil, 0o600)); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (*Host) sysfs(dev string) string { return filepath.Join(dev, "sysfs_hfi1_0") }

// Command returns one that runs argv on the host, with the same process id.
func (h *Host) Command(argv ...string) []string {
	const script = `mount --bind "$0" /dev && export PSM2_DEVICES=self,shm HFI_SYSFS_PATH="$1" && shift && exec "$@"`
	return slices.Concat([]string{"unshare", "--map-root-user", "--mount", "sh", "-c", script, h.dir, h.sysfs("/dev")},
		argv)
}

// Files lists what its programs have left in shared memory.
func (h *Host) Files() ([]string, error) { return filepath.Glob(filepath.Join(h.dir, "shm", "*")) }

// Close removes it, with whatever a killed program has left.
func (h *Host) Close() error { return os.RemoveAll(h.dir) }
