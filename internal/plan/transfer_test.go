package plan

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func railOf(gigabits float64) Rail {
	return Rail{Info: probe.PortInfo{BytesPerSecond: gigabits * 1e9 / 8}}
}

func TestTheBuiltInTransferGrowsWithThePortsRate(t *testing.T) {
	builtIn := config.Probe{BuiltIn: true, Spec: probe.Defaults(probe.Bandwidth, "")}
	for gigabits, scale := range map[float64]int{0: 1, 25: 1, 100: 1, 200: 2, 400: 4, 1600: 8} {
		spec := railOf(gigabits).Spec(builtIn)
		if spec.Bytes != int64(scale)*32<<20 || spec.Depth != scale*16 || Unscaled(spec) != builtIn.Spec {
			t.Errorf("at %g Gbit/s it is %+v", gigabits, spec)
		}
		testkit.Check(t, spec.Validate())
	}
}

func TestATransferWhoseSizeWasChosenKeepsIt(t *testing.T) {
	listed := config.Probe{Spec: probe.Defaults(probe.Bandwidth, "")}
	changed := config.Probe{BuiltIn: true, Spec: listed.Spec}
	changed.Spec.Bytes /= 2
	asked := testkit.Must(OnDemand(&config.Config{}, map[string]string{"kind": "bandwidth", "bytes": "32MiB"}, false))
	for _, p := range []config.Probe{listed, changed, asked[0]} {
		if spec := railOf(400).Spec(p); spec != p.Spec {
			t.Errorf("%+v became %+v", p.Spec, spec)
		}
	}
}

func TestOnlyDefaultLatencyProbesOnSoftRoCEWaitLongerToResend(t *testing.T) {
	nic := Rail{Info: probe.PortInfo{LinkLayer: probe.Ethernet}}
	nic.Transport = probe.TransportVerbs
	softRoCE, siw := nic, nic
	softRoCE.InSoftware, siw.InSoftware, siw.Info.Connect = true, true, probe.ConnectCM
	latency := config.Probe{Spec: probe.Defaults(probe.Latency, probe.Write)}
	chosen := latency
	chosen.Spec.AckTimeout = 12
	transfer := config.Probe{Spec: probe.Defaults(probe.Bandwidth, probe.Write)}
	got := [...]int{
		softRoCE.Spec(latency).AckTimeout, softRoCE.Spec(chosen).AckTimeout, softRoCE.Spec(transfer).AckTimeout,
		nic.Spec(latency).AckTimeout, siw.Spec(latency).AckTimeout,
	}
	if got != [...]int{16, 12, 14, 14, 14} {
		t.Errorf("the timeouts are %v", got)
	}
}
