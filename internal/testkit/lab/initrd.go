package lab

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

const busybox = "/bin/busybox"

//go:embed init.sh
var initScript []byte

// bootModules are loaded from the initrd; all others load on demand.
var bootModules = []string{
	"virtio_pci", "virtio_net", "virtio_console", "9pnet_virtio", "9p", "overlay",
	"crc32_generic", "rdma_rxe", "rdma_ucm",
}

func writeInitrd(ctx context.Context, path string, k kernel, guests int) error {
	agent, err := build(ctx, []string{"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false"}, "./internal/testkit/lab/agent", "-ldflags=-s")
	if err != nil {
		return err
	}
	var archive cpioArchive
	for _, dir := range []string{"bin", "dev", "modules"} {
		archive.add(dir, syscall.S_IFDIR|0o755, nil)
	}
	archive.add("init", syscall.S_IFREG|0o755, initScript)
	archive.add("hosts", syscall.S_IFREG|0o644, hostsFile(guests))
	for name, source := range map[string]string{"bin/busybox": busybox, "agent": agent} {
		program, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		archive.add(name, syscall.S_IFREG|0o755, program)
	}
	modules, err := modulesInLoadOrder(ctx, k)
	if err != nil {
		return err
	}
	for i, module := range modules {
		// Unpacked here because the host is many times quicker at it.
		object, err := tool("xz", "--decompress", "--stdout", "--force", module).Output()
		if err != nil {
			return fmt.Errorf("unpack %s: %w", module, err)
		}
		archive.add(fmt.Sprintf("modules/%03d.ko", i), syscall.S_IFREG|0o644, object)
	}
	return os.WriteFile(path, archive.finish(), 0o600)
}

func modulesInLoadOrder(ctx context.Context, k kernel) ([]string, error) {
	args := []string{"--dirname", k.root, "--set-version", k.version, "--config", os.DevNull, "--show-depends", "--all"}
	plan, err := runTool(ctx, tool("modprobe", append(args, bootModules...)...))
	if err != nil {
		return nil, err
	}
	var paths []string
	for line := range strings.Lines(plan) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "insmod "); ok && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func hostsFile(guests int) []byte {
	hosts := []byte("127.0.0.1 localhost\n::1 ip6-localhost\n")
	for number := 1; number <= guests; number++ {
		hosts = fmt.Appendf(hosts, "%s %s\n", mgmtAddr(number), guestName(number))
	}
	return hosts
}

// cpioArchive is an archive in the "newc" format that the kernel unpacks.
type cpioArchive struct{ buffer bytes.Buffer }

func (a *cpioArchive) add(name string, mode int, content []byte) {
	a.buffer.WriteString("070701")
	// inode, mode, uid, gid, links, mtime, size, four device numbers, name size, checksum
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(&a.buffer, "%08x", field)
	}
	a.writePadded([]byte(name + "\x00"))
	a.writePadded(content)
}

func (a *cpioArchive) writePadded(data []byte) {
	a.buffer.Write(data)
	for a.buffer.Len()%4 != 0 {
		a.buffer.WriteByte(0)
	}
}

func (a *cpioArchive) finish() []byte {
	a.add("TRAILER!!!", 0, nil)
	return a.buffer.Bytes()
}
