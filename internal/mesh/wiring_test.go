package mesh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (h *fakeHost) ReadNIC(info probe.PortInfo) NICReading {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.nicReadings.Add(1)
	return NICReading{Cabled: []string{info.Interface}, Signs: maps.Clone(h.signs)}
}

func (h *fakeHost) Neighbours(context.Context) (map[string]config.SwitchPort, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.heard, nil
}

func (h *fakeHost) Trace(_ context.Context, route probe.Route, _ int) ([]netip.Addr, error) {
	h.traces.Add(1)
	return h.routers(route)
}

func (h *fakeHost) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
}

func (n *testNode) firstRail() api.Rail {
	return n.prober.answerReport(&control.ReportQuestion{}).Report.Rails[0]
}

// routedPair has two nodes whose packets pass their leaves and the spine that a function gives.
func routedPair(t *testing.T, spine func() (byte, error), sections ...string) (a, b *testNode) {
	a, b = newPair(t)
	for i, n := range []*testNode{a, b} {
		n.host.plug(fmt.Sprintf("p0 eth0 x 10.0.%d.1/24", i+1))
		n.host.routed.Store(true)
		n.host.routers = func(route probe.Route) ([]netip.Addr, error) {
			number, err := spine()
			hops := []netip.Addr{route.From.Next(), netip.AddrFrom4([4]byte{10, 9, number, 1}), route.To.Next()}
			if err != nil {
				hops = hops[:1]
			}
			return hops, err
		}
	}
	a.start(sections...)
	b.start(sections...)
	return a, b
}

func (n *testNode) awaitWay(want string) {
	n.t.Helper()
	n.await("the way "+want, func() bool { return n.way() == want })
}

func (n *testNode) way() string {
	traces, hops := n.firstRail().Traces, []string{}
	for _, route := range traces.Routes {
		for _, index := range append(route.Out[:len(route.Out):len(route.Out)], route.Back...) {
			hops = append(hops, traces.Hops[index].Address.String())
		}
	}
	return strings.Join(hops, " ")
}

const overSpine1, overSpine2 = "10.0.1.2 10.9.1.1 10.0.2.2 10.0.2.2 10.9.1.1 10.0.1.2", "10.0.1.2 10.9.2.1 10.0.2.2 10.0.2.2 10.9.2.1 10.0.1.2"

func TestAWayIsTracedFromBothEndsOutlastsAnOutageAndFollowsAReroute(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		var spine atomic.Int32
		spine.Store(1)
		a, b := routedPair(t, func() (byte, error) {
			if spine.Load() == 0 {
				return 0, host.ErrSwitchSilent
			}
			return byte(spine.Load()), nil
		})
		a.awaitWay(overSpine1)

		spine.Store(0)
		b.host.deaf.Store(true)
		before := a.host.traces.Load()
		time.Sleep(time.Minute)
		if a.way() != overSpine1 || a.host.traces.Load() == before {
			t.Errorf("after %d more traces the way is %q", a.host.traces.Load()-before, a.way())
		}

		spine.Store(2)
		b.host.deaf.Store(false)
		time.Sleep(retraceInterval + time.Minute)
		a.awaitWay(overSpine2)
	})
}

func TestTracesThatDifferOrFailGiveNoWayAndAreSeldomRepeated(t *testing.T) {
	var turn atomic.Uint32
	for problem, spine := range map[string]func() (byte, error){
		"spray packets":     func() (byte, error) { return byte(turn.Add(1)), nil },
		"answered no trace": func() (byte, error) { return 0, host.ErrSwitchSilent },
	} {
		t.Run(problem, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				a, _ := routedPair(t, spine)
				time.Sleep(10 * time.Minute)
				if traces := a.firstRail().Traces; len(traces.Routes) > 0 || !strings.Contains(traces.Problem, problem) || a.host.traces.Load() > 24 {
					t.Errorf("%d traces gave %+v", a.host.traces.Load(), traces)
				}
			})
		})
	}
}

func TestNothingIsTracedWithTraceOff(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := routedPair(t, func() (byte, error) { return 0, errors.New("asked") }, "topology: {trace: off}\n")
		a.awaitLinks(1, probe.Up, "", "small")
		time.Sleep(time.Minute)
		if count := a.host.traces.Load() + b.host.traces.Load(); count > 0 {
			t.Errorf("there were %d traces", count)
		}
	})
}

func TestAFailingPortHasItsCauseAndTheSwitchPortFromBeforeTheFault(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		h := nodes[1].host
		h.heard = map[string]config.SwitchPort{"eth0": {Switch: "leaf1", Port: "swp7"}}
		h.signs = map[string]uint64{"eth0/rx_crc_errors_phy": 5}
		startAll(nodes)
		time.Sleep(4 * time.Minute)
		if readings := h.nicReadings.Load(); readings != 2 {
			t.Errorf("two healthy ports were read %d times", readings)
		}

		h.change(func() { h.heard, h.signs = nil, map[string]uint64{"eth0/rx_crc_errors_phy": 905} })
		h.deadPorts.Store("p0", true)
		time.Sleep(2 * lldpInterval)
		f := awaitFindings(nodes, "n2 p0 is down").Findings[0]
		evidence := strings.Join(f.Evidence, "\n")
		if f.Cause != api.CableErrors || !strings.Contains(evidence, "rx_crc_errors_phy of eth0 rose by 900") ||
			len(f.Ends) != 1 || f.Ends[0].Switch != "leaf1" || f.Ends[0].Port != "swp7" {
			t.Errorf("the finding is %+v", f)
		}
	})
}
