package doctor

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// checkRails checks this node's rails, or every RDMA port if the config names none.
func (c *checker) checkRails() {
	if len(c.config.Rails) == 0 {
		c.checkVerbs(nil)
		return
	}
	own, err := c.config.RailsOf(c.self.Name)
	if err != nil {
		c.addError(Problem, "rail", err.Error())
	}
	for len(own) > 0 { // one transport at a time, since verbs rails are checked together
		name := own[0].Transport
		rails := slices.DeleteFunc(slices.Clone(own), func(r config.Rail) bool { return r.Transport != name })
		own = slices.DeleteFunc(slices.Clone(own), func(r config.Rail) bool { return r.Transport == name })
		if name == probe.TransportVerbs {
			c.checkVerbs(rails)
			continue
		}
		for _, rail := range rails {
			c.checkByOpening(rail)
		}
	}
}

func (c *checker) checkByOpening(rail config.Rail) {
	info, err := c.machine.Describe(rail)
	c.rails = append(c.rails, plan.Rail{Rail: rail, Info: info})
	c.cmPortOnTCP = c.cmPortOnTCP || rail.Transport == probe.TransportTCP
	if err != nil {
		c.suggestLinkUp(c.addError(Problem, "rail", rail.Name+": "+err.Error()), rail.Interface)
		return
	}
	f := c.ok("rail", "%s: %s", rail.Name, rail.Transport)
	if info.Provider != "" {
		f.Detail += " over " + info.Provider
	}
	if info.Port != 0 {
		f.Detail += ", " + info.Device
	}
	if info.Interface != "" && len(info.Addresses) > 0 {
		f.Detail += fmt.Sprintf(", %v on %s", info.Addresses[0], info.Interface)
	}
	if info.Polled {
		f.Detail += fmt.Sprintf(", polled every %v", transport.PollInterval)
	}
}

// probesOn returns the probes that run on a rail.
func (c *checker) probesOn(rail config.Rail) []config.Probe {
	runs := plan.Rail{Rail: rail}.Runs
	return slices.DeleteFunc(slices.Clone(c.config.Probes), func(p config.Probe) bool { return !runs(p) })
}
