package lab

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const setupRemedy = "run scripts/setup lab"

// checkHost names every Debian package that the lab needs and the host lacks.
func checkHost(options Options) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("guests are amd64 and run the host's programs, but this host is %s", runtime.GOARCH)
	}
	var missing []string
	for _, need := range []struct {
		debianPackage string
		present       bool
	}{
		{"qemu-system-x86", hasTool("qemu-system-x86_64")},
		{"vde-switch", hasTool("vde_switch")},
		{"busybox-static", isStatic(busybox)},
		{"kmod", hasTool("modprobe")},
		{"xz-utils", hasTool("xz")},
		{"iproute2", hasTool("rdma")},
		{"nftables", hasTool("nft")},
		{"ibverbs-providers", hasFile("/etc/libibverbs.d/rxe.driver")},
		{"systemd", !options.Systemd || hasFile("/lib/systemd/systemd")},
	} {
		if !need.present {
			missing = append(missing, need.debianPackage)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing Debian packages: %s; %s", strings.Join(missing, " "), setupRemedy)
	}
	return nil
}

// findTool also looks in /usr/sbin, which is not on an ordinary user's PATH.
func findTool(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	if path, err := exec.LookPath(filepath.Join("/usr/sbin", name)); err == nil {
		return path, nil
	}
	return "", fmt.Errorf("%s is not on PATH; %s", name, setupRemedy)
}

func hasTool(name string) bool {
	_, err := findTool(name)
	return err == nil
}

func hasFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
