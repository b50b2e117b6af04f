package verbs

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestOpeningAnUnknownDeviceNamesIt(t *testing.T) {
	_, err := Open("absent0")
	absent := errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ENOSYS)
	if !absent || !strings.Contains(err.Error(), "absent0") {
		t.Errorf("got %v", err)
	}
}

func TestAnErrorWrapsItsErrnoHoweverTheLibraryReportsIt(t *testing.T) {
	for _, c := range []struct{ got, want error }{
		{check("call", 0), nil},
		{check("call", 12), syscall.ENOMEM},
		{check("call", -12), syscall.ENOMEM},
		{failed("call", syscall.EPERM), syscall.EPERM},
		{failed("call", nil), syscall.EIO},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestACompletionErrorReadsAsTheLibraryPutsIt(t *testing.T) {
	if got := ErrRetryExceeded.Error(); got != "transport retry counter exceeded" {
		t.Errorf("got %q", got)
	}
}

func TestABufferMustLieInsideItsMemory(t *testing.T) {
	m := &Memory{Bytes: make([]byte, 100), Address: 4096}
	m.guard.Open()
	if got := testkit.Must(m.buffer(90, 10)); got.addr != 4186 || got.length != 10 {
		t.Errorf("got %+v", got)
	}
	for _, part := range [][2]int{{90, 11}, {101, 0}, {-1, 1}, {0, -1}, {math.MaxInt, math.MaxInt}} {
		if _, err := m.buffer(part[0], part[1]); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%v gave %v", part, err)
		}
	}
}

func TestBadArgumentsAreExplainedBeforeTheDeviceSeesThem(t *testing.T) {
	_, noBytes := new(Domain).NewMemory(0, 0)
	for want, err := range map[string]error{
		"at least 1 byte": noBytes,
		"not 1500":        new(QueuePair).ReadyToReceive(Path{MTU: 1500}, 0, 0),
		"no Memory":       new(QueuePair).Post(Request{Op: Send}),
	} {
		if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSysfsGivesThePCIAddressNodeAndRateOrUnknown(t *testing.T) {
	d := &Device{sysfs: t.TempDir()}
	if d.PCI() != "" || d.numaNode() != -1 || d.rate(1) != 0 {
		t.Errorf("without files, got %q, %d and %v", d.PCI(), d.numaNode(), d.rate(1))
	}
	for name, text := range map[string]string{
		"device/uevent":    "DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:3b:00.0\n",
		"device/numa_node": "1\n",
		"ports/1/rate":     "2.5 Gb/sec (1X SDR)\n",
	} {
		path := filepath.Join(d.sysfs, name)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testkit.Check(t, os.WriteFile(path, []byte(text), 0o644))
	}
	if d.PCI() != "0000:3b:00.0" || d.numaNode() != 1 || d.rate(1) != 2.5e9/8 {
		t.Errorf("got %q, %d and %v", d.PCI(), d.numaNode(), d.rate(1))
	}
}
