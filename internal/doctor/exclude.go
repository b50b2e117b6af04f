package doctor

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
)

// withoutExcluded leaves out the ports in discovery.exclude, and says which they are.
func (c *checker) withoutExcluded(ports []config.Rail) []config.Rail {
	discovery := c.config.Discovery
	if len(discovery.Exclude) == 0 || len(ports) == 0 {
		return ports
	}
	sysfs, _ := fs.Sub(c.machine.Files(), "sys") // the path is valid
	var kept []config.Rail
	var excluded []string
	for _, port := range ports {
		if discovery.Excludes(slices.Concat(port.PortNames(), host.InterfacesOf(sysfs, port.Device, port.Port))...) {
			excluded = append(excluded, port.Name)
		} else {
			kept = append(kept, port)
		}
	}
	switch {
	case len(kept) == 0:
		c.problem("rail", "discovery.exclude leaves out every RDMA port: %s", abbreviate(excluded)).
			remedy("take one off that list")
	case len(excluded) == 0:
		c.ok("rail", "discovery.exclude matches no port of this host")
	default:
		c.ok("rail", "left out by discovery.exclude: %s", strings.Join(excluded, ", "))
	}
	return kept
}
