package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// verbsPort is a verbs rail with the port that the daemon would choose for it.
// choice.Device is empty if the rail selects no port.
type verbsPort struct {
	config.Rail
	choice rc.Candidate
}

func (p verbsPort) usable() bool { return p.choice.Unusable == nil }
func (p verbsPort) isRoCE() bool { return !p.choice.Port.InfiniBand && !p.choice.IWARP }

// checkVerbs checks verbs rails, or every RDMA port if it is given none.
func (c *checker) checkVerbs(configs []config.Rail) {
	discovered := len(configs) == 0
	devices, listErr := c.machine.Devices()
	if discovered {
		configs = c.checkOtherTransports(c.withoutExcluded(c.discover(devices)))
	}
	ports := make([]verbsPort, len(configs))
	for i, rail := range configs {
		choice, err := c.machine.Inspect(rail)
		choice.Unusable = cmp.Or(err, choice.Unusable)
		ports[i] = verbsPort{rail, choice}
	}
	unlisted := c.checkDevices(devices, listErr, ports)

	if discovered {
		ports = c.withoutSpares(ports)
	}
	for _, p := range ports {
		if listErr == nil && !slices.Contains(unlisted, p.Device) { // otherwise checkDevices has named the cause
			c.checkVerbsPort(p)
		}
		info := p.choice.Info
		c.rails = append(c.rails, plan.Rail{
			Rail: p.Rail, Discovered: discovered, Idle: !p.usable(),
			Info: probe.PortInfo{
				Device: info.Device, Interface: info.Interface, GID: info.GID,
				Addresses: info.Addresses, LinkLayer: info.LinkLayer, Multipath: info.Multipath,
			},
		})
		c.cmPortOnTCP = c.cmPortOnTCP || p.choice.IWARP
	}
	c.checkAccess(ports)
	ports = slices.DeleteFunc(ports, func(p verbsPort) bool { return !p.usable() })
	c.checkCM(ports)
	c.checkMTU(ports)
	c.checkARP(ports)
	c.checkDSCP(ports)
	c.checkBusyCheck(ports)
	c.checkProviders(ports)
}

// checkOtherTransports checks the discovered rails that are not verbs, and returns those that are.
func (c *checker) checkOtherTransports(discovered []config.Rail) (verbs []config.Rail) {
	for _, rail := range discovered {
		if rail.Transport == probe.TransportVerbs {
			verbs = append(verbs, rail)
		} else {
			c.checkByOpening(rail)
		}
	}
	return verbs
}

