//go:build fabric

package fabric

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const datagramProvider = "tcp;ofi_rxm"

// openAs opens a datagram rail on loopback, which is treated as the provider.
func openAs(t *testing.T, provider *string) *datagramRail {
	t.Helper()
	name := *provider
	*provider = datagramProvider
	t.Cleanup(func() { *provider = name })
	settings := transport.Settings{Provider: datagramProvider, ControlHost: netip.MustParseAddr("127.0.0.1")}
	endpoint := testkit.Must(Open(settings))
	t.Cleanup(func() { testkit.Check(t, endpoint.Close()) })
	return endpoint.(*datagramRail)
}

func newSender(t *testing.T, d *datagramRail) transport.Conn {
	t.Helper()
	spec := transport.Spec{Posts: transport.Send, Size: 8, Inline: 8, Lanes: 1, Sends: 1}
	conn := testkit.Must(d.NewConn(t.Context(), spec))
	t.Cleanup(func() { testkit.Check(t, conn.Close()) })
	return conn
}

func TestOnlyOnEFAIsAnAbortedSendALostOne(t *testing.T) {
	program := filepath.Join(t.TempDir(), "failures")
	output, err := exec.Command("cc", "-I..", "-o", program, "testdata/failures.c", "-libverbs").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for provider, want := range map[string]string{
		"efa": "aborted: retry_exceeded, lost\nunresponsive in 1.17: retry_exceeded, lost\ncancelled: disconnected\n",
		"tcp": "aborted: disconnected\nunresponsive in 1.17: local_error\ncancelled: disconnected\n",
	} {
		if got := string(testkit.Must(exec.Command(program, provider).Output())); got != want {
			t.Errorf("on %s, got\n%swant\n%s", provider, got, want)
		}
	}
}

func TestEFAIsOpenedAgainAfterALostSendButNotAtOnce(t *testing.T) {
	testkit.Check(t, checkMessageOrder(0, 2*shortestEFALife))
	testkit.Check(t, checkMessageOrder(1, shortestEFALife/2))

	d := openAs(t, &efa)
	if inline := newSender(t, d).Granted().Inline; inline != 0 || !d.datapath.on_efa {
		t.Errorf("it injects %d bytes, and counts failures: %v", inline, d.datapath.on_efa)
	}
	d.datapath.efa_failures = 1
	d.opened = d.opened.Add(-shortestEFALife)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	if err := d.Watch(ctx); !errors.Is(err, transport.ErrOutdated) {
		t.Errorf("got %v", err)
	}
}

func TestEFATakesLittleFromJobs(t *testing.T) {
	for name, want := range map[string]string{
		"FI_HMEM": "system", "FI_EFA_USE_HUGE_PAGE": "0", "FI_EFA_TX_SIZE": "1024", "FI_EFA_RX_SIZE": "1024",
	} {
		if got := os.Getenv(name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
	conns := map[transport.Spec]int{{Size: 64 << 10}: 16}
	if buffers, queues := Footprint("efa", conns); buffers != 2<<20 || queues != 20<<20 {
		t.Errorf("it is said to lock %d and %d bytes", buffers, queues)
	}
}

func TestOnlyEFAAsksForANewerInterfaceAndOnlyIfTheLibraryHasIt(t *testing.T) {
	for _, c := range []struct {
		provider     string
		newest, want uint32
	}{{"efa", 0x2_0006, 0x1_0012}, {"efa", 0x1_0011, 0x1_0009}, {"verbs", 0x2_0006, 0x1_0009}} {
		if got := interfaceVersion(c.provider, c.newest); got != c.want {
			t.Errorf("%+v: got %#x", c, got)
		}
	}
}

func TestSlingshotsBuffersAreMappedBeforeTheyAreTimed(t *testing.T) {
	if os.Getenv("FI_CXI_HYBRID_MR_DESC") != "1" || !strings.Contains(domainRemedy("cxi"), "CXI service") {
		t.Error("cxi would ignore the registration, or not say what it lacks")
	}
	d := openAs(t, &cxi)
	d.offer.domain_attr.mr_mode = 0 // as on cxi, it demands no registration
	for provider, want := range map[string]bool{cxi: true, "shm": false} {
		d.info.Provider = provider
		if got := newSender(t, d).(datagramLink).Descriptor() != nil; got != want {
			t.Errorf("on %s, the buffer is registered: %v", provider, got)
		}
	}
}
