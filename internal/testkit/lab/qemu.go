package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	guestMemory  = "1024M" // the host gives only what is touched
	guestWebPort = 14791

	// norandmaps: QEMU reuses translated code only at the same address, so with
	// randomisation it would translate libc anew for every process.
	// tsc=reliable: a busy host must not make the guest fall back to a slow clock.
	kernelOptions = "console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off norandmaps " +
		"tsc=reliable no_timer_check nowatchdog init_on_alloc=0 cryptomgr.notests"
)

// machine is a QEMU process. Its output is the guest's console.
type machine struct {
	*child
	monitor *os.File // speaks QMP
}

// startMachine also returns the host's end of the agent's port, which the caller owns.
func startMachine(dir *workDir, k kernel, number int, options Options) (*machine, *os.File, error) {
	port, portPeer, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer portPeer.Close()
	monitor, monitorPeer, err := socketPair()
	if err != nil {
		return nil, nil, errors.Join(err, port.Close())
	}
	defer monitorPeer.Close()

	cmd := tool("qemu-system-x86_64", qemuArguments(dir, k, number, options)...)
	cmd.ExtraFiles = []*os.File{portPeer, monitorPeer} // descriptors 3 and 4
	qemu, err := startChild(cmd)
	if err != nil {
		return nil, nil, errors.Join(err, port.Close(), monitor.Close())
	}
	return &machine{child: qemu, monitor: monitor}, port, nil
}

func qemuArguments(dir *workDir, k kernel, number int, options Options) []string {
	args := []string{
		"-name", guestName(number),
		// Always emulation: under nesting, /dev/kvm can open and still crash its guests.
		// cx16: QEMU 7.2 can leave garbage in the flags after a cmpxchg16b, which
		// now and then ends the kernel's allocator in a double fault.
		"-accel", "tcg", "-cpu", "max,la57=off,cx16=off", "-smp", strconv.Itoa(options.CPUs), "-m", guestMemory,
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-kernel", k.image(), "-initrd", dir.initrd(),
		"-append", fmt.Sprintf("%s node=%d with_systemd=%t", kernelOptions, number, options.Systemd),
		"-virtfs", readOnlyExport("root", "/"),
		"-virtfs", readOnlyExport("modules", k.modules()),
		"-virtfs", readOnlyExport("share", dir.share()),
		"-chardev", "socket,id=agent,fd=3",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent,nr=1",
		"-chardev", "socket,id=monitor,fd=4", "-mon", "chardev=monitor,mode=control",
		// restrict=on lets nothing out. The host's kernel picks the forwarded port.
		"-netdev", fmt.Sprintf("user,id=web,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:%d", guestWebPort),
		"-device", "virtio-net-pci,netdev=web,romfile=",
	}
	if options.Disk {
		args = append(args, "-drive", "if=virtio,format=raw,file="+escapeOption(dir.disk(number)))
	}
	for i, network := range networks {
		args = append(args,
			"-netdev", fmt.Sprintf("vde,id=%s,sock=%s", network, escapeOption(dir.network(network))),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=%s,romfile=,mac=52:54:00:00:%02x:%02x", network, i+1, number))
	}
	return args
}

func readOnlyExport(tag, path string) string {
	return fmt.Sprintf("local,mount_tag=%s,path=%s,readonly=on,security_model=none,multidevs=remap",
		tag, escapeOption(path))
}

func escapeOption(value string) string { return strings.ReplaceAll(value, ",", ",,") }

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "qemu"), os.NewFile(uintptr(fds[1]), "host"), nil
}

var forwardedAddress = regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+(127\.0\.0\.1)\s+(\d+)`)

// webAddress asks QEMU which host address it forwards to guestWebPort. It can
// be called once.
func (m *machine) webAddress() (string, error) {
	if err := m.monitor.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		return "", err
	}
	const commands = `{"execute": "qmp_capabilities"}
		{"execute": "human-monitor-command", "arguments": {"command-line": "info usernet"}, "id": "usernet"}`
	if _, err := io.WriteString(m.monitor, commands); err != nil {
		return "", err
	}
	for replies := json.NewDecoder(m.monitor); ; {
		var reply struct {
			ID            string
			Return, Error json.RawMessage
		}
		if err := replies.Decode(&reply); err != nil {
			return "", fmt.Errorf("read QEMU's monitor: %w", err)
		}
		if reply.ID != "usernet" {
			continue
		}
		match := forwardedAddress.FindSubmatch(reply.Return)
		if match == nil {
			return "", fmt.Errorf("QEMU lists no forwarded port: %s%s", reply.Return, reply.Error)
		}
		return fmt.Sprintf("%s:%s", match[1], match[2]), nil
	}
}

func (m *machine) stop() {
	m.kill()
	m.monitor.Close()
}