// discover adds to the daemon's rails one for each device that cannot be opened,
// so that inspecting it tells why. It names the devices that give no rail.
func (c *checker) discover(devices []string) []config.Rail {
	configs, _ := c.machine.Discover()
	sysfs, _ := fs.Sub(c.machine.Files(), "sys") // fails only for a bad name
	leftOut := map[rc.Role][]string{}
	for _, device := range new(rc.Surveyor).Survey(sysfs, devices) {
		switch {
		case slices.ContainsFunc(configs, func(r config.Rail) bool { return r.Device == device.Name }):
		case device.Role == rc.RoleVerbs:
			port := probe.PortConfig{Transport: probe.TransportVerbs, Device: device.Name, Connect: probe.ConnectAuto}
			configs = append(configs, config.Rail{Name: device.Name, PortConfig: port})
		default:
			leftOut[device.Role] = append(leftOut[device.Role], device.Name)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(leftOut)) {
		c.ok("rail", "not rails, since they are %s: %s", role, abbreviate(leftOut[role]))
	}
	return configs
}

// withoutSpares leaves out the ports that the daemon silently ignores:
// those without a link or an address, unless it has used them or has no other.
func (c *checker) withoutSpares(ports []verbsPort) []verbsPort {
	isSpare := func(p verbsPort) bool {
		_, used := c.daemonRail(p.Name)
		return errors.Is(p.choice.Unusable, transport.ErrSpare) && !used
	}
	inUse := slices.DeleteFunc(slices.Clone(ports), isSpare)
	if len(inUse) == 0 {
		return ports
	}
	var spare []string
	for _, p := range ports {
		switch {
		case !isSpare(p):
		case hasAddress(p): // so somebody meant it to work
			f := c.checkVerbsPort(p)
			f.Level = Advice
			f.Detail += ", so it is taken to be spare, though it has an address"
		default:
			spare = append(spare, p.Name)
		}
	}
	if len(spare) > 0 {
		c.ok("rail", "spare, without a link or an address: %s", strings.Join(spare, ", "))
	}
	return inUse
}

func hasAddress(p verbsPort) bool {
	usable := func(a netip.Prefix) bool { return transport.Selector{}.Allows(a.Addr()) }
	return slices.ContainsFunc(p.choice.Interfaces, func(iface transport.Interface) bool {
		return slices.ContainsFunc(iface.Addresses, usable)
	})
}

// checkVerbsPort reports a port in the daemon's own words, and adds a command where one is sure to help.
func (c *checker) checkVerbsPort(p verbsPort) *Finding {
	err := p.choice.Unusable
	if err == nil {
		return c.ok("rail", "%s: %s", p.Name, describe(p))
	}
	if errors.Is(err, fs.ErrPermission) { // checkAccess says whether the daemon is denied too
		if status, _ := c.daemonRail(p.Name); status.Up {
			return c.ok("rail", "%s: the daemon has it up, on %s port %d with GID %s and MTU %d",
				p.Name, status.Device, status.Port, status.GID, status.MTU)
		}
		return c.unknown("rail", "%s: this user may not open %s", p.Name, p.choice.Device).remedy(runAsRoot)
	}
	f := c.addError(Problem, "rail", p.Name+": "+err.Error())
	iface := c.interfaceOf(p)
	switch state := p.choice.Port; {
	case state.InfiniBand && state.State != "down" && (!state.Active || state.LID == 0):
		f.Remedy = "no subnet manager has set the port up; `sminfo` looks for one. " +
			"Start the switch's, or opensm on one host of the fabric"
	case !state.InfiniBand && !state.Active:
		c.suggestLinkUp(f, iface)
	case api.IsOtherNamespace(err.Error()):
	case errors.Is(err, transport.ErrSpare) && state.Active && !hasAddress(p) && iface != "":
		f.Remedy += ", as in `ip address add ADDRESS/PREFIX dev " + iface + "`"
	}
	return f
}

// interfaceOf names the network interface of a port, if it can.
func (c *checker) interfaceOf(p verbsPort) string {
	if p.Interface != "" {
		return p.Interface
	}
	if len(p.choice.Interfaces) > 0 {
		return p.choice.Interfaces[0].Name
	}
	// A port that is down may have lost the GIDs that tie it to its interface.
	if own := c.list(sysfsDevices, p.choice.Device, "device/net"); len(own) == 1 {
		return own[0]
	}
	return c.read(sysfsDevices, p.choice.Device, "parent") // of a software device
}

// suggestLinkUp adds the command that brings an interface up, if it was set down.
func (c *checker) suggestLinkUp(f *Finding, iface string) {
	flags, err := strconv.ParseUint(c.read("sys/class/net", iface, "flags"), 0, 32)
	if err == nil && flags&unix.IFF_UP == 0 {
		f.remedy(iface+" is set down; bring it up").command("ip link set dev %s up", quote(iface))
	}
}

func describe(p verbsPort) string {
	info, state := p.choice.Info, p.choice.Port
	parts := []string{fmt.Sprintf("%s port %d", info.Device, info.Port)}
	gid := fmt.Sprintf("GID %d (%s)%s", info.GIDIndex, info.GID, otherGIDs(p))
	switch {
	case state.InfiniBand:
		parts = append(parts, fmt.Sprintf("InfiniBand, LID %d, pkey %#04x", state.LID, p.choice.PKey), gid)
	case p.choice.IWARP:
		parts = append(parts, "iWARP")
	case info.Multipath:
		parts = append(parts, "RoCE v2", gid)
	default:
		parts = append(parts, "RoCE v1", gid)
	}
	if len(info.Addresses) > 0 {
		parts = append(parts, fmt.Sprintf("%v on %s", info.Addresses[0].Addr(), info.Interface))
	}
	parts = append(parts, fmt.Sprintf("MTU %d", info.MTU))
	if info.BytesPerSecond > 0 {
		parts = append(parts, format.Rate(info.BytesPerSecond))
	}
	return strings.Join(parts, ", ")
}

// otherGIDs lists the entries that a RoCE rail could be pointed at instead.
func otherGIDs(p verbsPort) string {
	var others []string
	for _, gid := range p.choice.Port.GIDs {
		address := gid.Value.Unmap()
		if gid.RoCEv2 && gid.Index != p.choice.Info.GIDIndex && !address.IsLinkLocalUnicast() {
			others = append(others, fmt.Sprintf("%d is %v", gid.Index, address))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return " [also usable: " + abbreviate(others) + "]"
}
