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
	sysfsDevices = "sys/class/infiniband"
	sysfsVerbs   = "sys/class/infiniband_verbs"
	sysfsCM      = "sys/class/misc/rdma_cm"
	nodes        = "/dev/infiniband"
	cmNode       = nodes + "/rdma_cm"
)

// checkDevices compares the kernel's devices with those that libibverbs can
// drive, and returns the rest.
func (e *exam) checkDevices(driven []string, noDevice error, ports []port) (undriven []string) {
	undriven = slices.DeleteFunc(e.list(sysfsDevices), func(device string) bool { return slices.Contains(driven, device) })
	switch {
	case noDevice == nil:
		e.add(found(OK, "devices", "%s", strings.Join(driven, ", ")))
	case len(undriven) == 0:
		e.add(found(Problem, "devices", "this host has no RDMA device").
			remedy("load the driver of its NIC, which `lspci -k` names; or try the daemon without RDMA").setting("rails: [{name: tcp, transport: tcp}]"))
	case !e.exists(sysfsVerbs):
		e.add(found(Problem, "devices", "the kernel has %s, but offers programs no RDMA", some(undriven)).command("modprobe ib_uverbs"))
		return undriven
	}
	for _, device := range undriven {
		// An onboard NIC without a provider harms nobody.
		missed := func(p port) bool { return p.chosen.Device == "" && (p.Device == "" || p.Device == device) }
		f := e.whyUndriven(device)
		if len(ports) > 0 && !slices.ContainsFunc(ports, missed) {
			f.Level = Advice
		}
		e.add(f)
	}
	return undriven
}

func (e *exam) whyUndriven(device string) Finding {
	entry := e.verbsEntry(device)
	if entry == "" {
		return found(Problem, "devices", "%s is for the kernel alone: its driver offers programs no verbs", device).remedy("use another device")
	}
	node := path.Join(nodes, entry)
	if _, err := e.machine.Stat(node); errors.Is(err, fs.ErrNotExist) {
		return e.missingNode(device, node, path.Join(sysfsVerbs, entry))
	} else if err != nil {
		return found(Unknown, "devices", "this user may not look at %s, which is %s's", node, device).remedy(runAsRoot)
	}
	f := found(Problem, "devices", "the kernel has %s, but no provider library drives it", device).
		remedy("install rdma-core's providers, or the vendor's, and restart the daemon")
	switch {
	case e.exists("etc/debian_version"):
		return f.command("apt-get install --reinstall -o Dpkg::Options::=--force-confmiss ibverbs-providers")
	case e.exists("etc/redhat-release"):
		return f.command("dnf reinstall libibverbs")
	default:
		return f
	}
}

// verbsEntry returns the name, such as uverbs0, by which programs reach a device.
func (e *exam) verbsEntry(device string) string {
	for _, entry := range e.list(sysfsVerbs) {
		if e.read(sysfsVerbs, entry, "ibdev") == device {
			return entry
		}
	}
	return ""
}

func (e *exam) missingNode(user, node, sysfs string) Finding {
	f := found(Problem, "devices", "%s needs %s, which is missing", user, node).remedy("in a container, pass it in; on a host, make it")
	if major, minor, known := strings.Cut(e.read(sysfs, "dev"), ":"); known {
		return f.command("mkdir -p %s && mknod -m 0666 %s c %s %s", nodes, quote(node), quote(major), quote(minor))
	}
	return f
}

// checkAccess asks whether the daemon may open the devices of its rails.
func (e *exam) checkAccess(ports []port) {
	if field(e.daemon.unit, "PrivateDevices=") == "yes" {
		e.add(found(Problem, "access", "%s has PrivateDevices=yes, which hides %s from the daemon", unitName, nodes).
			command("%s", overrideUnit("PrivateDevices", "no")))
	}
	var needed, barred []string
	for _, p := range ports {
		if entry := e.verbsEntry(p.chosen.Device); p.chosen.Device != "" && entry != "" {
			needed = append(needed, path.Join(nodes, entry))
		}
		if e.needsCM(p) {
			needed = append(needed, cmNode)
		}
	}
	for _, node := range needed {
		if barrier, is := e.barrier(node, unix.R_OK|unix.W_OK); is && !slices.Contains(barred, quote(barrier)) {
			barred = append(barred, quote(barrier))
		}
	}
	slices.Sort(barred)
	f := found(Problem, "access", "%s may not open %s", e.account.who, strings.Join(barred, ", "))
	switch {
	case slices.Contains(barred, nodes):
		e.add(f.command("chmod a+rx %s", nodes))
	case len(barred) > 0:
		e.add(f.remedy(`udev usually opens them to everybody; to keep it so, add a rule with MODE="0666"`).command("chmod a+rw %s", strings.Join(barred, " ")))
	}
}

func (e *exam) needsCM(p port) bool {
	return p.chosen.IWARP || p.Connect == probe.ConnectCM ||
		slices.ContainsFunc(e.probesOn(p.Rail), func(p config.Probe) bool { return p.Spec.Kind == probe.CM })
}

// checkCM asks whether rdma_cm can run where it is wanted.
func (e *exam) checkCM(ports []port) {
	const addIPoIB = "load ib_ipoib and give its interface an address, on every node"
	var able, skipping []string
	for _, p := range ports {
		switch {
		case !e.needsCM(p):
		case len(p.chosen.Info.Addresses) > 0:
			able = append(able, p.Name)
		case p.Connect == probe.ConnectCM:
			e.add(found(Problem, "rdma_cm", "%s has connect: cm, which needs IPoIB", p.Name).remedy(addIPoIB + "; or set connect to auto"))
		default:
			skipping = append(skipping, p.Name)
		}
	}
	if len(skipping) > 0 {
		e.add(found(Advice, "rdma_cm", "cm probes are skipped on %s, for lack of IPoIB", some(skipping)).remedy("if jobs use rdma_cm, " + addIPoIB))
	}
	if _, err := e.machine.Stat(cmNode); len(able) == 0 || !errors.Is(err, fs.ErrNotExist) {
		return
	}
	f := e.missingNode("rdma_cm on "+some(able), cmNode, sysfsCM)
	if f.Check = "rdma_cm"; !e.exists(sysfsCM) {
		f = f.remedy("load its module, name that in /etc/modules-load.d, and restart the daemon").command("modprobe rdma_ucm")
	}
	e.add(f)
}
