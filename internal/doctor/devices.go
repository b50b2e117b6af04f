package doctor

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	sysfsDevices  = "sys/class/infiniband"
	sysfsVerbs    = "sys/class/infiniband_verbs"
	sysfsCM       = "sys/class/misc/rdma_cm"
	nodeDirectory = "/dev/infiniband"
	cmNode        = nodeDirectory + "/rdma_cm"
)

// checkDevices compares the kernel's devices with those that libibverbs lists,
// and returns those that it does not list.
func (c *checker) checkDevices(listed []string, listErr error, ports []verbsPort) (unlisted []string) {
	unlisted = slices.DeleteFunc(c.list(sysfsDevices), func(name string) bool { return slices.Contains(listed, name) })
	switch {
	case listErr == nil:
		c.add(OK, "devices", abbreviate(listed))
	case len(unlisted) == 0:
		f := c.problem("devices", "this host has no RDMA device")
		f.Remedy = "load the driver of its NIC, which `lspci -k` names; or try the daemon without RDMA"
		f.Setting = "rails: [{name: tcp, transport: tcp}]"
	case !c.exists(sysfsVerbs):
		c.problem("devices", "the kernel has %s, but offers programs no RDMA", abbreviate(unlisted)).
			command("modprobe ib_uverbs")
		return unlisted
	}
	for _, device := range unlisted {
		if len(listed) > 0 && len(c.config.Rails) == 0 && c.config.Discovery.Excludes(device) {
			continue
		}
		f := c.explainUnlisted(device)
		// A device that no rail needs, such as an onboard NIC, does no harm.
		mayNeedIt := func(p verbsPort) bool { return p.choice.Device == "" && (p.Device == "" || p.Device == device) }
		if len(ports) > 0 && !slices.ContainsFunc(ports, mayNeedIt) {
			f.Level = Advice
		}
	}
	return unlisted
}

func (c *checker) explainUnlisted(device string) *Finding {
	entry := c.verbsEntry(device)
	if entry == "" {
		return c.problem("devices", "%s is for the kernel alone: its driver offers programs no verbs", device).
			remedy("use another device")
	}
	node := path.Join(nodeDirectory, entry)
	if _, err := c.machine.Stat(node); errors.Is(err, fs.ErrNotExist) {
		return c.addMissingNode("devices", device, node, path.Join(sysfsVerbs, entry))
	} else if err != nil {
		return c.unknown("devices", "this user may not look at %s, which is %s's", node, device).remedy(runAsRoot)
	}
	f := c.problem("devices", "the kernel has %s, but no provider library drives it", device).
		remedy("install rdma-core's providers, or the vendor's, and restart the daemon")
	if c.exists("etc/debian_version") {
		f.Command = "apt-get install --reinstall -o Dpkg::Options::=--force-confmiss ibverbs-providers"
	} else if c.exists("etc/redhat-release") {
		f.Command = "dnf reinstall libibverbs"
	}
	return f
}

// verbsEntry returns the name, such as uverbs0, by which programs reach a device.
func (c *checker) verbsEntry(device string) string {
	for _, entry := range c.list(sysfsVerbs) {
		if c.read(sysfsVerbs, entry, "ibdev") == device {
			return entry
		}
	}
	return ""
}

func (c *checker) addMissingNode(check, user, node, sysfs string) *Finding {
	f := c.problem(check, "%s needs %s, which is missing", user, node).
		remedy("in a container, pass it in; on a host, make it")
	if major, minor, known := strings.Cut(c.read(sysfs, "dev"), ":"); known {
		f.command("mkdir -p %s && mknod -m 0666 %s c %s %s", nodeDirectory, quote(node), quote(major), quote(minor))
	}
	return f
}

// checkAccess asks whether the daemon may open the devices of its rails.
func (c *checker) checkAccess(ports []verbsPort) {
	if field(c.daemon.unit, "PrivateDevices=") == "yes" {
		c.problem("access", "%s has PrivateDevices=yes, which hides %s from the daemon", unitName, nodeDirectory).
			command("%s", overrideUnit("PrivateDevices", "no"))
	}
	var needed, denied []string
	for _, p := range ports {
		if entry := c.verbsEntry(p.choice.Device); p.choice.Device != "" && entry != "" {
			needed = append(needed, path.Join(nodeDirectory, entry))
		}
		if c.needsCM(p) {
			needed = append(needed, cmNode)
		}
	}
	for _, node := range needed {
		if at := c.deniedAt(node, unix.R_OK|unix.W_OK); at != "" {
			denied = append(denied, quote(at))
		}
	}
	if len(denied) == 0 {
		return
	}
	slices.Sort(denied)
	denied = slices.Compact(denied)
	f := c.problem("access", "%s may not open %s", c.account.who, strings.Join(denied, ", "))
	if slices.Contains(denied, nodeDirectory) {
		f.command("chmod a+rx %s", nodeDirectory)
	} else {
		f.Remedy = `udev usually opens them to everybody; to keep it so, add a rule with MODE="0666"`
		f.command("chmod a+rw %s", strings.Join(denied, " "))
	}
}

func (c *checker) needsCM(p verbsPort) bool {
	isCM := func(configured config.Probe) bool { return configured.Spec.Kind == probe.CM }
	return p.choice.IWARP || p.Connect == probe.ConnectCM || slices.ContainsFunc(c.probesOn(p.Rail), isCM)
}

// checkCM asks whether rdma_cm can run where it is wanted.
func (c *checker) checkCM(ports []verbsPort) {
	const addIPoIB = "load ib_ipoib and give its interface an address, on every node"
	var able, skipping []string
	for _, p := range ports {
		switch {
		case !c.needsCM(p):
		case len(p.choice.Info.Addresses) > 0:
			able = append(able, p.Name)
		case p.Connect == probe.ConnectCM:
			c.problem("rdma_cm", "%s has connect: cm, which needs IPoIB", p.Name).
				remedy(addIPoIB + "; or set connect to auto")
		default:
			skipping = append(skipping, p.Name)
		}
	}
	if len(skipping) > 0 {
		c.advice("rdma_cm", "cm probes are skipped on %s, for lack of IPoIB", abbreviate(skipping)).
			remedy("if jobs use rdma_cm, " + addIPoIB)
	}
	if _, err := c.machine.Stat(cmNode); len(able) == 0 || !errors.Is(err, fs.ErrNotExist) {
		return
	}
	f := c.addMissingNode("rdma_cm", "rdma_cm on "+abbreviate(able), cmNode, sysfsCM)
	if !c.exists(sysfsCM) {
		f.Remedy = "load its module, name that in /etc/modules-load.d, and restart the daemon"
		f.Command = "modprobe rdma_ucm"
	}
}
