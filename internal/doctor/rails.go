package doctor

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// rail is what the checks that serve every transport know of one.
type rail struct {
	config.Rail
	info transport.Info // zero unless it can be used
	// Whether it takes control.cm_port among TCP's ports, and among rdma_cm's.
	listensOnTCP, listensOnCM bool
}

// checkRails hands each transport its rails.
func (e *exam) checkRails() {
	if len(e.config.Rails) == 0 {
		e.rails = e.checkVerbs(nil)
		return
	}
	own, err := e.config.RailsOf(e.self.Name)
	if err != nil {
		e.add(explained(Problem, "rail", err.Error()))
	}
	var done []string
	for _, first := range own {
		if slices.Contains(done, first.Transport) {
			continue
		}
		done = append(done, first.Transport)
		alike := slices.DeleteFunc(slices.Clone(own), func(r config.Rail) bool { return r.Transport != first.Transport })
		e.rails = append(e.rails, e.checksOf(first.Transport)(alike)...)
	}
}

// checksOf returns the checks of a transport. One without its own has its rails opened.
func (e *exam) checksOf(name string) func([]config.Rail) []rail {
	if name == probe.TransportVerbs {
		return e.checkVerbs
	}
	return e.checkByOpening
}

func (e *exam) checkByOpening(configs []config.Rail) []rail {
	var checked []rail
	for _, rc := range configs {
		info, err := e.machine.Describe(rc)
		checked = append(checked, rail{Rail: rc, info: info, listensOnTCP: rc.Transport == probe.TransportTCP})
		switch {
		case err != nil:
			e.add(e.withLinkUp(explained(Problem, "rail", rc.Name+": "+err.Error()), rc.Interface))
		default:
			e.add(found(OK, "rail", "%s: %s", rc.Name, describeOpened(rc, info)))
		}
	}
	return checked
}

func describeOpened(rc config.Rail, info transport.Info) string {
	text := rc.Transport
	if info.Provider != "" {
		text += " over " + info.Provider
	}
	if info.Port != 0 {
		text += ", " + info.Device
	}
	if info.Interface != "" && len(info.Addresses) > 0 {
		text += fmt.Sprintf(", %v on %s", info.Addresses[0], info.Interface)
	}
	if info.Polled {
		text += fmt.Sprintf(", polled every %v", transport.PollInterval)
	}
	return text
}

// probesOn returns the probes that run on a rail.
func (e *exam) probesOn(r config.Rail) []config.Probe {
	return slices.DeleteFunc(slices.Clone(e.config.Probes), func(p config.Probe) bool {
		return len(p.Rails) > 0 && !slices.Contains(p.Rails, r.Name)
	})
}
