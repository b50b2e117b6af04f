package lab

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
)

const busybox = "/bin/busybox"

//go:embed init.sh
var initScript []byte

// bootModules are loaded from the initrd; all others load on demand.
var bootModules = []string{
	"virtio_pci", "virtio_net", "virtio_console", "9pnet_virtio", "9p", "overlay",
	"crc32_generic", "rdma_rxe", "rdma_ucm",
}

// initrdFile is an entry of the archive that the kernel unpacks as its first root.
type initrdFile struct {
	name    string
	mode    cpio.FileMode
	content []byte
}

func writeInitrd(ctx context.Context, path string, k kernel, guests int) error {
	files, err := initrdFiles(ctx, k, guests)
	if err != nil {
		return err
	}
	var buffer bytes.Buffer
	archive := cpio.NewWriter(&buffer)
	for _, file := range files {
		header := &cpio.Header{Name: file.name, Mode: file.mode, Size: int64(len(file.content))}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.content); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, buffer.Bytes(), 0o600)
}

func initrdFiles(ctx context.Context, k kernel, guests int) ([]initrdFile, error) {
	const folder, program, data = cpio.TypeDir | 0o755, cpio.TypeReg | 0o755, cpio.TypeReg | 0o644
	files := []initrdFile{
		{"bin", folder, nil},
		{"dev", folder, nil},
		{"modules", folder, nil},
		{"init", program, initScript},
		{"hosts", data, hostsFile(guests)},
	}
	agent, err := buildAgent(ctx)
	if err != nil {
		return nil, err
	}
	for name, source := range map[string]string{"bin/busybox": busybox, "agent": agent} {
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		files = append(files, initrdFile{name, program, content})
	}
	modules, err := modulesInLoadOrder(ctx, k)
	if err != nil {
		return nil, err
	}
	for i, module := range modules {
		// Unpacked here because the host is many times quicker at it.
		object, err := tool("xz", "--decompress", "--stdout", "--force", module).Output()
		if err != nil {
			return nil, fmt.Errorf("unpack %s: %w", module, err)
		}
		files = append(files, initrdFile{fmt.Sprintf("modules/%03d.ko", i), data, object})
	}
	return files, nil
}

func buildAgent(ctx context.Context) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	static := []string{"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false"}
	return build(ctx, root, static, "./internal/testkit/lab/agent", "-ldflags=-s")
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
