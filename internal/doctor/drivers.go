package doctor

import (
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// checkBusyCheck names the rails on which transfers cannot see the jobs that they should yield to.
func (c *checker) checkBusyCheck(ports []verbsPort) {
	sysfs, _ := fs.Sub(c.machine.Files(), "sys") // fails only for a bad name
	isTransfer := func(configured config.Probe) bool { return configured.Spec.Kind == probe.Bandwidth }
	var causes []string
	rails := map[string][]string{}
	for _, p := range ports {
		cause := host.UncountedTraffic(sysfs, p.choice.Device, p.choice.Port.Number)
		if cause == "" || !slices.ContainsFunc(c.probesOn(p.Rail), isTransfer) {
			continue
		}
		if rails[cause] == nil {
			causes = append(causes, cause)
		}
		rails[cause] = append(rails[cause], p.Name)
	}
	for _, cause := range causes {
		c.advice("rail", "%s: %s, so transfers may run into jobs and read low", abbreviate(rails[cause]), cause).
			remedy("if that disturbs either, lower limits.bandwidth_share")
	}
}

const (
	broadcom = "0x14e4"
	// thor2Release is the first of rdma-core that drives a Thor 2. Older ones claim it all the same.
	thor2Release = 50
)

// thor2Devices are the PCI device IDs of the BCM57608 and of its virtual functions.
var thor2Devices = []string{"0x1760", "0x1819", "0x181b"}

// loadedVerbs finds the release of rdma-core in a name such as libibverbs.so.1.14.44.0.
var loadedVerbs = regexp.MustCompile(`/libibverbs\.so\.1\.\d+\.(\d+)\.`)

// checkProviders only advises, since Broadcom's own provider works with an old libibverbs.
func (c *checker) checkProviders(ports []verbsPort) {
	match := loadedVerbs.FindStringSubmatch(c.read("proc/self/maps"))
	if match == nil {
		return
	}
	release, _ := strconv.Atoi(match[1])
	var tooNew []string
	for _, p := range ports {
		vendor := c.read(sysfsDevices, p.choice.Device, "device/vendor")
		device := c.read(sysfsDevices, p.choice.Device, "device/device")
		if release < thor2Release && vendor == broadcom && slices.Contains(thor2Devices, device) {
			tooNew = append(tooNew, p.Name)
		}
	}
	if len(tooNew) > 0 {
		c.advice("devices", "%s: rdma-core %d opens a Broadcom Thor 2 but cannot drive it, "+
			"so probes may fail on a healthy fabric", abbreviate(tooNew), release).
			remedy("install rdma-core " + strconv.Itoa(thor2Release) + " or later, unless Broadcom's libbnxt_re is in use")
	}
}
